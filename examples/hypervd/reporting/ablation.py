"""Runs the paper's tables over several seeds."""

import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from lorentzgnn.io import (
    parse_count,
    read_json,
    read_table,
    write_atomically,
    write_json,
    write_table,
)
from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.errors import InputError, Problems, logger
from lorentzgnn_hypervd.evaluation.metrics import METRIC_NAMES
from lorentzgnn_hypervd.evaluation.scores import ScoreFile
from lorentzgnn_hypervd.evaluation.scoring import score_videos
from lorentzgnn_hypervd.models.checkpoint import Checkpoint
from lorentzgnn_hypervd.models.load import load_model
from lorentzgnn_hypervd.models.model import HyperVD
from lorentzgnn_hypervd.outputs import require_absent, sole_writer, write_together
from lorentzgnn_hypervd.reporting import paper, plots
from lorentzgnn_hypervd.reporting.ablation_tables import caption, markdown
from lorentzgnn_hypervd.reporting.embeddings import SnippetSample
from lorentzgnn_hypervd.reporting.paper import Variant
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.settings import HYPERVD_ONLY, Settings, for_hlnet, format_1_defaults
from lorentzgnn_hypervd.training.experiment import run_experiment, settings_for
from lorentzgnn_hypervd.training.run import Run
from lorentzgnn_hypervd.training.trainer import before_training

_GEOMETRIES = {"Euclidean": paper.EUCLIDEAN, "Poincaré": paper.POINCARE, "Lorentz": paper.LORENTZ}
_FIGURES = ("ap_by_epoch.png", "score_curves.png", "tsne.png", "cosne.png")
_CSV, _MARKDOWN = "results.csv", "results.md"


def _begun_runs(out: Path) -> list[Run]:
    return [Run(path.parent) for path in sorted(out.glob("runs/*/seed-*/run.json"))]


def base_settings(out: Path, asked: dict[str, Any]) -> dict[str, Any]:
    """A folder begun in format 1 keeps that format's defaults, so its rows stay comparable."""
    settings = Settings.of(asked)
    if any(run.record()["format_version"] == 1 for run in _begun_runs(out)):
        return format_1_defaults(settings.recipe) | asked
    settings.require_falling_rate()
    return asked


class Ablation:
    """Rows with the same settings share their runs, and finished runs are not repeated."""

    def __init__(
        self,
        out: Path,
        catalog: Catalog,
        base: dict[str, Any],
        runtime: Runtime,
        *,
        overwrite: bool = False,
    ) -> None:
        self.out, self.catalog, self.base, self.runtime = out, catalog, base, runtime
        self.overwrite = overwrite
        self.model = Settings.of(base).model.model
        self.tables = paper.HLNET_TABLES if self.model == "hlnet" else paper.TABLES

    def run(self, tables: Sequence[str] | None, seeds: Sequence[int]) -> str:
        """Finish these tables, write them with the folder's earlier ones, and return the text."""
        tables = self._possible(tables or list(self.tables))
        variants = [variant for table in tables for variant in self.tables[table]]
        self._require_true_names(variants)
        planned = {
            self._run_of(variant, seed): self._settings_of(variant, seed)
            for seed in seeds
            for variant in variants
        }
        with self.runtime.on_main(sole_writer(self.out)):
            begun = {run: run.settings() for run in _begun_runs(self.out)}
            all_seeds = sorted({*seeds, *(settings.train.seed for settings in begun.values())})
            for seed in all_seeds:  # since other seeds will share a row with these
                for variant in variants:
                    if (run := self._run_of(variant, seed)) in begun | planned:
                        settings_for(run, self._settings_of(variant, seed).values(), resume=True)
            shown = self._complete_tables(all_seeds, planned)
            if not self.overwrite:
                self._require_no_loss(shown, foreign=not begun)

            # Earlier runs go first, so that one from other data is refused before any training.
            needed = [run for table in shown for run in self._runs_of(table, shown[table])]
            runs = {run: begun[run] for run in needed if run not in planned} | planned
            order = sorted(runs, key=lambda run: not run.result_file.exists())
            self.runtime.wait_for_all()  # until all have seen the folder as it was
            for number, run in enumerate(order, start=1):
                logger.info("run %d of %d: %s", number, len(order), run.folder)
                run_experiment(
                    run,
                    self.catalog,
                    runs[run],
                    self.runtime,
                    resume=True,
                    overwrite=self.overwrite,
                )
            return self._write(shown) if self.runtime.is_main else ""

    def _possible(self, tables: Sequence[str]) -> list[str]:
        if unknown := [table for table in tables if table not in self.tables]:
            raise InputError(
                f"--model {self.model} has the tables {' and '.join(self.tables)}, not {unknown[0]}"
            )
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
        base, released = (Settings.of(s).values() for s in (self.base, {"model": self.model}))
        for name in (name for variant in variants for name in variant.changes):
            if base[name] != released[name]:
                raise InputError(f"the tables vary {name}, so it cannot be set; narrow --tables")

    def _settings_of(self, variant: Variant, seed: int) -> Settings:
        base = for_hlnet(self.base) if "model" in variant.changes else self.base
        return Settings.of({**base, **variant.changes, "seed": seed})

    def _run_of(self, variant: Variant, seed: int) -> Run:
        name = "_".join(f"{key}-{value}".lower() for key, value in variant.changes.items())
        return Run(self.out / "runs" / (name or "base") / f"seed-{seed}")

    def _runs_of(self, table: str, seeds: Sequence[int]) -> list[Run]:
        return [self._run_of(variant, seed) for seed in seeds for variant in self.tables[table]]

    def _complete_tables(
        self, seeds: Sequence[int], planned: Mapping[Run, Settings]
    ) -> dict[str, list[int]]:
        """For each table, the seeds for which all its rows will have a result."""

        def is_complete(table: str, seed: int) -> bool:
            return all(r in planned or r.result_file.exists() for r in self._runs_of(table, [seed]))

        found = {t: [seed for seed in seeds if is_complete(t, seed)] for t in self.tables}
        return {table: seeds for table, seeds in found.items() if seeds}

    def _require_no_loss(self, shown: Mapping[str, list[int]], *, foreign: bool) -> None:
        if foreign:
            require_absent(self.out / name for name in (_CSV, _MARKDOWN, *_FIGURES))
        elif (self.out / _CSV).exists():
            try:
                for place, row in read_table(self.out / _CSV, required=["table", "seeds"]):
                    if parse_count(row["seeds"], place, "seeds") > len(shown.get(row["table"], [])):
                        raise InputError(f"{place}: the runs behind this row are gone")
            except InputError as error:
                raise InputError(f"{error}; pass --overwrite to replace the file") from None

    def _write(self, shown: Mapping[str, list[int]]) -> str:
        rows = [self._summarise(t, v, seeds) for t, seeds in shown.items() for v in self.tables[t]]
        captions = {
            t: caption(seeds, self._shared_settings(t, seeds)) for t, seeds in shown.items()
        }
        text = markdown(self.catalog.title, rows, captions)
        with write_together(self.out, overwrite=True) as folder:
            write_table(folder / _CSV, list(rows[0]), [list(row.values()) for row in rows])
            with write_atomically(folder / _MARKDOWN) as file:
                file.write(text)
            if "geometry" in shown:
                self._draw_geometries(shown["geometry"], folder)
        return text

    def _shared_settings(self, table: str, seeds: Sequence[int]) -> dict[str, Any]:
        """What the rows have in common. They may differ only as their variants imply."""
        rows = [(variant, seed) for variant in self.tables[table] for seed in seeds]
        stored = [self._run_of(*row).settings().values() for row in rows]
        named = {"recipe": stored[0]["recipe"], "model": self.model}
        usual = [Settings.of(named | v.changes | {"seed": seed}).values() for v, seed in rows]
        varied = {name for values in usual for name in values if values[name] != usual[0][name]}
        varied |= {"seed", *(HYPERVD_ONLY if "model" in varied else ())}
        shared = {name: value for name, value in stored[0].items() if name not in varied}
        for run in self._runs_of(table, seeds):
            settings_for(run, shared, resume=True)
        return shared

    def _summarise(self, table: str, variant: Variant, seeds: Sequence[int]) -> dict[str, Any]:
        runs = [self._run_of(variant, seed) for seed in seeds]
        row: dict[str, Any] = {"table": table, "variant": variant.name, "seeds": len(runs)}
        results = [read_json(run.result_file)["test"] for run in runs]
        for metric in METRIC_NAMES:
            values = [result[metric] for result in results]
            row[f"{metric}_mean"] = statistics.mean(values)
            row[f"{metric}_std"] = statistics.stdev(values) if len(values) > 1 else None
        published = {f"published_{name}": getattr(variant, name) for name in Variant._fields[2:]}
        return row | self._cost(runs[0]) | published | {"data": self.catalog.title}

    def _cost(self, run: Run) -> dict[str, Any]:
        path = run.cost_file
        if not path.exists():
            model, videos = load_model(Checkpoint.read(run.folder)), self.catalog.split("test")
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

    def _draw_geometries(self, seeds: Sequence[int], folder: Path) -> None:
        title, videos = self.catalog.title, self.catalog.split("test")
        runs = {name: [self._run_of(v, s) for s in seeds] for name, v in _GEOMETRIES.items()}
        histories = {name: [run.history() for run in group] for name, group in runs.items()}
        scores = {
            name: ScoreFile(group[0].scores_file).join(videos, Problems())
            for name, group in runs.items()
        }
        flat, curved = (HyperVD.load(runs[name][0].folder) for name in ("Euclidean", "Lorentz"))
        models = {
            "untrained": before_training(curved, seeds[0]),
            "trained in Euclidean space": flat,
            "trained in hyperbolic space": curved,
        }
        sample = SnippetSample(videos, self.runtime)
        figures = (
            plots.ap_by_epoch(histories, title),
            plots.stacked_curves(scores, plots.spread(videos, violent=3), title),
            sample.tsne(models, f"t-SNE, {title}"),
            sample.cosne(models, f"CO-SNE, {title}"),
        )
        for name, figure in zip(_FIGURES, figures, strict=True):
            plots.save(figure, folder / name)


def flops_per_snippet(model: nn.Module) -> int:
    """A multiplication and an addition for each weight of each linear layer."""
    return 2 * sum(weight.numel() for weight in model.parameters() if weight.dim() == 2)
