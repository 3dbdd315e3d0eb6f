"""A weighted mean over edges as stages of one kernel: the sum, and then what is made of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..backends.dispatch import Backend
from ..geometry import Geometry
from ..geometry.rows import Row
from .call import Call, Tensors, gradients_by_torch
from .compiled import run
from .graph import Graph
from .precision import FLOAT32_RUN, can_be_near, float32_run
from .prepare import trusted
from .rowcall import RowCall, row_call
from .rowwise import rowwise
from .space import GeometryFormula, Space, in_geometry, split_curvature
from .sparse import spmm


class WeightedMean(NamedTuple):
    """The formulas of a mean.

    Attributes:
        double: The result is float64.
        lift: What is summed of a source.
        normalize: What is made of the sum.
        then: What is made of that, and of the target's further rows.
    """

    geometry: type[Geometry]
    double: bool
    lift: GeometryFormula
    normalize: GeometryFormula
    then: GeometryFormula | None

    def sent(self, c: Row, source: Row) -> Row:
        return in_geometry(self.geometry, True, self.lift, c, source)

    def finish(self, c: Row, total: Row, *own: Row) -> Row:
        mean = in_geometry(self.geometry, self.double, self.normalize, c, total)
        if self.then is None:
            return mean
        return in_geometry(self.geometry, self.double, self.then, c, mean, *own)


def _sent(source: Row, mean: WeightedMean, c: Row) -> Row:
    return mean.sent(c, source)


def _finish(total: Row, mean: WeightedMean, c: Row, root: Row, *own: Row) -> Row:
    return mean.finish(c, total if root is None else total + mean.sent(c, root), *own)


def _heads(x: Tensor) -> int:
    return x.size(1) if x.dim() == 3 else 1


def staged_mean(
    backend: Backend,
    space: Space,
    graph: Graph,
    mean: WeightedMean,
    source: Tensor,
    weight: Tensor | None,
    root: Tensor | None,
    *own: Tensor,
    fresh: bool,
    loops: bool = False,
    rooted: bool | None = None,
) -> Tensor:
    """``mean`` over the edges. Each target may have a ``root``, and ``own`` rows for ``then``."""
    (learnt, fixed), is_centroid = split_curvature(space), mean.lift == "lift"
    cancels, is_lifted = is_centroid and space.geometry.sums_cancel, is_centroid and fresh
    settings = tuple(mean), rooted, loops, cancels, is_lifted and space.geometry.stores_lifts, fixed
    return run(MeanCall, backend, graph, settings, source, weight, learnt, root, *own)


class MeanCall(Call):
    """Its tensors are the sources, the weights, a learnt c, the roots, and the targets' own rows.

    Args:
        fields: Of a :class:`WeightedMean`.
        rooted: What ``Graph.with_roots`` is to add; the weights include those edges.
        loops: The sources are their own roots.
        cancels: The sum needs float64, unless the points are near the origin.
        is_lifted: There, the sources can be summed as they are.
        fixed_c: The curvature, unless it is learnt.
    """

    def __init__(self, backend: Backend, graph: Graph, *settings: Any) -> None:
        fields, rooted, self.loops, self.cancels, self.is_lifted, self.fixed_c = settings
        self.backend, self.graph = backend, graph.with_roots(rooted)
        self.mean = WeightedMean(*fields)
        self.dtype = torch.float64 if self.mean.double else torch.float32
        is_open = not self.cancels or can_be_near(self.mean.geometry)
        self.summed_in: torch.dtype | None = None if is_open else torch.float64
        self.run = FLOAT32_RUN

    def _c(self, tensors: Tensors) -> Tensor | float:
        return self.fixed_c if tensors[2] is None else tensors[2]

    def _sending(self, tensors: Tensors, dtype: torch.dtype) -> tuple[RowCall, list[Tensor]]:
        return row_call(self.backend, _sent, dtype, tensors[0], self.mean, self._c(tensors))

    def _finishing(self, tensors: Tensors, total: Tensor) -> tuple[RowCall, list[Tensor]]:
        return row_call(
            self.backend, _finish, self.dtype, total, self.mean, self._c(tensors), *tensors[3:]
        )

    def _lifts(self, tensors: Tensors) -> Tensor:
        """What is summed, in the narrowest dtype that is exact enough."""

        def lifted(dtype: torch.dtype) -> Tensor:
            call, inputs = self._sending(tensors, dtype)
            return call.forward(inputs, False)[0]

        source = tensors[0]
        if self.summed_in != torch.float64 or source.dtype == torch.float64:
            h = source if self._sums_source(source, source.dtype) else lifted(source.dtype)
            if self.summed_in or not self.cancels or h.dtype == torch.float64:
                return h
            if run := float32_run(self.backend, self.mean.geometry, h, self._c(tensors)):
                self.run = run
                return h
        return lifted(torch.float64)

    def _sums_source(self, source: Tensor, dtype: torch.dtype) -> bool:
        return self.is_lifted and source.dtype == dtype == torch.float32

    def _summing(self, h: Tensor, weight: Tensor | None) -> tuple[Tensor, Any]:
        weight = weight if weight is None or weight.dtype == h.dtype else weight.to(h.dtype)
        return self.backend.spmm_stage(self.graph, h, weight, self.loops, False, self.run)

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        self.graph = trusted(self.graph)
        total, summing = self._summing(self._lifts(tensors), tensors[1])
        self.summed_in, count = total.dtype, self.graph.num_targets
        finish, inputs = self._finishing(tensors, total)
        out = finish.room_for_result(total, not recording)
        batch, heads = tuple(total.shape)[:-1], _heads(total)
        arguments = [*finish.inputs(inputs, batch, count * heads), out, finish.plan.width]
        self.backend.run(count, summing, finish.plan.forward.stage(count, arguments, heads))
        if not recording:
            return (out,)
        # The compiler cannot let a dtype depend on the values: a wider sum is then taken again.
        return out, total.to(tensors[0].dtype) if self.is_compiled else total

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        source = tensors[0]
        batch = self.graph.num_targets, *source.shape[1:-1]
        total = source.new_empty((*batch, self._sending(tensors, source.dtype)[0].plan.width))
        width = self._finishing(tensors, total)[0].plan.width
        out = source.new_empty((*batch, width), dtype=self.dtype)
        return (out, total) if recording else (out,)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        *tensors, total = saved
        if not self.is_first_order(grad):
            return gradients_by_torch(self._definition, tensors, needed, grad)
        backend, graph, (source, weight, c) = self.backend, self.graph, tensors[:3]
        h = self._lifts(tensors) if needed[1] or self.is_compiled else None
        if h is not None and h.dtype != total.dtype:
            total, summing = self._summing(h, weight)
            backend.run(graph.num_targets, summing)

        finish, inputs = self._finishing(tensors, total)
        wanted = True, *(w for x, w in zip(tensors[2:], needed[2:], strict=True) if x is not None)
        found = iter(finish.backward(inputs, wanted, grad))
        pulled = next(found)
        grads: list[Any] = [None, None, *(x if x is None else next(found) for x in tensors[2:])]
        if needed[1]:
            grads[1] = backend.sddmm(graph, pulled, h)
        if not (needed[0] or needed[2]):
            return grads

        weight = weight if weight is None else weight.to(total.dtype)
        count, batch = graph.num_sources, tuple(source.shape)[:-1]
        of_lifts, summing = backend.spmm_stage(graph, pulled, weight, self.loops, True, 0)
        if self._sums_source(source, total.dtype):
            backend.run(count, summing)
            return of_lifts if needed[0] else None, *grads[1:]
        sending, inputs = self._sending(tensors, total.dtype)
        wanted = (needed[0],) if c is None else (needed[0], needed[2])
        sent, kernel, arguments = sending.gradient_kernel(inputs, wanted, of_lifts, batch)
        backend.run(count, summing, kernel.stage(count, arguments, _heads(source)))
        if needed[2]:
            grads[2] = grads[2].sum_to_size(c.shape) + sent[1].sum_to_size(c.shape)
        return sent[0], *grads[1:]

    def _definition(self, tensors: Tensors) -> Tensor:
        (source, weight, _, *own), c = tensors, self._c(tensors)
        h = rowwise(_sent, source, self.mean, c, dtype=torch.float64)
        total = spmm(self.graph, h, weight, loops=self.loops)
        return rowwise(_finish, total, self.mean, c, *own, dtype=torch.float64)
