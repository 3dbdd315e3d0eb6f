"""Kernels that apply a row formula, or its gradient, in one pass over memory."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..reference import Groups
from ..trace import RowFormula, Rows, TracedRow
from .compiler import made_once
from .language import F64, Array, Kernel, Value, Variable
from .launch import Compiled, Stage, tasks_for
from .sort import declare_csr, sort_groups
from .tiles import Place, Tiles

PREFERS_DOUBLE = True  # it costs little beside the memory traffic

_SCALAR_MATHS = 16  # what a row's square roots and the like cost, in numbers moved
_APART = 16  # doubles between two tasks' sums, so that they share no cache line


class _Cell(ctypes.c_double):
    """One number that a kernel takes as it would a tensor."""

    dtype, is_cpu = torch.float64, True

    def data_ptr(self) -> int:
        return ctypes.addressof(self)


class RowKernel:
    """A formula's kernels.

    Their arguments are each number, and then each input and each output with its stride. A stride
    of 0 repeats an input's one row, and sums an output over the rows.
    """

    def __init__(
        self, formula: RowFormula, inputs: Sequence[Rows], outputs: Sequence[Rows]
    ) -> None:
        self.numbers, self.inputs, self.outputs = formula.numbers, inputs, outputs
        self.cost = sum(x.row.width for x in (*inputs, *outputs)) + _SCALAR_MATHS
        self._strides = slice(len(self.numbers) + 1, None, 2)
        self._kernel = made_once(self._write)

    def stage(
        self, count: int, arguments: list[Any], heads: int = 1, index: Tensor | None = None
    ) -> Stage:
        """For ``count`` units of ``heads`` rows. Row i reads the last input at ``index[i]``."""
        strided = tuple(map(bool, arguments[self._strides]))
        kernel, sums, size = self._kernel(strided, None if index is None else "reads")
        cost = self.cost * heads
        tasks = tasks_for(count, cost) if sums else 0
        if tasks <= 1:
            stage = kernel.stage(cost, heads, *arguments, None, index)
            stage.tasks = tasks
            return stage
        partial = torch.zeros(tasks * size, dtype=torch.float64, device="cpu")
        stage = kernel.stage(cost, heads, *arguments, partial, index)

        def add_up() -> None:
            for place, offset, width in sums:
                out = arguments[place]
                _sum_tasks(out.dtype)(width, 0, partial, offset, size, tasks, out)

        stage.tasks, stage.finish = tasks, add_up
        return stage

    def total(self, count: int, arguments: list[Any]) -> float:
        """The sum of a float64 column over a few rows, which needs no tensor."""
        cell = _Cell()
        kernel, _, _ = self._kernel((True, False), None)
        stage = kernel.stage(0, 1, *arguments, cell, 0, None, None)
        kernel.run_here(stage.packed, 0, count, 0)
        return cell.value

    def into_groups(self, arguments: list[Any], groups: Groups) -> Stage:
        """A stage over ``groups``, which adds the result for each row to that of its group."""
        kernel, _, _ = self._kernel(tuple(map(bool, arguments[self._strides])), "sums")
        cost = self.cost * (groups.num_edges // (groups.size or 1) + 1)
        return kernel.stage(cost, 1, *arguments, None, groups.index, sort_groups(groups))

    def _write(
        self, strided: tuple[bool, ...], groups: str | None
    ) -> tuple[Compiled, list[tuple[int, int, int]], int]:
        """The kernel; each summed output's argument, offset and width; and all sums' size."""
        kernel = Kernel()
        heads = kernel.integer()
        given: dict[TracedRow, Place | Value] = {row: kernel.real() for row in self.numbers}
        rows = [*self.inputs, *self.outputs]
        places = [
            _strided(kernel.array(x.dtype), kernel.integer(), has_stride)
            for x, has_stride in zip(rows, strided, strict=True)
        ]
        partial, index = kernel.array(torch.float64), kernel.array(torch.int32)
        first = len(self.inputs)
        sums, size = [], 0
        for k in range(first, len(rows)):
            if not strided[k]:
                sums.append((len(self.numbers) + 2 * k, size, rows[k].row.width))
                size += rows[k].row.width
        size += _APART
        own, results = kernel.scratch(size, F64), []
        for argument, offset, width in sums:
            k = (argument - len(self.numbers)) // 2
            results.append((places[k].address(kernel.start), offset, width))
            places[k] = _strided(own + offset, heads, False)._replace(adds=True)
        if sums:
            kernel.zero(own, size)
        start, stop = kernel.start * heads, kernel.stop * heads
        if groups:
            last = -1 if groups == "sums" else first - 1
            places[last] = _through(index, places[last])._replace(adds=groups == "sums")
            if groups == "sums":
                ptr, _, members = declare_csr(kernel)
                places, start, stop = [_through(members, x) for x in places], ptr[start], ptr[stop]
        given |= {x.row: place for x, place in zip(self.inputs, places, strict=False)}
        outputs = [(place, x.row) for x, place in zip(self.outputs, places[first:], strict=True)]
        Tiles(kernel, given, outputs).write(start, stop)
        for result, offset, width in results:
            with kernel.loop(0, width) as j:
                with kernel.when(partial.is_given()):
                    partial[kernel.task * size + offset + j] += own[offset + j]
                with kernel.when(partial.is_given().equals(0)):
                    result[j] = own[offset + j]
        return kernel.compile(), sums, size


def _strided(array: Array, stride: Value, has_stride: bool) -> Place:
    if has_stride:
        return Place(lambda row: array + row * stride, streams=True)
    return Place(lambda _: array, is_shared=True)


def _through(index: Array, place: Place) -> Place:
    return place._replace(address=lambda row: place.address(index[row]), streams=False)


@made_once
def _sum_tasks(dtype: torch.dtype) -> Compiled:
    kernel = Kernel()
    partial = kernel.array(torch.float64)
    offset, size, tasks = (kernel.integer() for _ in range(3))
    out = kernel.array(dtype)
    with kernel.rows() as k:
        total = Variable(kernel.constant(0, F64))
        with kernel.loop(0, tasks) as task:
            total.add(partial[task * size + offset + k])
        out[k] = total.get()
    return kernel.compile()
