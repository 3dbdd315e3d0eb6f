"""The matrix product of a linear layer, for dense and for sparse input."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .jit import empty, kernels_apply, matmul_kernels
from .jit.dense_kernels import FLOATS
from .jit.dispatch import MAX_WIDTH, direct_apply
from .jit.matmul_kernels import UNIT_ROWS, padded_width
from .prepare import prepare_graph
from .sparse import spmm

# torch sends float32 products to MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses
# it, but compiles and keeps a kernel for every new number of rows, which graph batches always have.
_HAS_WIDE_REGISTERS = torch.backends.cpu.get_cpu_capability() == "AVX512"
_KERNEL_FROM = 1 << 21  # multiplications; below this, setting up costs more than it saves
_MAX_WEIGHTS = 1 << 20  # beyond this they leave the cache, and need a BLAS's blocking


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``, on the quickest kernel. ``x`` may be a sparse COO, CSR or CSC matrix."""
    if x.layout != torch.strided:
        graph, values = prepare_graph(x, weight.size(1), x.size(0))
        out = spmm(graph, weight.T, values, exact=False)
        return out if bias is None else out + bias
    if _fits_kernel(x, weight, bias):
        return _record(x, weight, bias)
    return F.linear(x, weight, bias)


def _fits_kernel(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    return (
        _HAS_WIDE_REGISTERS
        and not torch.compiler.is_compiling()
        and x.numel() * weight.size(0) >= _KERNEL_FROM
        and x.dtype == weight.dtype == torch.float32
        and x.shape[-1:] == weight.shape[1:]
        and x.numel() >= 4 * UNIT_ROWS * x.size(-1)
        and weight.numel() <= _MAX_WEIGHTS
        and max(weight.shape) <= MAX_WIDTH
        and not torch.is_autocast_enabled("cpu")
        and kernels_apply(x, weight, bias)
    )


def _affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    (width, depth), out = weight.shape, empty((*x.shape[:-1], weight.size(0)), x.dtype)
    packed, rows = weight.new_zeros(depth + 1, padded_width(width)), x.numel() // depth
    layout = width, depth, *weight.stride(), packed.size(1)
    matmul_kernels.copy_transposed()(-(-depth // FLOATS), width * FLOATS, weight, packed, *layout)
    if bias is not None:
        packed[depth, :width] = bias
    kernel = matmul_kernels.affine(depth, width)
    kernel(-(-rows // UNIT_ROWS), 4 * weight.numel(), x.contiguous(), packed, out, rows)
    return out


def _weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    (rows, height), width = grad.shape, x.size(1)
    parts = torch.get_num_threads()
    span, sums = -(-rows // parts), x.new_zeros(parts, height, padded_width(width))
    kernel = matmul_kernels.outer_sums(height, width)
    kernel(parts, span * height * width // 32, grad.contiguous(), x.contiguous(), sums, rows, span)
    return sums[..., :width].sum(0)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _affine(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        fused = not torch.is_grad_enabled() and kernels_apply(grad)
        rows, grad_x, grad_weight = grad.reshape(-1, weight.size(0)), None, None
        if wants_x:
            grad_x = _affine(grad, weight.T, None) if fused else grad @ weight
        if wants_weight:
            inputs = x.reshape(-1, x.size(-1))
            grad_weight = _weight_gradient(rows, inputs) if fused else rows.T @ inputs
        return grad_x, grad_weight, rows.sum(0) if wants_bias else None


_record = direct_apply(_Linear)
