"""Kernels that apply a row formula, or its gradient, in one pass over memory."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from ..trace import RowFormula, Rows, TracedRow, in_order
from .language import Kernel
from .walk import PROGRAM, ROW

PREFERS_DOUBLE = False  # most cards take 32 to 64 times as long over float64


class RowKernel:
    """A formula's kernels.

    Their arguments are each number, and then each input and each output with its stride. A stride
    of 0 repeats an input's one row, and sums an output over the rows.
    """

    def __init__(
        self, formula: RowFormula, inputs: Sequence[Rows], outputs: Sequence[Rows]
    ) -> None:
        self.numbers, self.inputs, self.outputs = formula.numbers, inputs, outputs
        self._kernel = cache(self._write)

    def stage(self, count: int, arguments: list[Any]) -> Callable[[], None]:
        return partial(self._launch, count, arguments)

    def _launch(self, count: int, arguments: list[Any]) -> None:
        first = len(self.numbers)
        strided = tuple(map(bool, arguments[first + 1 :: 2]))
        kernel, tensors = self._kernel(strided), [x.contiguous() for x in arguments[first::2]]
        sums = [(k, tensors[k]) for k in range(len(self.inputs), len(tensors)) if not strided[k]]
        for k, out in sums:
            tensors[k] = out.new_empty((kernel.programs(count), out.numel()), dtype=torch.float64)
        kernel(count, None, *arguments[:first], *tensors)
        for k, out in sums:
            out.view(-1).copy_(tensors[k].sum(0))

    def _write(self, strided: tuple[bool, ...]) -> Kernel:
        kernel = Kernel("rows")
        copies = {row: kernel.number(row.is_double) for row in self.numbers}
        for (dtype, row), has_stride in zip(self.inputs, strided, strict=False):
            array = kernel.array(dtype, row.width, None if has_stride else 0)
            copies[row] = TracedRow("input", (), row.width, row.is_double, (array, ROW))
        # The record is shared by this formula's kernels, so each binds a copy to its arguments.
        for step in in_order((x.row for x in self.outputs), copies):
            args = [copies[x] for x in step.args]
            copies[step] = TracedRow(step.op, args, step.width, step.is_double, step.value)
        for (dtype, row), has_stride in zip(self.outputs, strided[len(self.inputs) :], strict=True):
            kernel.store(copies[row], *((dtype, ROW) if has_stride else (torch.float64, PROGRAM)))
        return kernel


def run(count: int, *stages: Callable[[], None]) -> None:
    for stage in stages:
        stage()
