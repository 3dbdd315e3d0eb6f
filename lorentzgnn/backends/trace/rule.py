"""Message passing as row formulas, so that a compiler can make one kernel of all its steps."""

import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import torch

Row = Any  # a tensor, or a TracedRow

LOWEST_SCORE = -sys.float_info.max
# Only an edge of weight 0 can score above the peak. The cap keeps its gradient finite.
MAX_ABOVE_PEAK = 20.0


class Rule:
    """``finish(Σ message)`` at each target, summed in float64. A rule must be hashable.

    Each method first gets one number, ``c``, that all rows share. A root sends a message to its own
    target as a source would, over an edge whose rows are all ``None``.
    """

    cancels: ClassVar[bool] = True  # read all input as float64
    has_softmax: ClassVar[bool] = False  # weigh each message by exp(score - the target's peak)

    def sent(self, c: Row, *source: Row) -> list[Row]:
        """What messages need of a source."""
        return list(source)

    def received(self, c: Row, *target: Row) -> list[Row]:
        """What messages, and the last step, need of a target."""
        return list(target)

    def message(self, c: Row, received: list[Row], sent: list[Row], edge: list[Row]) -> Row:
        raise NotImplementedError

    def score(self, c: Row, received: list[Row], sent: list[Row], edge: list[Row]) -> Row:
        raise NotImplementedError

    def standing(self, score: Row, edge: list[Row]) -> Row:
        """The score as it counts towards the peak: it may be lower where the message is zero."""
        return score

    def finish(self, c: Row, total: Row, received: list[Row]) -> Row:
        """With a softmax this must ignore the scale of ``total``, as nothing else divides by it."""
        raise NotImplementedError

    def weighted(self, c: Row, peak: Row, *ends_and_edge: list[Row]) -> Row:
        """The message as it enters the sum."""
        message = self.message(c, *ends_and_edge).double()
        if not self.has_softmax:
            return message
        above = self.score(c, *ends_and_edge) - peak
        return message * torch.where(above > MAX_ABOVE_PEAK, MAX_ABOVE_PEAK, above).exp()


class Exchange(NamedTuple):
    """A rule's input, or one fact about each part of it. Tensors are ``[count, ..., width]``.

    ``roots`` are like ``sources``, with a row for each target; if there are ``loops``, the sources
    are their own roots. ``edges`` may hold ``None``.
    """

    c: Any
    sources: tuple[Any, ...]
    targets: tuple[Any, ...] = ()
    roots: tuple[Any, ...] = ()
    edges: tuple[Any, ...] = ()
    loops: bool = False

    def flat(self) -> list[Any]:
        return [self.c, *self.sources, *self.targets, *self.roots, *self.edges]

    def counts(self) -> tuple[int, ...]:
        return len(self.sources), len(self.targets), len(self.roots), len(self.edges)

    @staticmethod
    def from_flat(values: Iterable[Any], counts: Sequence[int], loops: bool) -> Exchange:
        rest = iter(values)
        c = next(rest)
        sources, targets, roots, edges = (tuple(islice(rest, count)) for count in counts)
        return Exchange(c, sources, targets, roots, edges, loops)

    def holding(self, values: Iterable[Any]) -> Exchange:
        return Exchange.from_flat(values, self.counts(), self.loops)
