"""Runs the paper's tables over several seeds."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.errors import InputError, Problems, logger
from lorentzgnn_hypervd.evaluation.metrics import METRIC_NAMES
from lorentzgnn_hypervd.evaluation.scores import ScoreFile
from lorentzgnn_hypervd.evaluation.scoring import score_videos
from lorentzgnn_hypervd.io.files import read_json, write_atomically, write_json
from lorentzgnn_hypervd.io.tables import write_table
from lorentzgnn_hypervd.models.model import HyperVD
from lorentzgnn_hypervd.reporting import paper, plots
from lorentzgnn_hypervd.reporting.embeddings import SnippetSample
from lorentzgnn_hypervd.reporting.paper import Variant
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.settings import Settings
from lorentzgnn_hypervd.training.experiment import run_experiment, settings_for
from lorentzgnn_hypervd.training.run import Run
from lorentzgnn_hypervd.training.trainer import before_training

_GEOMETRIES = {"Euclidean": paper.EUCLIDEAN, "Poincaré": paper.POINCARE, "Lorentz": paper.LORENTZ}
_NOTE = """Measures are in percent, as mean ± standard deviation over the seeds {seeds}.
GFLOPs count the linear layers, and seconds are wall time with loading, both for all crops of the
test set. In brackets are the figures of Peng et al. (arXiv 2305.18797), which are for
**XD-Violence**, with the epoch chosen on the test set, and for an RTX 3090.
"""


class Ablation:
    """Rows with the same settings share their runs, and finished runs are not repeated."""

    def __init__(
        self,
        out: Path,
        catalog: Catalog,
        base: dict[str, Any],
        seeds: Sequence[int],
        runtime: Runtime,
    ) -> None:
        self.out, self.catalog, self.base, self.runtime = out, catalog, base, runtime
        self.seeds = list(dict.fromkeys(seeds))

    def run(self, tables: Sequence[str]) -> str:
        """Finish every run, write the tables and figures, and return the tables as text."""
        tables = self._possible(tables)
        variants = [variant for table in tables for variant in paper.TABLES[table]]
        self._require_true_names(variants)
        planned = {}
        for seed in self.seeds:
            for variant in variants:
                run = self._run_of(variant, seed)
                asked = Settings.of({**self.base, **variant.changes, "seed": seed}).values()
                planned[run] = settings_for(run, asked, resume=True)
        for number, (run, settings) in enumerate(planned.items(), start=1):
            logger.info("run %d of %d: %s", number, len(planned), run.folder)
            run_experiment(run, self.catalog, settings, self.runtime)
        self.runtime.wait_for_all()
        if not self.runtime.is_main:
            return ""

        rows = [self._summarise(table, v) for table in tables for v in paper.TABLES[table]]
        write_table(self.out / "results.csv", list(rows[0]), [list(row.values()) for row in rows])
        text = self._markdown(tables, rows)
        with write_atomically(self.out / "results.md") as file:
            file.write(text)
        if "geometry" in tables:
            self._draw_geometries()
        return text

    def _possible(self, tables: Sequence[str]) -> list[str]:
        impossible = set() if self.catalog.widths()[1] else set(paper.TABLES_THAT_NEED_AUDIO)
        possible = [table for table in dict.fromkeys(tables) if table not in impossible]
        skipped = " and ".join(table for table in tables if table in impossible)
        if not possible:
            raise InputError(f"{self.catalog.source}: has no audio, which is needed for {skipped}")
        if skipped:
            logger.warning("no audio, so skipping %s", skipped)
        return possible

    def _require_true_names(self, variants: Sequence[Variant]) -> None:
        """A row named "Detour" must not turn out to have run another fusion."""
        base, released = Settings.of(self.base).values(), Settings.of({}).values()
        for name in (name for variant in variants for name in variant.changes):
            if base[name] != released[name]:
                raise InputError(f"the tables vary {name}, so it cannot be set; narrow --tables")

    def _run_of(self, variant: Variant, seed: int) -> Run:
        name = "_".join(f"{key}-{value}".lower() for key, value in variant.changes.items())
        return Run(self.out / "runs" / (name or "base") / f"seed-{seed}")

    def _summarise(self, table: str, variant: Variant) -> dict[str, Any]:
        runs = [self._run_of(variant, seed) for seed in self.seeds]
        row: dict[str, Any] = {"table": table, "variant": variant.name, "seeds": len(runs)}
        results = [read_json(run.result_file)["test"] for run in runs]
        if None in results:
            raise InputError(f"{runs[results.index(None)].folder}: was run without annotations")
        for metric in METRIC_NAMES:
            values = [result[metric] for result in results]
            row[f"{metric}_mean"] = statistics.mean(values)
            row[f"{metric}_std"] = statistics.stdev(values) if len(values) > 1 else None
        published = {f"published_{name}": getattr(variant, name) for name in Variant._fields[2:]}
        return row | self._cost(runs[0]) | published | {"data": self.catalog.title}

    def _cost(self, run: Run) -> dict[str, Any]:
        path = run.folder / "cost.json"
        if not path.exists():
            model, videos = HyperVD.load(run.folder), self.catalog.split("test")
            # Timed in one process, however many trained it.
            alone = Runtime(
                self.runtime.device, run.settings().train.precision, self.runtime.workers
            )
            model.to(alone.device)
            score_videos(model, videos[:1], alone)
            started = time.perf_counter()
            score_videos(model, videos, alone)
            seconds = time.perf_counter() - started
            rows = sum(video.snippets * len(video.crops) for video in videos)
            cost = {"parameters": sum(weight.numel() for weight in model.parameters())}
            write_json(
                path, {**cost, "gflops": rows * flops_per_snippet(model) / 1e9, "seconds": seconds}
            )
        return read_json(path)

    def _markdown(self, tables: Sequence[str], rows: list[dict[str, Any]]) -> str:
        lines = [f"# Ablations on `{self.catalog.title.replace('`', '')}`", ""]
        lines.append(_NOTE.format(seeds=", ".join(map(str, self.seeds))))
        header = ["Variant", *METRIC_NAMES.values(), "Parameters (M)", "GFLOPs", "Seconds"]
        for table in tables:
            cells = [header, ["---"] * len(header)]
            cells += [_cells(row) for row in rows if row["table"] == table]
            lines += [f"## {table.capitalize()}", "", *(f"| {' | '.join(c)} |" for c in cells), ""]
        return "\n".join(lines)

    def _draw_geometries(self) -> None:
        title, videos = self.catalog.title, self.catalog.split("test")
        runs = {name: [self._run_of(v, s) for s in self.seeds] for name, v in _GEOMETRIES.items()}
        histories = {name: [run.history() for run in seeds] for name, seeds in runs.items()}
        scores = {
            name: ScoreFile(seeds[0].scores_file).join(videos, Problems())
            for name, seeds in runs.items()
        }
        flat, curved = (HyperVD.load(runs[name][0].folder) for name in ("Euclidean", "Lorentz"))
        models = {
            "untrained": before_training(curved, self.seeds[0]),
            "trained in Euclidean space": flat,
            "trained in hyperbolic space": curved,
        }
        sample = SnippetSample(videos, self.runtime)
        figures = {
            "ap_by_epoch": plots.ap_by_epoch(histories, title),
            "score_curves": plots.stacked_curves(scores, plots.spread(videos, violent=3), title),
            "tsne": sample.tsne(models, f"t-SNE, {title}"),
            "cosne": sample.cosne(models, f"CO-SNE, {title}"),
        }
        for name, figure in figures.items():
            plots.save(figure, self.out / f"{name}.png")


def flops_per_snippet(model: nn.Module) -> int:
    """A multiplication and an addition for each weight of each linear layer."""
    return 2 * sum(weight.numel() for weight in model.parameters() if weight.dim() == 2)


def _cells(row: dict[str, Any]) -> list[str]:
    def beside(ours: str, name: str, digits: int) -> str:
        published = row[f"published_{name}"]
        return ours if published is None else f"{ours} ({published:.{digits}f})"

    def measure(metric: str) -> str:
        mean, deviation = row[f"{metric}_mean"], row[f"{metric}_std"]
        return f"{100 * mean:.2f}" + ("" if deviation is None else f" ± {100 * deviation:.2f}")

    return [
        row["variant"],
        measure("ap"),
        beside(measure("pr_auc"), "ap", 2),
        measure("roc_auc"),
        beside(f"{row['parameters'] / 1e6:.3f}", "million_parameters", 3),
        beside(f"{row['gflops']:.1f}", "gflops", 1),
        beside(f"{row['seconds']:.2f}", "seconds", 2),
    ]
