"""The record of one formula, for arguments of given types and widths."""

from collections.abc import Callable, Hashable
from itertools import compress
from typing import Any, NamedTuple, TypeGuard

import torch

from .record import gradients
from .row import TracedRow

# One entry an argument: (dtype, width) of a tensor, ``float`` for a number, or a constant itself.
Signature = tuple[Hashable, ...]


def is_tensor(entry: Any) -> TypeGuard[tuple[torch.dtype, int]]:
    """Whether this entry of a signature stands for a tensor."""
    return isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], torch.dtype)


class Rows(NamedTuple):
    """A tensor that a kernel reads or writes, and the step of the record that stands for it."""

    dtype: torch.dtype
    row: TracedRow


class RowFormula:
    """What a kernel reads and writes to give a formula's value, or its gradients.

    Args:
        formula: A function of rows.
        signature: Its arguments.
        dtype: Of its result.
        double: Compute in float64, and else in float32.
    """

    def __init__(
        self, formula: Callable[..., Any], signature: Signature, dtype: torch.dtype, double: bool
    ) -> None:
        self.numbers: list[TracedRow] = []
        self.inputs: list[Rows] = []
        self.double = double
        result = formula(*map(self._argument, signature))
        if not isinstance(result, TracedRow) or result.is_condition:
            raise NotImplementedError("A row formula must return one row of numbers")
        self.result = Rows(dtype, result)

    def _argument(self, entry: Any) -> Any:
        if entry is float:
            self.numbers.append(TracedRow("input", (), 1, self.double))
            return self.numbers[-1]
        if is_tensor(entry):
            row = TracedRow("input", (), entry[1], self.double)
            row.is_stored_float = entry[0] != torch.float64
            self.inputs.append(Rows(entry[0], row))
            return row
        return entry

    def forward(self) -> tuple[list[Rows], list[Rows]]:
        """The inputs, and the result."""
        return self.inputs, [self.result]

    def backward(self, needed: tuple[bool, ...]) -> tuple[list[Rows], list[Rows]]:
        """The inputs and then the result's gradient, and the ``needed`` inputs' gradients.

        The forward pass is computed again in registers, which is cheaper than reading it back.
        """
        dtype, result = self.result
        seed = TracedRow("input", (), result.width, self.double)
        wanted = list(compress(self.inputs, needed))
        grads = gradients([(result, seed)], (x.row for x in wanted))
        return [*self.inputs, Rows(dtype, seed)], [
            Rows(x.dtype, x.row.full(0.0) if grad is None else grad)
            for x, grad in zip(wanted, grads, strict=True)
        ]
