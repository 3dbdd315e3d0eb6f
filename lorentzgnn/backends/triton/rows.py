"""Kernels that apply a row formula, or its gradient, in one pass over memory."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from ..trace import RowFormula, Rows, TracedRow, in_order
from .language import Kernel
from .walk import ROW

ALWAYS_DOUBLE = False  # most cards take 32 to 64 times as long over float64


def row_kernel(
    formula: RowFormula, inputs: Sequence[Rows], outputs: Sequence[Rows]
) -> Callable[[int, list[Any]], None]:
    """It takes the count of rows, and a list: each number, input with its stride, and output."""
    first, last = len(formula.numbers), len(formula.numbers) + 2 * len(inputs)

    @cache
    def kernel_for(repeated: tuple[bool, ...]) -> Kernel:
        kernel = Kernel("rows")
        copies = {row: kernel.number(row.is_double) for row in formula.numbers}
        for (dtype, row), one_row in zip(inputs, repeated, strict=True):
            array = kernel.array(dtype, row.width, 0 if one_row else None)
            copies[row] = TracedRow("input", (), row.width, row.is_double, (array, ROW))
        # The record is shared by this formula's kernels, so each binds a copy to its arguments.
        for step in in_order((x.row for x in outputs), copies):
            args = [copies[x] for x in step.args]
            copies[step] = TracedRow(step.op, args, step.width, step.is_double, step.value)
        for dtype, row in outputs:
            kernel.store(copies[row], dtype)
        return kernel

    def run(count: int, arguments: list[Any]) -> None:
        tensors, strides = arguments[first:last:2], arguments[first + 1 : last : 2]
        kernel = kernel_for(tuple(stride == 0 for stride in strides))
        tensors = [x.contiguous() for x in tensors]
        kernel(count, None, *arguments[:first], *tensors, *arguments[last:])

    return run
