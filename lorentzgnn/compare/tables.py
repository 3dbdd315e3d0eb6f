"""Results as Markdown tables, for the terminal and the docs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import mean

from .cells import Cell
from .comparison import Champion, duels, half_interval
from .store import Result
from .tasks import TASKS

_METRICS = {"auc": "AUC", "map": "MAP"}
_MODELS = {
    "hyper": "HyperConv",
    "sage": "HyperSAGEConv",
    "attention": "HyperAttentionConv",
    "tangent": "TangentConv",
    "gin": "HyperGINConv",
    "embedding": "points",
}
_CONTROLS = {"mlp": "MLP", "gcn": "GCN", "gat": "GAT", "graphsage": "GraphSAGE", "pyg-gin": "GIN"}
_MANIFOLDS = {
    "lorentz": "Lorentz",
    "poincare": "Poincaré",
    "euclidean": "Euclidean",
    "sphere": "Sphere",
    "product": "Product",
}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=False))} |" for line in lines
    )


def _plain(text: str) -> str:
    """A user's file name, with nothing left for Markdown or a terminal to act on."""
    printable = "".join(character if character.isprintable() else "?" for character in text)
    return re.sub(r"([\\`*\[\]<>|&$])", r"\\\1", printable)


def _number(value: float, metric: str) -> str:
    return f"{100 * value:.1f}" if metric in ("auc", "accuracy") else f"{value:.4f}"


def _mean_and_interval(scores: Sequence[float], metric: str) -> str:
    return " ± ".join(_number(part, metric) for part in (mean(scores), half_interval(scores)))


def format_score(result: Result) -> str:
    return _mean_and_interval(result.scores, result.metric)


def task_name(task: str) -> str:
    metric = TASKS[task].metric
    return f"{TASKS[task].title}, {_METRICS.get(metric, metric)}"


def model_name(cell: Cell) -> str:
    if cell.model in _MODELS:
        return f"{_MANIFOLDS[cell.manifold]} {_MODELS[cell.model]}"
    return f"PyG {_CONTROLS[cell.model]}"


def _cost(result: Result) -> list[str]:
    return [f"{result.cpu_seconds:.1f}", f"{result.parameters:,}"]


def describe(champion: Champion | None) -> str:
    if champion is None:
        return ""
    cell = champion.cells[0]
    score = _mean_and_interval(champion.scores, TASKS[cell.task].metric)
    if cell.model == "embedding":
        return score if cell.is_flat or cell.is_hyperbolic else f"{score} ({cell.manifold})"
    return f"{score} ({model_name(cell) if set(champion.cells) == {cell} else 'varies by split'})"


def winners_table(results: Iterable[Result]) -> str:
    rows = [
        [
            task_name(task),
            _plain(dataset),
            str(width),
            describe(duel.hyperbolic),
            describe(duel.euclidean),
            duel.winner,
            describe(duel.other),
        ]
        for (task, dataset, width), duel in sorted(duels(results).items())
    ]
    return _table(
        ["Task", "Graph", "Width", "Hyperbolic", "Euclidean", "Winner", "Sphere or product"], rows
    )


def cell_tables(results: Iterable[Result]) -> str:
    """Every cell, in a table for each task."""
    rows = defaultdict(list)
    for result in sorted(results, key=lambda result: (result.cell.contest, result.cell)):
        cell = result.cell
        names = [_plain(cell.dataset), str(cell.width), model_name(cell)]
        rows[cell.task].append([*names, format_score(result), *_cost(result)])
    header = ["Graph", "Width", "Model", "Score", "CPU seconds", "Parameters"]
    return "\n\n".join(f"### {task_name(task)}\n\n{_table(header, rows[task])}" for task in rows)
