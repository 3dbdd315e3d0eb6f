"""A metric that comes from a sample, and how far it may be off."""

import math
import warnings
from typing import Any, Self

import torch
from scipy.special import betaincinv

CONFIDENCE = 0.99
TOLERANCE = 0.02


class Estimate(float):
    """A sampled metric: a float that also holds its 99% confidence interval.

    Attributes:
        low: The interval's lower end.
        high: Its upper end.

    Example:
        >>> rank = Estimate(5.0, 4.5, 5.25)
        >>> rank
        Estimate(5.0, low=4.5, high=5.25)
        >>> 2 * rank, rank.error
        (10.0, 0.1)
    """

    low: float
    high: float

    def __new__(cls, value: float, low: float, high: float) -> Self:
        estimate = super().__new__(cls, value)
        estimate.low, estimate.high = float(min(low, value)), float(max(high, value))
        return estimate

    @property
    def error(self) -> float:
        """How far the interval reaches from the value, as a share of the value."""
        reach = max(self.high - self, self - self.low)
        return reach / self if self else math.inf if reach else 0.0

    def __repr__(self) -> str:
        return f"Estimate({self}, low={self.low:.6g}, high={self.high:.6g})"

    def __str__(self) -> str:  # what a CSV file or a log gets stays a number
        return float.__repr__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Estimate, (float(self), self.low, self.high)


torch.serialization.add_safe_globals([Estimate])  # scores are often saved in checkpoints


def bounded_mean(total: float, squares: float, count: int, top: float = 1.0) -> Estimate:
    """The mean of values from 0 to ``top``, from a sample's sum and sum of squares.

    Each end of the interval allows for one more value at that extreme, so it also holds when the
    sample has missed a few outliers. For values of 0 and 1, it is Clopper and Pearson's.
    """
    ends = []
    for extreme, tail in ((0, (1 - CONFIDENCE) / 2), (1, (1 + CONFIDENCE) / 2)):
        mean = (total / top + extreme) / (count + 1)
        variance = ((squares / top**2 + extreme) / (count + 1) - mean**2) / (count + 2)
        if variance <= 0 or not 0 < mean < 1:
            ends.append(mean)
            continue
        weight = mean * (1 - mean) / variance - 1  # of the beta distribution with these moments
        ends.append(betaincinv(weight * mean, weight * (1 - mean), tail))
    return Estimate(total / count, top * ends[0], top * ends[1])


def reported(name: str, estimate: Estimate) -> Estimate:
    """Show an interval that is too wide to ignore, since most programs print only the value."""
    if estimate.error > TOLERANCE:
        warnings.warn(
            f"{name} is a sampled estimate, {estimate:.4g}, and lies between {estimate.low:.4g} "
            f"and {estimate.high:.4g} ({CONFIDENCE:.0%} interval); a larger max_pairs narrows that",
            stacklevel=2,
        )
    return estimate
