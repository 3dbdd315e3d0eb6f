"""A stand-in for the whole of XD-Violence: all its names, over the features of a few videos.

    python tests/hypervd/stand_in.py SAMPLE OUT

SAMPLE holds `features/`, `train_videos.txt`, `test_lengths.csv` and `annotations.txt`. The
stand-in has the real size and says nothing about accuracy.
"""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np

PARTS = [*range(5), "vggish"]


def file_of(root, split, name, part):
    visual = {"train": "RGB", "test": "RGBTest"}[split]
    folder = f"vggish-features/{split}" if part == "vggish" else f"i3d-features/{visual}"
    return root / folder / f"{name}__{part}.npy"


def real_videos(sample):
    """The split and name of each sample video."""
    tracks = sorted((sample / "features/vggish-features").glob("*/*.npy"))
    return [(path.parent.name, path.name.removesuffix("__vggish.npy")) for path in tracks]


def real_lengths(sample):
    with open(sample / "test_lengths.csv") as file:
        return {row["video"]: int(row["snippets"]) for row in csv.DictReader(file)}


def build(sample, out):
    real, features = real_videos(sample), sample.resolve() / "features"
    for split in ("train", "test"):
        for part in (0, "vggish"):
            file_of(out, split, "", part).parent.mkdir(parents=True)
    for index, name in enumerate((sample / "train_videos.txt").read_text().split()):
        for part in PARTS:
            source = file_of(features, *real[index % len(real)], part)
            file_of(out, "train", name, part).symlink_to(source)

    (out / "cut").mkdir()
    for parts in (PARTS[:-1], PARTS[-1:]):
        rows = np.concatenate([np.load(file_of(features, *v, p)) for p in parts for v in real])
        for name, length in real_lengths(sample).items():
            source = out.resolve() / "cut" / f"{parts[0]}-{length}.npy"
            if not source.exists():
                np.save(source, rows[np.arange(length) % len(rows)])
            for part in parts:
                file_of(out, "test", name, part).symlink_to(source)
    shutil.copyfile(sample / "annotations.txt", out / "annotations.txt")
    (out / "SYNTHETIC.txt").write_text("A stand-in: the features do not belong to the names.\n")


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
