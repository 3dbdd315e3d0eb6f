"""Intervals, and which geometry wins a contest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from .store import Result
from .tasks import TASKS


def half_interval(scores: Sequence[float]) -> float:
    """Half the width of Student's 95% interval for the mean."""
    return float(stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores))


class Duel(NamedTuple):
    """A contest's best model of each geometry, chosen on validation."""

    hyperbolic: Result
    euclidean: Result

    @property
    def winner(self) -> str:
        """A tie, unless the interval of the paired differences leaves out zero."""
        sign = TASKS[self.hyperbolic.cell.task].sign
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
        entrants.sort(key=lambda entrant: -TASKS[contest[0]].sign * np.mean(entrant.validation))
        curved = [entrant for entrant in entrants if not entrant.cell.is_flat]
        flat = [entrant for entrant in entrants if entrant.cell.is_flat]
        if curved and flat:
            found[contest] = Duel(curved[0], flat[0])
    return found
