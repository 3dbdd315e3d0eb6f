"""A dense adjacency: as its few edges, or times rows, rounded once however many there are."""

from collections.abc import Sequence

from torch import Tensor

from ..backends.dispatch import choose
from .call import Call, Tensors, apply
from .graph import Graph
from .prepare import MAX_SIZE

_ENTRIES_FROM, _DENSEST = 1 << 12, 0.25  # beyond these, edges take longer than the whole matrix


def few_edges(adj: Tensor, x: Tensor, real: Tensor | None) -> tuple[Graph, Tensor] | None:
    """The graph of all of ``x``'s rows, and its weights, if most of a fixed ``adj`` is zero.

    ``real`` is a float32 column, 0 for a row that sends nothing.
    """
    backend = None if adj.requires_grad else choose("nonzero_edges", x, adj, real)
    if backend is None or not _ENTRIES_FROM <= adj.numel() <= MAX_SIZE // 2:
        return None
    real = real if real is None else real.expand(*x.shape[:-1], 1).contiguous()
    found = backend.nonzero_edges(adj, real, int(_DENSEST * adj.numel()))
    nodes = x.shape[:-1].numel()
    return found and (Graph(found[0], nodes, nodes, checked=True), found[1])


def exact_matmul(adj: Tensor, x: Tensor) -> Tensor:
    """``adj @ x`` for a square ``adj``, summed in float64 and given in the dtype of ``x``."""
    backend = choose("square_matmul", x, adj)
    if backend is None:
        return (adj.double() @ x.double()).to(x.dtype)
    return apply(_ExactMatmul(backend), adj.float(), x)


class _ExactMatmul(Call):
    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (self.backend.square_matmul(*tensors, backward=False),)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        (adj, x), (wants_adj, wants_x), grad_x = saved, needed, None
        if wants_x and self.is_first_order(grad):
            grad_x = self.backend.square_matmul(adj, grad, backward=True)
        elif wants_x:
            grad_x = adj.mT @ grad
        return grad @ x.mT if wants_adj else None, grad_x
