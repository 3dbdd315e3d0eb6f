"""The matrix product of a linear layer, for dense and for sparse input."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .jit import kernels_apply
from .prepare import prepare_graph
from .sparse import spmm

_ONEDNN_FROM = 1 << 22  # multiplications; below this, its set-up costs more than it saves


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``, on the quickest kernel. ``x`` may be a sparse COO, CSR or CSC matrix."""
    if x.layout != torch.strided:
        graph, values = prepare_graph(x, weight.size(1), x.size(0))
        out = spmm(graph, weight.T, values, exact=False)
        return out if bias is None else out + bias
    if not _suits_onednn(x, weight, bias):
        return F.linear(x, weight, bias)
    return _OneDnnLinear.apply(x.reshape(-1, x.size(-1)), weight, bias).view(*x.shape[:-1], -1)


def _suits_onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    # torch sends float32 products to MKL, which leaves AVX-512 unused on AMD's processors.
    return (
        kernels_apply(x, weight, bias)
        and x.numel() * weight.size(0) >= _ONEDNN_FROM
        and x.dtype == weight.dtype == torch.float32
        and x.size(-1) == weight.size(1)
        and not torch.is_autocast_enabled("cpu")
        and bool(torch.backends.mkldnn.enabled)
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
    )


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight.contiguous(), bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        return (
            linear(grad, weight.T) if wants_x else None,
            grad.T @ x if wants_weight else None,
            grad.sum(0) if wants_bias else None,
        )
