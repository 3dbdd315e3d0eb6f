"""Every use of torch's private names, so that a new release of torch can break one file only."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _DisableFuncTorch,
    _get_dispatch_mode,
    _has_storage,
    _is_tracing,
    _len_torch_dispatch_stack,
    _TorchDispatchModeKey,
)
from torch.autograd import forward_ad
from torch.nn.modules.module import _has_any_global_hook
from torch.utils._pytree import tree_leaves

__all__ = ["tree_leaves"]


assert_async = torch._assert_async
never_compiled = torch._disable_dynamo  # unlike the public one, it does not import the compiler
in_functorch = _are_functorch_transforms_active

_PLAIN_DISPATCH = Tensor.__torch_dispatch__
_TRACING_MODES = tuple(_TorchDispatchModeKey.__members__.values())


def is_transformed() -> bool:
    """True if torch must see each operation: under ``torch.func``, forward-mode AD or a tracer."""
    return in_functorch() or forward_ad._current_level >= 0 or is_traced()


def is_traced() -> bool:
    """True while operations are recorded, perhaps on tensors that have no values."""
    if _is_tracing():
        return True
    return _len_torch_dispatch_stack() > 0 and any(map(_get_dispatch_mode, _TRACING_MODES))


def is_plain_eager() -> bool:
    """False where :func:`is_transformed`, and under any dispatch mode, such as a FLOP counter."""
    return not (
        in_functorch()
        or forward_ad._current_level >= 0
        or _is_tracing()
        or _len_torch_dispatch_stack()
    )


def has_memory(x: Tensor) -> bool:
    """False for tensors that only stand for values: batched, fake, lazily zero or negated."""
    return (
        _has_storage(x)
        and type(x).__torch_dispatch__ is _PLAIN_DISPATCH
        and not (x._is_zerotensor() or x.is_neg())
    )


def are_in_memory(tensors: Iterable[Tensor | None]) -> bool:
    """Whether each is on the CPU and :func:`has_memory`, with no call for each."""
    for x in tensors:
        if x is not None and not (
            x.is_cpu
            and _has_storage(x)
            and type(x).__torch_dispatch__ is _PLAIN_DISPATCH
            and not (x._is_zerotensor() or x.is_neg())
        ):
            return False
    return True


def as_array(x: Tensor) -> np.ndarray:
    """The values of ``x``, under ``torch.func`` too, where ``vmap`` adds a dimension to them."""
    if in_functorch():
        with _DisableFuncTorch():
            return _plain_array(torch.func.debug_unwrap(x))
    return _plain_array(x)


def _plain_array(x: Tensor) -> np.ndarray:
    return (x.detach().float() if x.dtype is torch.bfloat16 else x).numpy(force=True)


def can_bypass[Kind: torch.nn.Module](module: Any, kind: type[Kind]) -> TypeGuard[Kind]:
    """True if ``module`` is just of this kind, and nothing would notice that it was not called."""
    return type(module) is kind and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in module.__dict__
        or _has_any_global_hook()
    )


def edit_count(x: Tensor) -> int | None:
    """How often torch has seen ``x`` edited. It counts nothing for an inference tensor."""
    return None if x.is_inference() else x._version


def uncoalesced_parts(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and values of a COO matrix, as they are stored."""
    return matrix._indices(), matrix._values()


def shared_empty(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """``torch.empty`` in shared memory: a loader's worker hands it over with no copy."""
    storage = torch.UntypedStorage._new_shared(dtype.itemsize * math.prod(shape))
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage).view(shape)


def constant_under_compile[Function: Callable](function: Function) -> Function:
    """``torch.compiler.assume_constant_result``, without the seconds that its import takes."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def direct_apply(function: type[torch.autograd.Function]) -> Callable[..., Tensor]:
    """``function.apply`` without its checks for ``torch.func``, which outlast a small kernel."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]
