"""Run a formula that treats each row alone: one fused kernel on the CPU, torch ops elsewhere."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .jit import kernels_apply
from .jit.dispatch import MAX_WIDTH
from .jit.row_kernels import backward_kernel, forward_kernel

Formula = Callable[..., Any]
_KERNEL_DTYPES = (torch.float32, torch.float64, torch.bfloat16)


def working_dtype(*args: Any) -> torch.dtype:
    """float64 if any tensor with dimensions has it, else float32."""
    for x in args:
        if isinstance(x, Tensor) and x.dtype == torch.float64 and x.dim():
            return torch.float64
    return torch.float32


def rowwise(
    formula: Formula, *args: Any, dtype: torch.dtype | None = None, cancels: bool = False
) -> Tensor:
    """Return ``formula(*args)``, computed in float32 or better.

    A formula sees rows ``[..., width]`` and columns ``[..., 1]``, whose leading dimensions
    broadcast. It may use arithmetic, comparisons, ``** ±0.5``, ``sqrt``, ``exp``, ``log``,
    ``sigmoid``, ``detach``, ``torch.where``, and the verbs of :mod:`lorentzgnn.ops.rows`.

    Args:
        formula: A function that lives as long as the program: kernels are cached by it.
        *args: Tensors, Python floats, and hashable constants (a kernel is made for each value).
        dtype: Of the result. By default that of the widest argument, and at least float32.
        cancels: The formula needs float64 inside. The CPU kernel always has that.
    """
    tensors = [a for a in args if isinstance(a, Tensor)]
    widest = working_dtype(*tensors)
    dtype = dtype or widest
    if not (kernels_apply(*tensors) and all(map(_fits_kernel, tensors))):
        inside = torch.float64 if cancels or dtype == torch.float64 else widest
        return _with_torch(formula, args, inside).to(dtype)
    call = _Call(formula, args, tensors, dtype)
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        return _Rowwise.apply(call, *tensors)
    return call.forward(tensors)


def _fits_kernel(x: Tensor) -> bool:
    return x.dtype in _KERNEL_DTYPES and 0 < _width(x) <= MAX_WIDTH


def _width(x: Tensor) -> int:
    return x.shape[-1] if x.dim() else 1


def _with_torch(formula: Formula, args: Sequence[Any], dtype: torch.dtype) -> Tensor:
    return formula(*(a.to(dtype) if isinstance(a, Tensor) else a for a in args))


def _as_rows(x: Tensor, batch: torch.Size) -> tuple[Tensor, int]:
    """A tensor whose rows lie one stride apart, and that stride; 0 repeats a single row."""
    width = _width(x)
    if x.numel() == width:
        return x.contiguous(), 0
    if x.shape[:-1] == batch and x.is_contiguous():
        return x, width
    x = x.expand(*batch, width).reshape(-1, width)
    if x.stride(0) == 0:
        return x[:1].contiguous(), 0
    x = x if x.stride(1) == 1 else x.contiguous()
    return x, x.stride(0)


class _Call:
    """What the kernels need to know of one call, apart from the tensors themselves."""

    __slots__ = ("args", "batch", "count", "dtype", "formula", "positions", "signature")

    def __init__(
        self, formula: Formula, args: Sequence[Any], tensors: Sequence[Tensor], dtype: torch.dtype
    ) -> None:
        self.formula, self.dtype, self.args = formula, dtype, list(args)
        self.positions, signature = [], list(args)
        for k, a in enumerate(args):
            if isinstance(a, Tensor):
                signature[k], self.args[k] = (a.dtype, _width(a)), None
                self.positions.append(k)
            elif isinstance(a, float):
                signature[k] = float
        self.signature = tuple(signature)
        shapes = {x.shape[:-1] for x in tensors if x.dim() > 1} or {torch.Size()}
        self.batch = shapes.pop() if len(shapes) == 1 else torch.broadcast_shapes(*shapes)
        self.count = math.prod(self.batch)

    def _kernel_arguments(self, tensors: Sequence[Tensor]) -> list[Any]:
        remaining = iter(tensors)
        arguments: list[Any] = []
        for entry, a in zip(self.signature, self.args, strict=True):
            if isinstance(entry, tuple):
                arguments += _as_rows(next(remaining), self.batch)
            elif entry is float:
                arguments.append(a)
        return arguments

    def forward(self, tensors: Sequence[Tensor]) -> Tensor:
        kernel = forward_kernel(self.formula, self.signature, self.dtype)
        out = tensors[0].new_empty((*self.batch, kernel.width), dtype=self.dtype)
        kernel.run(self.count, kernel.cost, *self._kernel_arguments(tensors), out)
        return out

    def backward(self, tensors: Sequence[Tensor], wanted: list[int], seed: Tensor) -> list[Tensor]:
        positions = tuple(self.positions[k] for k in wanted)
        kernel = backward_kernel(self.formula, self.signature, seed.dtype, positions)
        grads = [tensors[k].new_empty((*self.batch, _width(tensors[k]))) for k in wanted]
        arguments = self._kernel_arguments(tensors)
        kernel.run(self.count, kernel.cost, *arguments, *_as_rows(seed, self.batch), *grads)
        return grads  # autograd sums them over broadcast dimensions

    def backward_with_torch(
        self, tensors: Sequence[Tensor], wanted: list[int], seed: Tensor
    ) -> Sequence[Tensor]:
        again, args = torch.is_grad_enabled(), list(self.args)
        with torch.enable_grad():
            tensors = [x.view_as(x) for x in tensors]  # tells apart a tensor passed twice
            for k, x in zip(self.positions, tensors, strict=True):
                args[k] = x
            out = _with_torch(self.formula, args, torch.float64).to(seed.dtype)
        if not out.requires_grad:
            return [torch.zeros_like(tensors[k]) for k in wanted]
        inputs = [tensors[k] for k in wanted]
        return torch.autograd.grad(out, inputs, seed, create_graph=again, materialize_grads=True)


class _Rowwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> Tensor:
        ctx.call = call
        ctx.save_for_backward(*tensors)
        return call.forward(tensors)

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        wanted = [k for k, needed in enumerate(ctx.needs_input_grad[1:]) if needed]
        fused = not torch.is_grad_enabled() and kernels_apply(seed)
        backward = ctx.call.backward if fused else ctx.call.backward_with_torch
        grads = dict(zip(wanted, backward(tensors, wanted, seed), strict=True))
        return None, *(grads.get(k) for k in range(len(tensors)))
