"""A dense adjacency times rows, rounded once however many terms there are."""

from typing import Any

import torch
from torch import Tensor

from .jit import kernels_apply, matmul_kernels
from .jit.dispatch import MAX_WIDTH


def exact_matmul(adj: Tensor, x: Tensor) -> Tensor:
    """``adj @ x`` for a square ``adj``, summed in float64 and given in the dtype of ``x``."""
    fits = x.dtype == torch.float32 and x.numel() and x.size(-1) <= MAX_WIDTH
    if not (fits and adj.shape == (*x.shape[:-1], x.size(-2)) and kernels_apply(adj, x)):
        return (adj.double() @ x.double()).to(x.dtype)
    return _ExactMatmul.apply(adj.float(), x)


class _ExactMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, adj: Tensor, x: Tensor) -> Tensor:
        ctx.save_for_backward(adj, x)
        (count, width), out = x.shape[-2:], x.new_empty(x.shape)
        blocks = -(-count // matmul_kernels.EXACT_ROWS)
        units = x.numel() // (count * width) * blocks
        arguments = adj.contiguous(), x.contiguous(), out, count, blocks
        matmul_kernels.exact(width)(units, count * width, *arguments)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (adj, x), (wants_adj, wants_x) = ctx.saved_tensors, ctx.needs_input_grad
        return grad @ x.mT if wants_adj else None, adj.mT @ grad if wants_x else None
