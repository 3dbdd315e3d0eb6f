"""Pictures of scores and of fitted embeddings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean

from matplotlib.figure import Figure
from torch import Tensor

from lorentzgnn.io import write_atomically
from lorentzgnn.viz import plot_disk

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
    for result in sorted(results, key=lambda result: result.cell):
        contests[result.cell.contest].append(result)
    panels = sorted(contests.items(), key=lambda panel: (len(panel[1]), panel[0]))
    columns = min(len(panels), 3)
    heights = [
        1.2 + 0.25 * max(len(entrants) for _, entrants in panels[start : start + columns])
        for start in range(0, len(panels), columns)
    ]
    figure = Figure(figsize=(4.6 * columns, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), columns, height_ratios=[h - 1 for h in heights])
    for index, ((task, dataset, width), entrants) in enumerate(panels):
        ax = figure.add_subplot(grid[index])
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
