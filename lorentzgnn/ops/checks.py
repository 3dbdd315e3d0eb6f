"""Checks of values that never stall a device."""

import numpy as np
import torch
from torch import Tensor

from ..backends._compat import (
    as_array,
    assert_async,
    has_memory,
    is_plain_eager,
    is_traced,
    is_transformed,
)


class OutOfRange(IndexError, ValueError):
    """An index names a node that does not exist."""


def is_concrete(x: Tensor) -> bool:
    """True if ``x`` has values, and looking at them would break no trace."""
    return not (torch.compiler.is_compiling() or is_transformed()) and has_memory(x)


def can_read(x: Tensor) -> bool:
    """True if Python can look at the values of ``x`` at no cost, and unseen."""
    return x.is_cpu and not torch.compiler.is_compiling() and is_plain_eager() and has_memory(x)


def is_hidden_by_transform(x: Tensor) -> bool:
    """True under ``torch.func`` or forward-mode AD, where only ``as_array`` can read ``x``."""
    compiling = torch.compiler.is_compiling()
    return not compiling and is_transformed() and not is_traced() and not x.is_meta


def is_capturing(x: Tensor) -> bool:
    """True while work on ``x`` is recorded as a CUDA graph: it does not run, and cannot be read."""
    return x.is_cuda and torch.cuda.is_current_stream_capturing()


def require(condition: Tensor | bool, message: str, error: type[Exception] = ValueError) -> None:
    """Raise ``error`` on the CPU; elsewhere, and in compiled code, assert asynchronously."""
    if isinstance(condition, bool) or can_read(condition):
        if not condition:
            raise error(message)
    elif torch.compiler.is_compiling() or not is_transformed():
        assert_async(condition, message)
    elif is_hidden_by_transform(condition) and not as_array(condition).all():
        raise error(message)


def require_weights(weight: Tensor, name: str) -> None:
    """Refuse negative weights. A NaN passes, and shows in the output."""
    if not weight.numel():
        return
    # On the CPU, NumPy's minimum is much the quickest test that a NaN does not blind.
    readable = can_read(weight)
    require(
        not np.fmin.reduce(as_array(weight), None) < 0 if readable else ~(weight < 0).any(),
        f"{name} has a negative weight, and a centroid needs weights >= 0: "
        "map them through softplus, exp or abs first",
    )


def all_below(index: Tensor, size: int) -> Tensor | bool:
    """Whether every entry of a 1-D ``index`` is one of 0, ..., ``size`` - 1."""
    if not index.numel():
        return True
    if can_read(index):  # read as unsigned, a negative index is a huge one
        return bool(index.numpy().view(f"u{index.itemsize}").max() < size)
    low, high = index.aminmax()
    return (low >= 0) & (high < size)
