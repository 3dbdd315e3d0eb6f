"""A row formula's kernels, and how tensors of any layout are passed to them."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..backends._compat import constant_under_compile
from ..backends.dispatch import Backend, load
from ..backends.trace import RowFormula, Signature
from ..backends.trace.formula import is_tensor
from .call import Call, Tensors, gradients_by_torch

Formula = Callable[..., Any]
# The formula, its signature, the result's dtype, and whether it is computed in float64.
Key = tuple[Formula, Signature, torch.dtype, bool]
_REALS = float, np.floating


def split_arguments(args: Sequence[Any]) -> tuple[Signature, list[float], list[Tensor]]:
    """What kernels are made for, the numbers, and the tensors."""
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
    return tuple(signature), numbers, tensors


class Plan:
    """The kernels of one formula, for one signature."""

    def __init__(self, backend: Backend, key: Key) -> None:
        traced = RowFormula(*key)
        self.backend, (self.formula, self.signature, self.dtype, _) = backend, key
        self.widths, self.width = [x.row.width for x in traced.inputs], traced.result.row.width
        self.forward = backend.RowKernel(traced, *traced.forward())
        self.backward = cache(lambda needed: backend.RowKernel(traced, *traced.backward(needed)))


@cache
def plan_for(backend: Backend, key: Key) -> Plan | None:
    """``None`` for rows that the back end has no kernels for."""
    rows = [(key[2], 1), *(entry for entry in key[1] if is_tensor(entry))]
    if not all(kind in backend.ROW_DTYPES and 0 < n <= backend.MAX_WIDTH for kind, n in rows):
        return None
    return Plan(backend, key)


@constant_under_compile
def has_plan(backend: str, *key: Any) -> bool:
    return plan_for(load(backend), key) is not None


def batch_shape(tensors: Tensors) -> tuple[int, ...]:
    batch = None
    for x in tensors:
        if len(shape := tuple(x.shape)) > 1:  # slicing a torch.Size is slower
            own = shape[:-1]
            batch = own if batch is None or batch == own else torch.broadcast_shapes(batch, own)
    return batch or ()


def with_torch(formula: Formula, args: Sequence[Any], dtype: torch.dtype) -> Tensor:
    out = formula(*(a.to(dtype) if isinstance(a, Tensor) else a for a in args))
    # As in a kernel, an argument that the formula ignores still broadcasts the result.
    shape = *batch_shape([a for a in args if isinstance(a, Tensor)]), *(out.shape[-1:] or (1,))
    return out if out.shape == shape else out.expand(shape).contiguous()


def as_rows(x: Tensor, width: int, batch: tuple[int, ...], count: int) -> tuple[Tensor, int]:
    """A tensor whose rows lie one stride apart, and that stride; 0 repeats a single row."""
    size = x.numel()
    if size == count * width:
        if x.is_contiguous():
            return x, width
        if x.dim() == 2 and x.stride(1) == 1:
            return (x, x.stride(0)) if x.stride(0) else (x[:1], 0)
    if size == width:
        return x.contiguous(), 0
    x = x.expand(*batch, width).reshape(-1, width)
    if x.stride(0) == 0:
        return x[:1].contiguous(), 0
    x = x if x.stride(1) == 1 else x.contiguous()
    return x, x.stride(0)


class RowCall(Call):
    def __init__(self, backend: Backend, graph: Any, key: Key, *numbers: float) -> None:
        plan = plan_for(backend, key)
        assert plan is not None
        self.backend, self.graph, self.plan, self.numbers = backend, graph, plan, numbers

    def inputs(self, tensors: Tensors, batch: tuple[int, ...], count: int) -> list[Any]:
        """The first of a kernel's arguments."""
        arguments: list[Any] = [*self.numbers]
        for x, width in zip(tensors, self.plan.widths, strict=True):
            is_plain = x.numel() == count * width and x.is_contiguous()
            arguments += (x, width) if is_plain else as_rows(x, width, batch, count)
        return arguments

    def add_gradients(
        self, arguments: list[Any], tensors: Tensors, needed: Sequence[bool], batch: tuple[int, ...]
    ) -> list[Tensor | None]:
        """Room for the ``needed`` gradients, which is also added to a kernel's ``arguments``."""
        grads: list[Tensor | None] = []
        for x, width, wanted in zip(tensors, self.plan.widths, needed, strict=True):
            if not wanted:
                grads.append(None)
            elif x.numel() == width and math.prod(batch) != 1:  # the kernel sums over the rows
                grads.append(x.new_empty(x.shape))
                arguments += grads[-1], 0
            else:  # autograd sums over any other broadcast dimension
                grads.append(self.backend.empty((*batch, width), x))
                arguments += grads[-1], width
        return grads

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (
            tensors[0].new_empty((*batch_shape(tensors), self.plan.width), dtype=self.plan.dtype),
        )

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        plan, backend, batch = self.plan, self.backend, batch_shape(tensors)
        count, out = math.prod(batch), backend.empty((*batch, plan.width), tensors[0], plan.dtype)
        arguments = [*self.inputs(tensors, batch, count), out, plan.width]
        backend.run(count, plan.forward.stage(count, arguments))
        return (out,)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        if not self.is_first_order(grad):
            return gradients_by_torch(self.definition, saved, needed, grad)
        batch = tuple(grad.shape)[:-1]
        grads, kernel, arguments = self.gradient_kernel(saved, needed, grad, batch)
        count = math.prod(batch)
        self.backend.run(count, kernel.stage(count, arguments))
        return grads

    def gradient_kernel(
        self, tensors: Tensors, needed: Sequence[bool], grad: Tensor, batch: tuple[int, ...]
    ) -> tuple[list[Any], Any, list[Any]]:
        """Room for the ``needed`` gradients, the kernel that fills it, and its arguments."""
        count = math.prod(batch)
        arguments = self.inputs(tensors, batch, count)
        arguments += as_rows(grad, self.plan.width, batch, count)
        grads = self.add_gradients(arguments, tensors, needed, batch)
        return grads, self.plan.backward(tuple(needed)), arguments

    def definition(self, tensors: Tensors) -> Tensor:
        return with_torch(self.plan.formula, self.arguments(tensors), torch.float64)

    def arguments(self, tensors: Tensors) -> list[Any]:
        """The formula's, with these tensors."""
        rows, numbers = iter(tensors), iter(self.numbers)
        return [
            next(rows) if is_tensor(entry) else next(numbers) if entry is float else entry
            for entry in self.plan.signature
        ]

    def room_for_result(self, first: Tensor, may_replace: bool) -> Tensor:
        """For a result with the rows of ``first``, which it replaces if it may and if it fits."""
        plan = self.plan
        if may_replace and plan.width == plan.widths[0] and plan.dtype == first.dtype:
            return first
        return self.backend.empty((*first.shape[:-1], plan.width), first, plan.dtype)


def row_call(
    backend: Backend, formula: Formula, dtype: torch.dtype, *args: Any
) -> tuple[RowCall, list[Tensor]]:
    """A call in float64 for another call's own use, and its tensors."""
    signature, numbers, tensors = split_arguments(args)
    return RowCall(backend, None, (formula, signature, dtype, True), *numbers), tensors


def runs_on(backend: Backend | None, key: Key) -> bool:
    """Whether there is a back end, and it has kernels for this formula."""
    if backend is None:
        return False
    if torch.compiler.is_compiling():
        return has_plan(backend.NAME, *key)
    return plan_for(backend, key) is not None
