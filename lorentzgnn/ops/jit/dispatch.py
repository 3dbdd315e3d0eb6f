"""Whether a call runs on our CPU kernels or on torch's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active as _in_functorch
from torch._C import _has_storage, _is_tracing
from torch._C import _len_torch_dispatch_stack as _modes
from torch.autograd import forward_ad
from torch.compiler import is_compiling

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
    return _in_functorch() or forward_ad._current_level >= 0 or _modes() > 0 or _is_tracing()


def has_memory(x: Tensor) -> bool:
    """False for tensors that only stand for values: batched, fake, lazily zero or negated."""
    return (
        _has_storage(x)
        and type(x).__torch_dispatch__ is _PLAIN_DISPATCH
        and not (x._is_zerotensor() or x.is_neg())
    )


def kernels_apply(*tensors: Tensor | None) -> bool:
    """True if a kernel may read these tensors' memory behind torch's back."""
    if is_compiling() or not _enabled or is_transformed():
        return False
    for x in tensors:  # noqa: SIM110 - a generator would cost as much as the checks
        if x is not None and not (x.is_cpu and has_memory(x)):
            return False
    return True


def direct_apply(function: type[torch.autograd.Function]) -> Callable[..., Tensor]:
    """``function.apply`` for where :func:`kernels_apply`, without its checks for ``torch.func``."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]
