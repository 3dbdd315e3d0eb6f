"""Kernels that apply a row formula, or its gradient, in one pass over memory."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch

from .compiler import Compiled
from .language import Array, Kernel, Value
from .traced_row import TracedRow

# One entry an argument: (dtype, width) of a tensor, ``float`` for a number, or a constant itself.
Signature = tuple[Hashable, ...]

_PREFETCH_AHEAD = 512  # numbers


class RowKernel(NamedTuple):
    run: Compiled
    width: int
    cost: int


def _block_size(widest: int) -> int:
    """Rows at a time: enough to vectorise their scalars, few enough to stay in registers."""
    return 8 if widest <= 33 else 4 if widest <= 65 else 2 if widest <= 129 else 1


class _Writer:
    def __init__(self, signature: Signature) -> None:
        self.kernel, self.signature = Kernel(), signature
        self.widths = [entry[1] for entry in signature if isinstance(entry, tuple)]
        self.block = _block_size(max(self.widths))
        self._numbers = [self.kernel.real() for entry in signature if entry is float]
        self.arguments = [self._declare(entry) for entry in signature]

    def _declare(self, entry: Any) -> Any:
        if isinstance(entry, tuple):
            return self.kernel.array(entry[0]), self.kernel.integer()
        return self._numbers.pop(0) if entry is float else entry

    def rows(self, array: Array, stride: Value | int, first: Value, width: int) -> list[Array]:
        # Memory would stand idle during a block's scalar maths, so ask for a later block now.
        ahead = first + max(2 * self.block, _PREFETCH_AHEAD // width)
        (array + ahead * stride).prefetch(min(self.block * width, _PREFETCH_AHEAD))
        # The last block repeats the last row, which writes the same result again.
        last = self.kernel.count - 1
        return [array + (first + k).minimum(last) * stride for k in range(self.block)]

    def load(self, first: Value) -> list[Any]:
        inputs = []
        for entry, argument in zip(self.signature, self.arguments, strict=True):
            if isinstance(entry, tuple):
                argument = TracedRow.load(
                    self.rows(argument[0], argument[1], first, entry[1]), entry[1]
                )
            elif entry is float:
                argument = TracedRow(1, argument.splat(self.block), self.block)
            inputs.append(argument)
        return inputs

    def finish(self, width: int) -> RowKernel:
        scalar_maths = 16
        return RowKernel(self.kernel.compile(), width, sum(self.widths) + width + scalar_maths)


def forward_kernel(
    formula: Callable[..., Any], signature: Signature, dtype: torch.dtype
) -> RowKernel:
    """Takes each number, each tensor with its row stride, and then the output."""
    writer = _Writer(signature)
    out = writer.kernel.array(dtype)
    with writer.kernel.rows(writer.block) as first:
        result = formula(*writer.load(first))
        result.store(writer.rows(out, result.width, first, result.width))
    return writer.finish(result.width)


def backward_kernel(
    formula: Callable[..., Any],
    signature: Signature,
    dtype: torch.dtype,
    wanted: tuple[int, ...],
) -> RowKernel:
    """Takes the inputs again, the output's gradient with its stride, and the ``wanted`` gradients.

    It recomputes the forward pass in registers, which is cheaper than reading it back.
    """
    writer = _Writer(signature)
    kernel = writer.kernel
    seed, seed_stride = kernel.array(dtype), kernel.integer()
    outs = [kernel.array(writer.arguments[k][0].dtype) for k in wanted]
    with kernel.rows(writer.block) as first:
        inputs = writer.load(first)
        result = formula(*inputs)
        grad = TracedRow.load(writer.rows(seed, seed_stride, first, result.width), result.width)
        for out, row in zip(outs, result.gradients(grad, [inputs[k] for k in wanted]), strict=True):
            row.store(writer.rows(out, row.width, first, row.width))
    return writer.finish(2 * result.width)
