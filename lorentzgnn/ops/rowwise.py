"""Run a formula that treats each row alone: one kernel for its value, and one for its gradient."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..backends._compat import constant_under_compile
from ..backends.dispatch import Backend, choose, load
from ..backends.trace import RowFormula, Signature
from ..backends.trace.formula import is_tensor
from .call import Call, Tensors, apply, gradients_by_torch, spread_over
from .compiled import run

Formula = Callable[..., Any]
_REALS = float, np.floating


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
    broadcast. It may use arithmetic, the powers 2 and ±0.5, the methods ``sqrt``, ``exp``,
    ``expm1``, ``log``, ``sinh``, ``asinh``, ``sigmoid`` and ``detach``, ``torch.where`` on a
    comparison, and the verbs of :mod:`lorentzgnn.ops.rows`. A kernel then gives what torch gives,
    at NaN, infinity and zero too. Anything else is refused when the formula is traced.

    Args:
        formula: A function that lives as long as the program: kernels are cached by it. It is
            traced once, so whatever may change must be among its arguments.
        *args: Tensors, Python floats, and hashable constants (a kernel is made for each value).
        dtype: Of the result. By default that of the widest argument, and at least float32.
        cancels: The formula needs float64 inside. LLVM's kernels always have that.
    """
    tensors, numbers = [], []
    signature: list[Any] = []
    for a in args:
        if isinstance(a, Tensor):
            tensors.append(a)
            shape = a.shape
            # A kernel is made for one width: index() makes torch.compile specialise on it.
            signature.append((a.dtype, operator.index(shape[-1]) if shape else 1))
        elif isinstance(a, _REALS):
            numbers.append(float(a))
            signature.append(float)
        else:
            signature.append(a)
    if not tensors:
        raise ValueError("A row formula needs at least one tensor among its arguments")
    backend = choose("rows", *tensors)
    dtype = dtype or working_dtype(*tensors)
    if backend is not None and backend.ALWAYS_DOUBLE:
        double = True
    else:
        double = cancels or torch.float64 in (dtype, working_dtype(*tensors))
    if backend is not None:
        key = formula, tuple(signature), dtype, double
        if not torch.compiler.is_compiling():
            if plan := _plan(backend, *key):
                return apply(_RowCall(plan, numbers), *tensors)
        elif width := _result_width(backend.NAME, *key):
            return run(_from_settings, backend, None, (key, width, *numbers), *tensors)
    return _with_torch(formula, args, torch.float64 if double else torch.float32).to(dtype)


def _with_torch(formula: Formula, args: Sequence[Any], dtype: torch.dtype) -> Tensor:
    out = formula(*(a.to(dtype) if isinstance(a, Tensor) else a for a in args))
    # As in a kernel, an argument that the formula ignores still broadcasts the result.
    shape = *_batch_shape([a for a in args if isinstance(a, Tensor)]), *(out.shape[-1:] or (1,))
    return out if out.shape == shape else out.expand(shape).contiguous()


class _Plan:
    """The kernels of one formula, for one signature."""

    def __init__(
        self, backend: Backend, formula: Formula, signature: Signature, traced: RowFormula
    ) -> None:
        self.backend, self.formula, self.signature = backend, formula, signature
        self.widths = [x.row.width for x in traced.inputs]
        self.dtype, self.width = traced.result.dtype, traced.result.row.width
        self.forward = backend.row_kernel(traced, *traced.forward())
        self.backward = cache(lambda needed: backend.row_kernel(traced, *traced.backward(needed)))


@cache
def _plan(
    backend: Backend, formula: Formula, signature: Signature, dtype: torch.dtype, double: bool
) -> _Plan | None:
    rows = [(dtype, 1), *(entry for entry in signature if is_tensor(entry))]
    if not all(kind in backend.ROW_DTYPES and 0 < n <= backend.MAX_WIDTH for kind, n in rows):
        return None
    return _Plan(backend, formula, signature, RowFormula(formula, signature, dtype, double))


@constant_under_compile
def _result_width(backend: str, *key: Any) -> int | None:
    plan = _plan(load(backend), *key)
    return None if plan is None else plan.width


def _from_settings(backend: Backend, _: None, key: Any, width: int, *numbers: float) -> Call:
    plan = _plan(backend, *key)
    assert plan is not None and plan.width == width
    return _RowCall(plan, list(numbers))


def _batch_shape(tensors: Tensors) -> tuple[int, ...]:
    batch = None
    for x in tensors:
        if x.dim() > 1:
            own = tuple(x.shape)[:-1]  # slicing a torch.Size is slower
            batch = own if batch is None or batch == own else torch.broadcast_shapes(batch, own)
    return batch or ()


def _as_rows(x: Tensor, width: int, batch: tuple[int, ...], count: int) -> tuple[Tensor, int]:
    """A tensor whose rows lie one stride apart, and that stride; 0 repeats a single row."""
    size = x.numel()
    if size == count * width:
        if x.is_contiguous():
            return x, width
        if x.dim() == 2 and x.stride(1) == 1:
            return x, x.stride(0)
    if size == width:
        return x.contiguous(), 0
    x = x.expand(*batch, width).reshape(-1, width)
    if x.stride(0) == 0:
        return x[:1].contiguous(), 0
    x = x if x.stride(1) == 1 else x.contiguous()
    return x, x.stride(0)


class _RowCall(Call):
    def __init__(self, plan: _Plan, numbers: list[float]) -> None:
        self.backend, self.plan, self.numbers = plan.backend, plan, numbers

    def _inputs(self, tensors: Tensors, batch: tuple[int, ...], count: int) -> list[Any]:
        arguments: list[Any] = self.numbers.copy()
        for x, width in zip(tensors, self.plan.widths, strict=True):
            arguments += _as_rows(x, width, batch, count)
        return arguments

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        shape = *_batch_shape(tensors), self.plan.width
        return (self.backend.empty(shape, tensors[0], self.plan.dtype),)

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        plan, batch = self.plan, _batch_shape(tensors)
        count = math.prod(batch)
        out = self.backend.empty((*batch, plan.width), tensors[0], plan.dtype)
        plan.forward(count, [*self._inputs(tensors, batch, count), out])
        return (out,)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        if not self.is_first_order(grad):
            return gradients_by_torch(self._definition, saved, needed, grad)
        plan, batch = self.plan, tuple(grad.shape)[:-1]
        count = math.prod(batch)
        grads = [  # autograd sums them over broadcast dimensions
            self.backend.empty((*batch, width), x)
            for x, width, wanted in zip(saved, plan.widths, needed, strict=True)
            if wanted
        ]
        seed = _as_rows(grad, plan.width, batch, count)
        plan.backward(needed)(count, [*self._inputs(saved, batch, count), *seed, *grads])
        return spread_over(needed, grads)

    def _definition(self, tensors: Tensors) -> Tensor:
        rows, numbers = iter(tensors), iter(self.numbers)
        args = [
            next(rows) if is_tensor(entry) else next(numbers) if entry is float else entry
            for entry in self.plan.signature
        ]
        return _with_torch(self.plan.formula, args, torch.float64)
