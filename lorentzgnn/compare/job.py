"""One graph's comparison, from its files to its folder."""

import operator
import os
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lorentzgnn.io import (
    InputError,
    read_json,
    require_unused,
    sole_writer,
    write_atomically,
    write_json,
)

if TYPE_CHECKING:
    from torch_geometric.data import Data

    from .cells import Cell

FORMAT_VERSION = 1
RESULTS, REPORT = "results.json", "report.html"
TASKS = ("distortion", "link", "node")
_LIMITS = {"width": (2, 256), "trials": (1, 1000), "seeds": (2, 100), "length": (0.01, 100)}
_MAX_JOBS = 8
_GEOMETRIES = ("lorentz", "euclidean", "sphere", "product")
# For each task: the model that is tried in every geometry, and PyG's baselines
_MODELS = {
    "distortion": ("embedding", []),
    "link": ("hyper", ["gcn", "gat", "mlp"]),
    "node": ("sage", ["graphsage", "gcn", "gat", "mlp"]),
}

AnyPath = str | os.PathLike[str]


def run(
    edges: AnyPath,
    out: AnyPath,
    *,
    features: AnyPath | None = None,
    labels: AnyPath | None = None,
    tasks: Sequence[str] | None = None,
    width: int = 16,
    trials: int = 4,
    seeds: int = 5,
    length: float = 0.4,
    jobs: int | None = None,
    progress: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Do what ``lorentzgnn compare`` does, and return what ``results.json`` then holds.

    Args:
        edges: An edge list. Direction is ignored.
        out: A new or empty folder, or that of the same comparison, which then goes on.
        features: A table with the nodes' names in its first column, or a ``.npy`` file.
        labels: The same, with one class a node. Some nodes may have none.
        tasks: Of ``'distortion'``, ``'link'`` and ``'node'``; by default all that the files allow.
        width: Of the points: an even number, since the product splits it.
        trials: How many settings each model may try, on the validation items.
        seeds: How many times each model is trained and tested with its best settings.
        length: How long each training is; 1 is the published benchmark's length.
        jobs: How many models train at once; by default one a core, and at most 8.
        progress: Show a progress bar on a terminal, and a line for each finished model.
        **reading: Options of :func:`~lorentzgnn.datasets.read_edge_list`.

    Raises:
        ~lorentzgnn.io.InputError: An argument or a file is bad, or ``out`` holds something else.
    """
    settings: dict[str, Any] = {"width": width, "trials": trials, "seeds": seeds}
    settings = {k: operator.index(v) for k, v in settings.items()} | {"length": float(length)}
    _check(settings, tasks, jobs)
    edges, out = Path(edges), Path(out)
    files = [None if path is None else Path(path) for path in (features, labels)]
    for path in filter(None, [edges, *files]):
        path.stat()  # a missing file shows before torch loads
    _stored(out)

    from .inputs import checksum, make_problem, read_graph
    from .tuning import SPARSE_WARNINGS

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", SPARSE_WARNINGS)
        graph = read_graph(edges, files[0], files[1], reading)
        problems, skipped = {}, {}
        for task in (task for task in TASKS if task in (tasks or TASKS)):
            try:
                problems[task] = [make_problem(task, graph, seeds)]
            except InputError as error:
                if tasks:
                    raise InputError(
                        f"{edges}: does not allow the task {task!r}: {error}"
                    ) from None
                skipped[task] = str(error)
        if not problems:
            raise InputError(f"{edges}: is too small to compare on: {skipped['distortion']}")
        settings |= {"tasks": list(problems), "checksum": checksum(graph)}
        with sole_writer(out):
            content = _stored(out) or {
                "format_version": FORMAT_VERSION,
                "settings": settings,
                "graph": _describe(graph, edges.name),
                "skipped": skipped,
                "seconds": 0,
                "verdict": None,
                "cells": [],
            }
            _require_same(content["settings"], settings, out)
            _finish(content, problems, out, jobs, progress)
    return read_json(out / RESULTS)


def _check(settings: dict[str, Any], tasks: Sequence[str] | None, jobs: int | None) -> None:
    for name, (low, high) in _LIMITS.items():
        if not low <= settings[name] <= high:
            raise InputError(f"{name} must be from {low} to {high}, not {settings[name]}")
    if settings["width"] % 2:
        raise InputError(f"width must be even, not {settings['width']}: the product splits it")
    if tasks is not None and not (tasks and set(tasks) <= set(TASKS)):
        raise InputError(f"tasks must be a list of some of {TASKS}, not {tasks!r}")
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")


def _stored(out: Path) -> dict[str, Any] | None:
    """The comparison that ``out`` holds, or None if the folder is free."""
    if not (out / RESULTS).is_file():
        require_unused(out)
        return None
    content = read_json(out / RESULTS)
    if (version := content.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{out / RESULTS}: its format version is {version}; we read {FORMAT_VERSION}"
        )
    if not content.keys() >= {"settings", "graph", "skipped", "seconds", "verdict", "cells"}:
        raise InputError(f"{out / RESULTS}: is not of a comparison; choose another --out")
    return content


def _require_same(stored: dict[str, Any], asked: dict[str, Any], out: Path) -> None:
    if stored.get("checksum") != asked["checksum"]:
        raise InputError(f"{out}: holds a comparison on other data; choose another --out")
    for name, value in asked.items():
        if stored.get(name) != value:
            raise InputError(
                f"{out}: holds a comparison with {name} {stored.get(name)}, not {value}; "
                "give the same, or choose another --out"
            )


def _describe(graph: Data, name: str) -> dict[str, Any]:
    from lorentzgnn.metrics import delta_hyperbolicity

    delta = delta_hyperbolicity(graph.edge_index, graph.num_nodes)
    return {
        "name": name,
        "nodes": graph.num_nodes,
        "edges": graph.num_edges // 2,
        "features": graph.num_node_features,
        "classes": 0 if graph.y is None else int(graph.y.max()) + 1,
        "labelled": 0 if graph.y is None else int((graph.y >= 0).sum()),
        "delta": {"lower": delta.lower, "upper": delta.upper, "text": str(delta)},
    }


def _plan(content: dict[str, Any]) -> list[Cell]:
    """The slowest tasks first, so that no process is left waiting for another at the end."""
    from .cells import Cell

    settings, cells = content["settings"], []
    for task in reversed(settings["tasks"]):
        model, baselines = _MODELS[task]
        entrants = [("euclidean", name) for name in baselines] + [(g, model) for g in _GEOMETRIES]
        for width in dict.fromkeys([settings["width"], *[2] * (task == "distortion")]):
            cells += [
                Cell(task, content["graph"]["name"], manifold, name, width)
                for manifold, name in entrants
                if manifold != "product" or width > 2
            ]
    return cells


def _finish(
    content: dict[str, Any], problems: dict[str, Any], out: Path, jobs: int | None, progress: bool
) -> None:
    """Train what ``content`` lacks, saving after each model; then give the verdict."""
    import joblib
    from tqdm import tqdm

    from .report import render
    from .store import as_record, read_results
    from .tables import format_score, model_name, task_name
    from .tuning import Budget, run_cells
    from .verdict import verdict

    done, plan = read_results(out), _plan(content)
    budget = Budget(*(content["settings"][name] for name in Budget._fields))
    began = time.perf_counter() - content["seconds"]
    for result in run_cells(
        [cell for cell in plan if cell not in done],
        lambda cell: problems[cell.task],
        budget,
        deal_test=True,
        jobs=jobs or min(joblib.cpu_count(), _MAX_JOBS),
        progress=progress,
    ):
        cell, done[result.cell] = result.cell, result
        content["cells"].append(as_record(result))
        content["seconds"] = round(time.perf_counter() - began, 1)
        write_json(out / RESULTS, content)
        if progress:
            title = f"{task_name(cell.task)}, width {cell.width}, {model_name(cell)}"
            tqdm.write(f"[{len(done)}/{len(plan)}] {title}: {format_score(result)}", sys.stderr)
    results = [done[cell] for cell in plan]
    if not content["verdict"]:
        content |= {"cells": list(map(as_record, results)), "verdict": verdict(results)}
        write_json(out / RESULTS, content)
    if not (out / REPORT).exists():
        with write_atomically(out / REPORT) as file:
            file.write(render(content, results))
