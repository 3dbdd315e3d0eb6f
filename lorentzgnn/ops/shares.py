"""Attention's weights from queries and keys, in one call that chooses its own precision."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..backends.dispatch import Backend
from ..backends.trace import MAX_ABOVE_PEAK
from ..geometry import Geometry
from ..geometry.rows import Row
from .call import Call, Tensors, gradients_by_torch
from .graph import Graph
from .precision import can_be_near, is_near
from .prepare import trusted
from .rowcall import row_call
from .rowwise import rowwise
from .space import on_first
from .sparse import edge_peak, sddmm


def scaled_dual(geometry: Geometry, key: Row, scale: Row) -> Row:
    return geometry.dual(key) * scale


def below_peak(graph: Graph, score: Tensor, bias: Tensor | None, live: Tensor | None) -> Tensor:
    """``exp(score + bias - peak)``, with each target's peak over its edges that are ``live``.

    A masked edge with a high score would otherwise make the others underflow.
    """
    score = score if bias is None else score + bias
    if live is None:
        return (score - edge_peak(graph, score)).exp_()
    peak = edge_peak(graph, torch.where(live, score.detach(), torch.finfo(score.dtype).min))
    return (score - peak).clamp(max=MAX_ABOVE_PEAK).exp()


class SharesCall(Call):
    """:func:`below_peak`. Its tensors are the queries, the keys, a learnt c, the bias and ``live``.

    The queries are fresh from a manifold's map. The result has their dtype.
    """

    keeps_output = True

    def __init__(self, backend: Backend, graph: Graph, *settings: Any) -> None:
        # The roots are added here, where the compiler would not make a new graph at every step.
        self.backend, self.graph = backend, graph.with_roots(settings[0])
        self.geometry, self.scale, self.fixed_c = settings[1:]
        # Of the product, once it has been chosen
        self.dtype: torch.dtype | None = None if can_be_near(self.geometry) else torch.float64

    def _arguments(self, tensors: Tensors) -> list[tuple[Any, ...]]:
        """Of the formulas for the targets' side, and for the sources'."""
        c = self.fixed_c if tensors[2] is None else tensors[2]
        return [
            (tensors[0], self.geometry, True, "lift", c),
            (tensors[1], self.geometry, True, scaled_dual, c, self.scale),
        ]

    def _sides(self, tensors: Tensors, dtype: torch.dtype | None) -> list[tuple[Tensor, Any]]:
        """Each side's rows, and the call that made them with its inputs, if one did."""

        def side(arguments: tuple[Any, ...], dtype: torch.dtype) -> tuple[Tensor, Any]:
            call, inputs = row_call(self.backend, on_first, dtype, *arguments)
            return call.forward(inputs, False)[0], (call, inputs)

        (targets, sources), query = self._arguments(tensors), tensors[0]
        if dtype is not torch.float64 and query.dtype is torch.float32:
            first = (query, None) if self.geometry.stores_lifts else side(targets, query.dtype)
            if dtype or is_near(self.backend, self.geometry, first[0], targets[4]):
                return [first, side(sources, query.dtype)]
        return [side(targets, torch.float64), side(sources, torch.float64)]

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (tensors[0].new_empty((self.graph.num_edges, tensors[0].size(1))),)

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        self.graph = graph = trusted(self.graph)
        (query, _), (key, _) = self._sides(tensors, self.dtype)
        self.dtype = query.dtype
        score = self.backend.sddmm(graph, query, key)
        return (below_peak(graph, score, *tensors[3:]).to(tensors[0].dtype),)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        *tensors, shares = saved
        if not self.is_first_order(grad):
            return gradients_by_torch(self._definition, tensors, needed, grad)
        backend, graph = self.backend, self.graph
        grads: list[Tensor | None] = []
        sides, of_c = self._sides(tensors, self.dtype), []
        of_score = (grad * shares).to(sides[0][0].dtype)
        for transpose, (_, made_by) in enumerate(sides):
            if not (needed[transpose] or needed[2]):
                grads.append(None)
                continue
            other, count = sides[1 - transpose][0], graph.num_rows(transpose > 0)
            pulled, *stages = backend.spmm_stage(graph, other, of_score, False, transpose > 0, 0)
            if made_by is not None:
                (call, inputs), batch = made_by, tuple(pulled.shape)[:-1]
                wanted = (True, needed[2])[: len(inputs)]
                (pulled, *own), kernel, arguments = call.gradient_kernel(
                    inputs, wanted, pulled, batch
                )
                stages.append(kernel.stage(count, arguments, batch[1]))
                of_c += own
            backend.run(count, *stages)
            grads.append(pulled if needed[transpose] else None)
        c = sum(x.sum_to_size(tensors[2].shape) for x in of_c) if needed[2] else None
        return *grads, c, of_score if needed[3] else None, None

    def _definition(self, tensors: Tensors) -> Tensor:
        sides = (rowwise(on_first, *x, dtype=torch.float64) for x in self._arguments(tensors))
        return below_peak(self.graph, sddmm(self.graph, *sides), *tensors[3:])
