"""HyperVD from raw video, on the surveillance fights of Akti, Tataroglu and Ekenel (IPTA 2019).

    python benchmarks/fights.py DATASET --out DIR [--develop] [-- FLAGS OF TRAIN]

DATASET is a copy of github.com/seymanurakti/fight-detection-surv-dataset. Its clips are dealt into
three parts, with all that were cut from one source in the same part. Part 0 is held out.
``--develop`` never scores it: it cross-validates within the other two, for making choices.
Without that flag each part is scored in turn, by runs trained on the other two.
"""

import argparse
import contextlib
import io
import re
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from lorentzgnn.io import read_table, read_text, write_table
from lorentzgnn_hypervd.cli import main as command

RECIPE = ["--recipe", "tuned"]
PARTS, DEVELOPMENT_FOLDS, VALIDATION_SHARE = 3, 4, 6  # the last is one in so many


def sources(listing: str) -> dict[str, int]:
    """A number for each clip's source. Two sources that list the same clip count as one."""
    graph, address = nx.Graph(), ""
    for line in listing.splitlines():
        if line.startswith("http"):
            address = line.strip()
        elif span := re.match(r"([a-z]+)(\d+) - [a-z]+(\d+)", line):
            numbers = range(int(span[2]), int(span[3]) + 1)
            graph.add_edges_from((line, f"{span[1]}{number:03}") for number in numbers)
        elif clip := re.match(r"[a-z]+\d+", line):
            graph.add_edge(address, clip[0])
    parts = sorted(nx.connected_components(graph), key=min)
    return {name: number for number, part in enumerate(parts) for name in part}


def hypervd(*words: object) -> None:
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        status = command([str(word) for word in words])
    if status:
        raise SystemExit(err.getvalue())


class Clips:
    def __init__(self, dataset: Path, features: Path) -> None:
        rows = [row for _, row in read_table(features / "manifest.csv", ["video", "visual"])]
        source_of = sources(read_text(dataset / "videos.txt"))
        self.names = [row["video"] for row in rows]
        self.files = [(features / row["visual"]).absolute() for row in rows]
        self.labels = np.array([int(row["label"]) for row in rows])
        self.sources = np.array([source_of[Path(name).name] for name in self.names])

    def deal(self, among: np.ndarray, parts: int, seed: int = 0) -> list[np.ndarray]:
        dealer = StratifiedGroupKFold(parts, shuffle=True, random_state=seed)
        folds = dealer.split(among, self.labels[among], self.sources[among])
        return [among[fold] for _, fold in folds]

    def peaks(self, among: np.ndarray, test: np.ndarray, seed: int, flags: list[str]) -> np.ndarray:
        """Each test clip's highest score, from a run on the others, which never sees its label."""
        rest = np.setdiff1d(among, test)
        validation = self.deal(rest, VALIDATION_SHARE, seed)[0]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            rows = [
                (
                    self.names[i],
                    self.files[i],
                    self.labels[i],
                    "val" if i in validation else "train",
                )
                for i in rest
            ]
            write_table(folder / "train.csv", ["video", "visual", "label", "split"], rows)
            unseen = [(self.names[i], self.files[i]) for i in test]
            write_table(folder / "test.csv", ["video", "visual"], unseen)
            hypervd("train", folder / "train.csv", "--out", folder / "run", "--seed", seed, *flags)
            hypervd("predict", folder / "test.csv", "--checkpoint", folder / "run", "--out", folder)
            peaks = dict.fromkeys((name for name, _ in unseen), 0.0)
            for _, row in read_table(folder / "scores.csv", ["video", "score"]):
                peaks[row["video"]] = max(peaks[row["video"]], float(row["score"]))
        return np.array(list(peaks.values()))

    def summary(self, test: np.ndarray, runs: list[np.ndarray]) -> str:
        labels, origins, rng = self.labels[test], self.sources[test], np.random.default_rng(0)
        groups = [np.flatnonzero(origins == origin) for origin in np.unique(origins)]
        draws = []
        for _ in range(500):
            rows = np.concatenate([groups[i] for i in rng.choice(len(groups), len(groups))])
            if len(set(labels[rows])) == 2:
                draws.append(np.mean([roc_auc_score(labels[rows], run[rows]) for run in runs]))
        aucs, (low, high) = (
            [roc_auc_score(labels, x) for x in runs],
            np.quantile(draws, [0.025, 0.975]),
        )
        return (
            f"{len(test)} clips ({labels.sum()} fights) of {len(groups)} sources: "
            f"ROC AUC {np.mean(aucs):.3f} (by seed {', '.join(f'{auc:.3f}' for auc in aucs)}; "
            f"95% over sources {low:.2f} to {high:.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="where the features are kept")
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("flags", nargs="*", help=f"(default: {' '.join(RECIPE)})")
    args = parser.parse_args()
    # Without sound, which only some sources have. A clip that is skipped is named, and left out.
    command(["extract", str(args.dataset), "--out", str(args.out), "--no-audio"])
    clips = Clips(args.dataset, args.out)
    among = np.arange(len(clips.names))
    tests = clips.deal(among, PARTS)
    if args.develop:
        among = np.setdiff1d(among, tests[0])
        tests = clips.deal(among, DEVELOPMENT_FOLDS)
    for number, test in enumerate(tests):
        runs = [clips.peaks(among, test, seed, args.flags or RECIPE) for seed in range(args.seeds)]
        print(
            f"{'fold' if args.develop else 'part'} {number}:", clips.summary(test, runs), flush=True
        )


if __name__ == "__main__":
    main()
