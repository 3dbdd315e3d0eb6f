"""Sums of a row formula over rows, with no rows × width temporary."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..backends.dispatch import choose
from ..backends.reference import Groups
from .call import Tensors, gradients_by_torch
from .checks import OutOfRange, all_below, require
from .compiled import run
from .rowcall import Formula, RowCall, batch_shape, plan_for, runs_on, split_arguments
from .rowwise import rowwise


def row_total(formula: Formula, *args: Any) -> Tensor:
    """The sum of ``rowwise(formula, *args)`` over all rows: one row, in float64."""
    signature, numbers, tensors = split_arguments(args)
    backend, key = choose("rows", *tensors), (formula, signature, torch.float64, True)
    if backend is not None and runs_on(backend, key):
        return run(_Total, backend, None, (key, *numbers), *tensors)
    return _total(rowwise(formula, *args, dtype=torch.float64))


def group_totals(groups: Groups, formula: Formula, *args: Any) -> Tensor:
    """Like :func:`row_total`, for each of the checked ``groups``.

    The last argument has the rows, along its first dimension. Any other tensor is one for all.
    """
    signature, numbers, tensors = split_arguments(args)
    backend = choose("group_sums", args[-1], *tensors[:-1])
    key = formula, signature, torch.float64, True
    if backend is not None and runs_on(backend, key) and groups.index.device == args[-1].device:
        return run(_GroupTotals, backend, groups, (key, *numbers), *tensors)
    return _by_group(groups, rowwise(formula, *args, dtype=torch.float64))


def sampled_total(formula: Formula, number: float, x: Tensor, rows: int) -> float | None:
    """The sum of a column ``formula(number, x)`` over up to so many evenly spaced rows of ``x``.

    ``None`` unless the back end can tell at once.
    """
    if torch.compiler.is_compiling() or (backend := choose("sample", x)) is None:
        return None
    width = x.size(-1)
    plan = plan_for(backend, (formula, (float, (x.dtype, width)), torch.float64, True))
    if plan is None or not (count := x.numel() // width) or not x.is_contiguous():
        return None
    step = -(-count // rows)
    return plan.forward.total(-(-count // step), [number, x, step * width])


def require_groups(index: Tensor, size: int) -> None:
    require(all_below(index, size), f"A group is out of range: there are {size}", OutOfRange)


def _total(rows: Tensor) -> Tensor:
    return rows.reshape(-1, rows.size(-1)).sum(0)


def _by_group(groups: Groups, rows: Tensor) -> Tensor:
    places = groups.index.long().view(-1, *[1] * (rows.dim() - 1)).expand_as(rows)
    return rows.new_zeros(groups.size, *rows.shape[1:]).scatter_add_(0, places, rows)


class _Total(RowCall):
    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (tensors[0].new_empty(self.plan.width, dtype=torch.float64),)

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        (out,), batch = self.allocate(tensors, recording), batch_shape(tensors)
        count = math.prod(batch)
        arguments = [*self.inputs(tensors, batch, count), out, 0]
        self.backend.run(count, self.plan.forward.stage(count, arguments))
        return (out,)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        return super().backward(saved, needed, grad.expand(*batch_shape(saved), -1))


class _GroupTotals(RowCall):
    def _groups(self) -> Groups:
        """The compiler may put its own check after this call, and choose the index's strides."""
        groups = self.graph
        if not self.is_compiled:
            return groups
        require_groups(groups.index, groups.size)
        return Groups(groups.index.contiguous(), groups.size)

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (tensors[0].new_empty((self.graph.size, self.plan.width), dtype=torch.float64),)

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        backend, groups, plan = self.backend, self._groups(), self.plan
        out = backend.empty((groups.size, plan.width), tensors[0], torch.float64).zero_()
        count = groups.num_edges
        arguments = [*self.inputs(tensors, (count,), count), out, plan.width]
        backend.run(groups.size, plan.forward.into_groups(arguments, groups))
        return (out,)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        if not self.is_first_order(grad):
            return gradients_by_torch(self._definition, saved, needed, grad)
        count = self.graph.num_edges
        arguments = [*self.inputs(saved, (count,), count), grad.contiguous(), self.plan.width]
        grads = self.add_gradients(arguments, saved, needed, (count,))
        kernel = self.plan.backward(tuple(needed))
        self.backend.run(count, kernel.stage(count, arguments, index=self._groups().index))
        return grads

    def _definition(self, tensors: Tensors) -> Tensor:
        return _by_group(self.graph, self.definition(tensors))
