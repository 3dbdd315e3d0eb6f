"""Pictures of scores and of fitted embeddings."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean

from matplotlib.figure import Figure
from torch import Tensor

from lorentzgnn.viz import plot_disk
from lorentzgnn_hypervd.files import write_atomically

from .comparison import half_interval
from .embedding import DistortionLearner
from .store import Result
from .tables import model_name, task_name
from .tuning import Budget, train

_VISIBLE_RADIUS = 4.5  # further out, whole branches shrink to dots on the rim


def _save(figure: Figure, path: Path) -> None:
    with write_atomically(path, "wb") as file:
        figure.savefig(file, format="png", dpi=90)


def plot_scores(results: Iterable[Result], path: Path) -> None:
    """A panel for each contest, with every model's mean and interval."""
    contests = defaultdict(list)
    for result in results:
        contests[result.cell.contest].append(result)
    rows = math.ceil(len(contests) / 3)
    height = 1.2 + 0.25 * max(map(len, contests.values()))
    figure = Figure(figsize=(4.6 * min(len(contests), 3), height * rows), layout="constrained")
    for index, ((task, dataset, width), entrants) in enumerate(contests.items(), start=1):
        ax = figure.add_subplot(rows, min(len(contests), 3), index)
        for entrant in entrants:
            ax.errorbar(
                mean(entrant.scores),
                model_name(entrant.cell),
                xerr=half_interval(entrant.scores),
                fmt="o",
                color="tab:gray" if entrant.cell.is_flat else "tab:blue",
            )
        ax.set(xlabel=task_name(task), ylim=(len(entrants) - 0.5, -0.5))
        ax.locator_params(axis="x", nbins=3)
        ax.set_title(f"{dataset}, width {width}", fontsize=10, parse_math=False)
    _save(figure, path)


def plot_embeddings(fits: Sequence[tuple[Result, Tensor]], path: Path) -> None:
    """Fit each distortion result again to its hops, and draw it: hyperbolic above, flat below."""
    columns = list(dict.fromkeys(result.cell.contest for result, _ in fits))
    figure = Figure(figsize=(3.8 * len(columns), 8), layout="constrained")
    for result, hops in fits:
        cell = result.cell
        settings, note = result.settings[0], ""
        if not cell.is_flat and settings["radius"] > _VISIBLE_RADIUS:
            settings = settings | {"radius": _VISIBLE_RADIUS}
            note = f"\n(drawn small; {mean(result.scores):.3f} at full size)"
        learner, score, _ = train(cell, hops, settings, 1, Budget(**result.budget))
        assert isinstance(learner, DistortionLearner)
        place = cell.is_flat * len(columns) + columns.index(cell.contest) + 1
        ax = figure.add_subplot(2, len(columns), place)
        plot_disk(learner.points, learner.manifold, edge_index=(hops == 1).nonzero().T, ax=ax)
        title = f"{cell.dataset}, width {cell.width}\n{model_name(cell)}"
        ax.set_title(f"{title}, distortion {-score:.3f}{note}", fontsize=10, parse_math=False)
    _save(figure, path)
