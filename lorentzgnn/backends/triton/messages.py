"""A rule of message passing as one kernel, and its gradient as one for each side that needs any."""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from ..trace import LOWEST_SCORE, Exchange, Rule, TracedRow, gradients
from .language import Kernel, add
from .registers import Array, Place
from .sort import walk_over
from .walk import EDGE, NEIGHBOUR, ROW

# Numbers in all messages. Up to here the launches take longer than the work, so the last step's
# gradient is taken again for each edge, and not in a launch of its own.
_ONE_GRADIENT_KERNEL_UP_TO = 1 << 21


def message_outputs(
    graph: Any, rule: Rule, given: Exchange, dtype: torch.dtype, recording: bool
) -> list[Tensor]:
    """Room for the result and, if ``recording``, for each target's sum and peak."""
    return _outputs(_forward(rule, *_form(given), dtype, recording), graph, False, given)


def messages(
    graph: Any, rule: Rule, given: Exchange, dtype: torch.dtype, recording: bool
) -> list[Tensor]:
    kernel = _forward(rule, *_form(given), dtype, recording)
    outputs = _outputs(kernel, graph, False, given)
    kernel(graph.num_rows(), walk_over(graph, False), *_arguments(given), *outputs)
    return outputs


def message_gradients(
    graph: Any, rule: Rule, given: Exchange, wanted: Exchange, sums: Sequence[Tensor], seed: Tensor
) -> Exchange:
    """The ``wanted`` gradients, from the further outputs of :func:`messages`."""
    key, arguments = (rule, *_form(given), wanted), _arguments(given)
    total, *peak = sums
    pulled, at_targets, at_sources = [total, seed.contiguous()], [], []
    by_target = partial(_by_target, *key, total.size(-1), (seed.dtype, seed.size(-1)))
    is_large = graph.num_edges * math.prod(total.shape[1:]) > _ONE_GRADIENT_KERNEL_UP_TO
    stores_pulled = is_large or by_target(False).has_loop
    if (kernel := by_target(stores_pulled)).stores:
        at_targets = _outputs(kernel, graph, False, given)
        walk = walk_over(graph, False) if kernel.has_loop else None
        kernel(graph.num_rows(), walk, *arguments, *peak, *pulled, *at_targets)
        pulled = [at_targets.pop(0)] if stores_pulled else pulled
    if any((wanted.c, *wanted.sources, *wanted.edges)):
        kernel = _by_source(*key, tuple((x.dtype, x.size(-1)) for x in pulled))
        at_sources = _outputs(kernel, graph, True, given)
        kernel(
            graph.num_rows(True), walk_over(graph, True), *arguments, *peak, *pulled, *at_sources
        )
    sides = (at_targets, at_sources) if wanted.c else ()
    c = sum(side.pop(0).sum_to_size(given.c.shape) for side in sides) if sides else None

    def take(outputs: list[Tensor], which: tuple[bool, ...]) -> tuple[Tensor | None, ...]:
        return tuple(outputs.pop(0) if is_wanted else None for is_wanted in which)

    sources, edges = take(at_sources, wanted.sources), take(at_sources, wanted.edges)
    return Exchange(
        c, sources, take(at_targets, wanted.targets), take(at_targets, wanted.roots), edges
    )


def _form(given: Exchange) -> tuple[Exchange, int]:
    """The dtype and width of each input, and the number of heads: a kernel is made for each."""
    forms = (
        (x.dtype, int(x.size(-1)) if x.dim() else 1) if isinstance(x, Tensor) else None
        for x in given.flat()
    )
    return given.holding(forms), int(math.prod(given.sources[0].shape[1:-1]))


def _arguments(given: Exchange) -> list[Any]:
    return [x.contiguous() if isinstance(x, Tensor) else x for x in given.flat() if x is not None]


def _outputs(kernel: Kernel, graph: Any, transpose: bool, given: Exchange) -> list[Tensor]:
    like = given.sources[0]
    counts = {ROW: graph.num_rows(transpose), EDGE: graph.num_edges}
    return [
        like.new_empty((counts[place], *like.shape[1:-1], array.width), dtype=array.dtype)
        for array, place, _ in kernel.stores
    ]


class _Writer:
    """A kernel that takes a rule's input first."""

    def __init__(self, name: str, rule: Rule, form: Exchange, heads: int) -> None:
        self.kernel, self.rule = Kernel(name, heads), rule
        double = rule.cancels or form.sources[0][0] == torch.float64
        if form.c is None:
            self.c = self.kernel.number(double)
        else:
            dtype, width = form.c
            self.c = self.kernel.load(self.kernel.array(dtype, width, stride=0), ROW, double)
        self.arrays = form.holding([None, *(x and self.kernel.array(*x) for x in form.flat()[1:])])
        self.no_edge = [None] * len(form.edges)

    def load(self, arrays: Sequence[Array | None], place: Place) -> list[Any]:
        return [x and self.kernel.load(x, place, self.rule.cancels) for x in arrays]

    def sent(self, arrays: Sequence[Array], place: Place) -> list[TracedRow]:
        return self.rule.sent(self.c, *self.load(arrays, place))

    def received(self, place: Place) -> list[TracedRow]:
        return self.rule.received(self.c, *self.load(self.arrays.targets, place))

    def own_arrays(self) -> tuple[Array, ...]:
        return self.arrays.sources if self.arrays.loops else self.arrays.roots

    def peak_array(self) -> Array | None:
        return self.kernel.array(torch.float64, 1) if self.rule.has_softmax else None

    def summed(self, rows: Sequence[TracedRow | None]) -> list[TracedRow | None]:
        """Each of ``rows``, summed over the neighbours."""
        return [None if row is None else self.kernel.fold([row])[0] for row in rows]

    def store(
        self,
        grads: Sequence[TracedRow | None],
        arrays: Sequence[Array],
        wanted: Sequence[bool],
        place: Place = ROW,
    ) -> None:
        for grad, array, is_wanted in zip(grads, arrays, wanted, strict=True):
            if is_wanted:
                row = self.kernel.load(array, ROW).full(0.0) if grad is None else grad
                self.kernel.store(row, array.dtype, place)

    def store_c(self, grad: TracedRow | None, wanted: Exchange) -> None:
        if wanted.c:
            self.kernel.store(self.c.full(0.0) if grad is None else grad, torch.float64)


def _add_below_peak(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    """Join two (sum, peak) pairs, in each of which the terms are weighed by exp(score - peak)."""
    (total, peak), (other_total, other_peak) = a, b
    is_higher = other_peak > peak
    shrink = torch.where(is_higher, peak - other_peak, other_peak - peak).exp()
    total = (total * torch.where(is_higher, shrink, 1.0)).accumulate(
        other_total * torch.where(is_higher, 1.0, shrink)
    )
    return [total, torch.where(is_higher, other_peak, peak)]


@cache
def _forward(rule: Rule, form: Exchange, heads: int, dtype: torch.dtype, recording: bool) -> Kernel:
    writer = _Writer("messages", rule, form, heads)
    kernel, c, arrays, received = writer.kernel, writer.c, writer.arrays, writer.received(ROW)

    def term(sent: list[TracedRow], edge: list[Any]) -> list[TracedRow]:
        message = rule.message(c, received, sent, edge).double()
        if not rule.has_softmax:
            return [message]
        return [message, rule.standing(rule.score(c, received, sent, edge), edge)]

    combine, starts = (_add_below_peak, (0.0, LOWEST_SCORE)) if rule.has_softmax else (add, (0.0,))
    terms = term(writer.sent(arrays.sources, NEIGHBOUR), writer.load(arrays.edges, EDGE))
    sums = kernel.fold(terms, combine, starts)
    if writer.own_arrays():
        sums = combine(sums, term(writer.sent(writer.own_arrays(), ROW), writer.no_edge))
    kernel.store(rule.finish(c, sums[0], received), dtype)
    for row in sums if recording else ():
        kernel.store(row, torch.float64)
    return kernel


# The gradients below are cut at what a node sends and receives. Each is summed over the node's
# edges first, and only then pulled back through the node's own formula, once.


def _cut(rows: Sequence[TracedRow]) -> list[TracedRow]:
    return [row.detach() for row in rows]


@cache
def _by_target(
    rule: Rule,
    form: Exchange,
    heads: int,
    wanted: Exchange,
    total_width: int,
    seed_form: Any,
    stores_pulled: bool,
) -> Kernel:
    """Stores the gradient of each sum if asked to, and those wanted of c, targets and roots."""
    writer = _Writer("message_gradients_by_target", rule, form, heads)
    kernel, c, arrays = writer.kernel, writer.c, writer.arrays
    peak, total, seed = writer.load(
        [writer.peak_array(), kernel.array(torch.float64, total_width), kernel.array(*seed_form)],
        ROW,
    )
    targets, roots = writer.load(arrays.targets, ROW), writer.load(arrays.roots, ROW)
    received = rule.received(c, *targets)
    cut = _cut(received)
    pulled, *own = gradients([(rule.finish(c, total, cut), seed)], [total, c, *cut])
    assert pulled is not None
    if stores_pulled:
        kernel.store(pulled, torch.float64)

    sent, edge = writer.sent(arrays.sources, NEIGHBOUR), writer.load(arrays.edges, EDGE)
    message = rule.weighted(c, peak, cut, sent, edge)
    sums = writer.summed(gradients([(message, pulled)], cut))
    seeds = [*zip([c, *received], own, strict=True), *zip(received, sums, strict=True)]
    if arrays.loops:  # the other kernel has the rest of a loop's gradient
        message = rule.weighted(c, peak, cut, writer.sent(arrays.sources, ROW), writer.no_edge)
        seeds += zip(received, gradients([(message, pulled)], cut), strict=True)
    elif roots:
        seeds.append(
            (rule.weighted(c, peak, received, rule.sent(c, *roots), writer.no_edge), pulled)
        )
    grad_c, *grads = gradients(seeds, [c, *targets, *roots])
    writer.store_c(grad_c, wanted)
    writer.store(grads, arrays.targets + arrays.roots, wanted.targets + wanted.roots)
    return kernel


@cache
def _by_source(
    rule: Rule, form: Exchange, heads: int, wanted: Exchange, pulled_form: Any
) -> Kernel:
    """Stores the wanted gradients of c, the sources and the edges.

    It reads the gradient of each sum, or else each sum and the gradient of its result.
    """
    writer = _Writer("message_gradients_by_source", rule, form, heads)
    kernel, c, arrays = writer.kernel, writer.c, writer.arrays
    at_target = [writer.peak_array(), *(kernel.array(*x) for x in pulled_form)]
    sources = writer.load(arrays.sources, ROW)
    sent = rule.sent(c, *sources)
    cut = _cut(sent)

    def pull(target: Place, edge: list[Any]) -> list[TracedRow | None]:
        """One message's gradients: of c, of what was sent, and of the edge."""
        received, (peak, pulled, *seed) = (
            _cut(writer.received(target)),
            writer.load(at_target, target),
        )
        if seed:
            (pulled,) = gradients([(rule.finish(c, pulled, received), seed[0])], [pulled])
        return gradients([(rule.weighted(c, peak, received, cut, edge), pulled)], [c, *cut, *edge])

    grads, inner = pull(NEIGHBOUR, writer.load(arrays.edges, EDGE)), [c, *sent]
    seeds = [*zip(inner, writer.summed(grads[: len(inner)]), strict=True)]
    if arrays.loops:
        seeds += zip(inner, pull(ROW, writer.no_edge), strict=False)
    grad_c, *of_sources = gradients(seeds, [c, *sources])
    writer.store_c(grad_c, wanted)
    writer.store(of_sources, arrays.sources, wanted.sources)
    writer.store(grads[len(inner) :], arrays.edges, wanted.edges, EDGE)
    return kernel
