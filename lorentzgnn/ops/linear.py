"""The matrix product of a linear layer, for dense and for sparse input."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends.dispatch import choose
from .call import Call, Tensors, apply
from .prepare import prepare_graph
from .sparse import spmm


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``, on the quickest kernel. ``x`` may be a sparse COO, CSR or CSC matrix."""
    if x.layout != torch.strided:
        graph, values = prepare_graph(x, weight.size(1), x.size(0))
        out = spmm(graph, weight.T, values, exact=False)
        return out if bias is None else out + bias
    backend = choose("linear", x, weight, bias)
    if backend is None:
        return F.linear(x, weight, bias)
    return apply(_Linear(backend), x, weight, bias)


class _Linear(Call):
    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (self.backend.linear(*tensors),)

    def kept(self, tensors: Tensors, needed: Sequence[bool]) -> Tensors:
        return tensors[:2]

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        (x, weight), (wants_x, wants_weight, wants_bias) = saved, needed
        fused = self.is_first_order(grad)
        rows, grad_x, grad_weight = grad.reshape(-1, weight.size(0)), None, None
        if wants_x:
            grad_x = self.backend.linear(grad, weight.T, None) if fused else grad @ weight
        if wants_weight:
            inputs = x.reshape(-1, x.size(-1))
            grad_weight = self.backend.weight_gradient(rows, inputs) if fused else rows.T @ inputs
        return grad_x, grad_weight, rows.sum(0) if wants_bias else None
