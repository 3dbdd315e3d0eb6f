"""A dense adjacency times rows, rounded once however many terms there are."""

from collections.abc import Sequence

from torch import Tensor

from ..backends.dispatch import choose
from .call import Call, Tensors, apply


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
