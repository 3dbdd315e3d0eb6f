"""Whether a call runs on our CPU kernels or on torch's."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.autograd import forward_ad

MAX_WIDTH = 2048  # kernels are unrolled along a row; past this, compiling costs more than it saves

_enabled = True
_PLAIN_DISPATCH = Tensor.__torch_dispatch__


@contextmanager
def torch_kernels() -> Iterator[None]:
    """Within this block, the CPU runs the torch operations that other devices always run."""
    global _enabled
    before, _enabled = _enabled, False
    try:
        yield
    finally:
        _enabled = before


def is_transformed() -> bool:
    """True under ``torch.func``, forward-mode AD, tracing or a dispatch mode (fake tensors)."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
    )


def has_memory(x: Tensor) -> bool:
    """False for tensors that only stand for values: batched, fake, symbolic zeros."""
    return (
        torch._C._has_storage(x)
        and type(x).__torch_dispatch__ is _PLAIN_DISPATCH
        and not x._is_zerotensor()
    )


def kernels_apply(*tensors: Tensor | None) -> bool:
    """True if a kernel may read these tensors' memory behind torch's back."""
    if torch.compiler.is_compiling() or not _enabled or is_transformed():
        return False
    return all(x is None or (x.is_cpu and has_memory(x)) for x in tensors)
