"""Intervals, and which geometry wins a contest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from .cells import Cell
from .store import Result
from .tasks import TASKS


def half_interval(scores: Sequence[float]) -> float:
    """Half the width of Student's 95% interval for the mean."""
    return float(stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores))


class Champion(NamedTuple):
    """What stands for one geometry in a contest: on each split, the model that validates best."""

    cells: list[Cell]
    scores: list[float]


def champion(entrants: Sequence[Result]) -> Champion:
    # No choice spans splits, since one split's validation items are the others' test items.
    splits, sign = len(entrants[0].settings), TASKS[entrants[0].cell.task].sign
    validation = np.reshape([e.validation for e in entrants], (len(entrants), splits, -1))
    best = [entrants[k] for k in (sign * validation).mean(2).argmax(0)]
    scores = [np.reshape(e.scores, (splits, -1))[split] for split, e in enumerate(best)]
    return Champion([entrant.cell for entrant in best], np.concatenate(scores).tolist())


class Duel(NamedTuple):
    hyperbolic: Champion
    euclidean: Champion

    @property
    def winner(self) -> str:
        """A tie, unless the interval of the paired differences leaves out zero."""
        sign = TASKS[self.hyperbolic.cells[0].task].sign
        gains = sign * np.subtract(self.hyperbolic.scores, self.euclidean.scores)
        if abs(gains.mean()) <= max(half_interval(gains.tolist()), 0.001):
            return "tie"
        return "hyperbolic" if gains.mean() > 0 else "Euclidean"


def duels(results: Iterable[Result]) -> dict[tuple[str, str, int], Duel]:
    """Every contest in which both geometries have run."""
    contests = defaultdict(list)
    for result in results:
        contests[result.cell.contest].append(result)
    found = {}
    for contest, entrants in contests.items():
        curved = [entrant for entrant in entrants if not entrant.cell.is_flat]
        flat = [entrant for entrant in entrants if entrant.cell.is_flat]
        if curved and flat:
            found[contest] = Duel(champion(curved), champion(flat))
    return found
