"""A dense adjacency times rows, rounded once however many terms there are."""

from typing import Any

import torch
from torch import Tensor

from .jit import empty, kernels_apply, matmul_kernels
from .jit.dispatch import MAX_WIDTH, direct_apply


def exact_matmul(adj: Tensor, x: Tensor) -> Tensor:
    """``adj @ x`` for a square ``adj``, summed in float64 and given in the dtype of ``x``."""
    fits = x.dtype == torch.float32 and x.numel() and x.size(-1) <= MAX_WIDTH
    if not (fits and adj.shape == (*x.shape[:-1], x.size(-2)) and kernels_apply(adj, x)):
        return (adj.double() @ x.double()).to(x.dtype)
    return _record(adj.float(), x)


def _product(adj: Tensor, x: Tensor, backward: bool) -> Tensor:
    (count, width), out = x.shape[-2:], empty(x.shape, x.dtype)
    blocks = -(-count // matmul_kernels.SQUARE_ROWS)
    units = x.numel() // (count * width) * blocks
    kernel = matmul_kernels.square(width, backward)
    kernel(units, count * width, adj.contiguous(), x.contiguous(), out, count, blocks)
    return out


class _ExactMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, adj: Tensor, x: Tensor) -> Tensor:
        ctx.save_for_backward(adj, x)
        return _product(adj, x, backward=False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (adj, x), (wants_adj, wants_x), grad_x = ctx.saved_tensors, ctx.needs_input_grad, None
        if wants_x:
            fused = not torch.is_grad_enabled() and kernels_apply(grad)
            grad_x = _product(adj, grad, backward=True) if fused else adj.mT @ grad
        return grad @ x.mT if wants_adj else None, grad_x


_record = direct_apply(_ExactMatmul)
