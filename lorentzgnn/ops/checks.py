"""Checks of values that never stall a device."""

import torch
from torch import Tensor

from .jit.dispatch import has_memory, is_transformed


class OutOfRange(IndexError, ValueError):
    """An index names a node that does not exist."""


def can_read(x: Tensor) -> bool:
    """True if Python can look at the values of ``x`` without waiting or breaking a trace."""
    return not torch.compiler.is_compiling() and x.is_cpu and not is_transformed() and has_memory(x)


def require(condition: Tensor | bool, message: str, error: type[Exception] = ValueError) -> None:
    """Raise ``error`` on the CPU; elsewhere, and in compiled code, assert asynchronously."""
    if isinstance(condition, bool) or can_read(condition):
        if not condition:
            raise error(message)
    elif torch.compiler.is_compiling() or not is_transformed():
        torch._assert_async(condition, message)


def require_weights(weight: Tensor, name: str) -> None:
    """Refuse negative weights. A NaN passes, and shows in the output."""
    if weight.numel():
        require(
            ~(weight.detach().amin() < 0),
            f"{name} has a negative weight, and a centroid needs weights >= 0: "
            "map them through softplus, exp or abs first",
        )
