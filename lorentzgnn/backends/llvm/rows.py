"""Kernels that apply a row formula, or its gradient, in one pass over memory."""

from collections.abc import Callable, Sequence
from typing import Any

from ..trace import RowFormula, Rows, in_order
from .language import Array, Kernel, Value
from .registers import Block, evaluate

ALWAYS_DOUBLE = True  # it costs little beside the memory traffic

_PREFETCH_AHEAD = 512  # numbers
_SCALAR_MATHS = 16  # what a row's square roots and the like cost, in numbers moved


def _block_size(widest: int) -> int:
    """Rows at a time: enough to vectorise their scalars, few enough to stay in registers."""
    return 8 if widest <= 33 else 4 if widest <= 65 else 2 if widest <= 129 else 1


def row_kernel(
    formula: RowFormula, inputs: Sequence[Rows], outputs: Sequence[Rows]
) -> Callable[[int, list[Any]], None]:
    """It takes the count of rows, and a list: each number, input with its stride, and output."""
    kernel, block = Kernel(), _block_size(max(x.row.width for x in formula.inputs))
    numbers = {row: kernel.real() for row in formula.numbers}
    arrays = {x.row: (kernel.array(x.dtype), kernel.integer()) for x in inputs}
    targets = [kernel.array(x.dtype) for x in outputs]

    def addresses(array: Array, stride: Value | int, first: Value, width: int) -> list[Array]:
        # Memory would stand idle during a block's scalar maths, so ask for a later block now.
        ahead = first + max(2 * block, _PREFETCH_AHEAD // width)
        (array + ahead * stride).prefetch(min(block * width, _PREFETCH_AHEAD))
        # The last block repeats the last row, which writes the same result again.
        last = kernel.count - 1
        return [array + (first + k).minimum(last) * stride for k in range(block)]

    with kernel.rows(block) as first:
        values = {row: Block(1, number.splat(block), block) for row, number in numbers.items()}
        for step in in_order((x.row for x in outputs), values):
            if step in arrays:
                values[step] = Block.load(addresses(*arrays[step], first, step.width), step.width)
            else:
                values[step] = evaluate(kernel, step, [values[x] for x in step.args], block)
        for target, (_, row) in zip(targets, outputs, strict=True):
            values[row].store(addresses(target, row.width, first, row.width))
    run, cost = kernel.compile(), sum(x.row.width for x in (*inputs, *outputs)) + _SCALAR_MATHS
    return lambda count, arguments: run(count, cost, *arguments)
