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


def leader(first: Champion, second: Champion, least_gap: float = 0.001) -> int:
    """1 if the first is ahead, -1 if the second is, and 0 for a tie.

    It is a tie unless the interval of the paired differences leaves out zero, and their mean
    exceeds ``least_gap``.
    """
    gains = TASKS[first.cells[0].task].sign * np.subtract(first.scores, second.scores)
    if abs(gains.mean()) <= max(half_interval(gains.tolist()), least_gap):
        return 0
    return 1 if gains.mean() > 0 else -1


class Duel(NamedTuple):
    hyperbolic: Champion
    euclidean: Champion
    other: Champion | None = None  # of the sphere and the product

    @property
    def winner(self) -> str:
        return ("tie", "hyperbolic", "Euclidean")[leader(self.hyperbolic, self.euclidean)]


def duels(results: Iterable[Result]) -> dict[tuple[str, str, int], Duel]:
    """Every contest in which both geometries have run."""
    contests = defaultdict(list)
    for result in results:
        contests[result.cell.contest].append(result)
    found = {}
    for contest, entrants in contests.items():
        curved = [entrant for entrant in entrants if entrant.cell.is_hyperbolic]
        flat = [entrant for entrant in entrants if entrant.cell.is_flat]
        if curved and flat:
            others = [entrant for entrant in entrants if entrant not in curved + flat]
            other = champion(others) if others else None
            found[contest] = Duel(champion(curved), champion(flat), other)
    return found
