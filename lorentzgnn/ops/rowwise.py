"""Run a formula that treats each row alone: one fused kernel on the CPU, torch ops elsewhere."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from .jit import empty, kernels_apply
from .jit.dispatch import MAX_WIDTH, direct_apply
from .jit.row_kernels import RowKernel, Signature, backward_kernel, forward_kernel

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
    if not torch.compiler.is_compiling():
        tensors = [a for a in args if isinstance(a, Tensor)]
        if kernels_apply(*tensors):
            return _fused(formula, args, tensors, dtype, cancels)
    return _unfused(formula, args, dtype, cancels)


def _unfused(
    formula: Formula, args: Sequence[Any], dtype: torch.dtype | None, cancels: bool
) -> Tensor:
    widest = working_dtype(*args)
    inside = torch.float64 if cancels or dtype == torch.float64 else widest
    return _with_torch(formula, args, inside).to(dtype or widest)


def _fused(
    formula: Formula,
    args: Sequence[Any],
    tensors: list[Tensor],
    dtype: torch.dtype | None,
    cancels: bool,
) -> Tensor:
    signature: list[Any] = []
    numbers, batch = [], None
    for a in args:
        if isinstance(a, Tensor):
            shape = a.shape
            signature.append((a.dtype, shape[-1] if shape else 1))
            if len(shape) > 1 and batch != (leading := shape[:-1]):
                batch = leading if batch is None else torch.broadcast_shapes(batch, leading)
        elif isinstance(a, float):
            signature.append(float)
            numbers.append(float(a))
        else:
            signature.append(a)
    plan = _plan(formula, tuple(signature), dtype or working_dtype(*tensors))
    if plan is None:
        return _unfused(formula, args, dtype, cancels)
    call = _Call(plan, numbers, batch or ())
    if torch.is_grad_enabled():
        for x in tensors:
            if x.requires_grad:
                return _record(call, *tensors)
    return call.forward(tensors)


def _with_torch(formula: Formula, args: Sequence[Any], dtype: torch.dtype) -> Tensor:
    return formula(*(a.to(dtype) if isinstance(a, Tensor) else a for a in args))


class _Plan:
    """The kernels of one formula, for one signature."""

    def __init__(self, formula: Formula, signature: Signature, dtype: torch.dtype) -> None:
        self.formula, self.signature, self.dtype = formula, signature, dtype
        self.positions = [k for k, entry in enumerate(signature) if isinstance(entry, tuple)]
        self.widths = [entry[1] for entry in signature if isinstance(entry, tuple)]
        self.forward = forward_kernel(formula, signature, dtype)
        self.backward = cache(self._backward)

    def _backward(self, needed: tuple[bool, ...]) -> RowKernel:
        wanted = tuple(compress(self.positions, needed))
        return backward_kernel(self.formula, self.signature, self.dtype, wanted)


@cache
def _plan(formula: Formula, signature: Signature, dtype: torch.dtype) -> _Plan | None:
    rows = [entry for entry in signature if isinstance(entry, tuple)]
    fits = all(
        kind in _KERNEL_DTYPES and 0 < width <= MAX_WIDTH for kind, width in [*rows, (dtype, 1)]
    )
    return _Plan(formula, signature, dtype) if fits else None


class _Call:
    """What the kernels need to know of one call, apart from the tensors themselves."""

    __slots__ = ("batch", "count", "numbers", "plan")

    def __init__(self, plan: _Plan, numbers: list[float], batch: tuple[int, ...]) -> None:
        self.plan, self.numbers, self.batch, self.count = plan, numbers, batch, math.prod(batch)

    def _as_rows(self, x: Tensor, width: int) -> tuple[Tensor, int]:
        """A tensor whose rows lie one stride apart, and that stride; 0 repeats a single row."""
        size = x.numel()
        if size == width:
            return x.contiguous(), 0
        if size == self.count * width and x.is_contiguous():
            return x, width
        x = x.expand(*self.batch, width).reshape(-1, width)
        if x.stride(0) == 0:
            return x[:1].contiguous(), 0
        x = x if x.stride(1) == 1 else x.contiguous()
        return x, x.stride(0)

    def _inputs(self, tensors: Sequence[Tensor]) -> list[Any]:
        arguments: list[Any] = self.numbers.copy()
        for rows in map(self._as_rows, tensors, self.plan.widths):
            arguments += rows
        return arguments

    def forward(self, tensors: Sequence[Tensor]) -> Tensor:
        run, width, cost = self.plan.forward
        out = empty((*self.batch, width), self.plan.dtype)
        run(self.count, cost, *self._inputs(tensors), out)
        return out

    def backward(
        self, tensors: Sequence[Tensor], needed: tuple[bool, ...], seed: Tensor
    ) -> list[Tensor]:
        plan = self.plan
        run, _, cost = plan.backward(needed)
        grads = [  # autograd sums them over broadcast dimensions
            empty((*self.batch, width), x.dtype)
            for x, width, wanted in zip(tensors, plan.widths, needed, strict=True)
            if wanted
        ]
        run(
            self.count,
            cost,
            *self._inputs(tensors),
            *self._as_rows(seed, plan.forward.width),
            *grads,
        )
        return grads

    def backward_with_torch(
        self, tensors: Sequence[Tensor], needed: tuple[bool, ...], seed: Tensor
    ) -> Sequence[Tensor]:
        again = torch.is_grad_enabled()
        with torch.enable_grad():
            tensors = [x.view_as(x) for x in tensors]  # tells apart a tensor passed twice
            rows, numbers = iter(tensors), iter(self.numbers)
            args = [
                next(rows)
                if isinstance(entry, tuple)
                else next(numbers)
                if entry is float
                else entry
                for entry in self.plan.signature
            ]
            out = _with_torch(self.plan.formula, args, torch.float64).to(seed.dtype)
        inputs = list(compress(tensors, needed))
        if not out.requires_grad:
            return [torch.zeros_like(x) for x in inputs]
        return torch.autograd.grad(out, inputs, seed, create_graph=again, materialize_grads=True)


class _Rowwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> Tensor:
        ctx.call = call
        ctx.save_for_backward(*tensors)
        return call.forward(tensors)

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        fused = not torch.is_grad_enabled() and kernels_apply(seed)
        backward = ctx.call.backward if fused else ctx.call.backward_with_torch
        grads = iter(backward(ctx.saved_tensors, needed, seed))
        return None, *[next(grads) if wanted else None for wanted in needed]


_record = direct_apply(_Rowwise)
