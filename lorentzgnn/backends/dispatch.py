"""The one place that chooses a back end."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_exporting

from . import llvm, reference
from ._compat import (
    are_in_memory,
    constant_under_compile,
    has_memory,
    in_functorch,
    is_plain_eager,
    is_transformed,
)

Backend = ModuleType

_PACKAGES = {"triton": "triton", "llvm": "llvm", "torch": "reference"}
_VARIABLE = "LORENTZGNN_BACKEND"
_FOR_THE_PROCESS = os.environ.get(_VARIABLE) or None


class BackendError(RuntimeError):
    """A back end or a device was asked for, and cannot run."""


class _Request(threading.local):
    def __init__(self) -> None:
        self.name = _FOR_THE_PROCESS


request = _Request()


@contextmanager
def use_backend(name: str | None) -> Iterator[None]:
    """Run this thread's calls on one back end. Their backward passes use it too, wherever they run.

    By default the CPU uses LLVM, and a GPU Triton if that is installed. The environment variable
    ``LORENTZGNN_BACKEND`` names a back end for a whole process.

    Args:
        name: ``'triton'``, ``'llvm'``, ``'torch'``, or ``None`` to choose by the device.

    Raises:
        BackendError: If the back end cannot run here, or later on the tensors that it is given.

    Example:
        >>> from lorentzgnn import Lorentz
        >>> with use_backend("torch"):
        ...     Lorentz().from_euclidean(torch.zeros(2))
        tensor([1., 0., 0.])
    """
    if name is not None:
        if name not in _PACKAGES:
            raise ValueError(f"The back end must be one of {list(_PACKAGES)}, not {name!r}")
        _require_loadable(name)
    before, request.name = request.name, name
    try:
        yield
    finally:
        request.name = before


def pinned[Function: Callable](function: Function) -> Function:
    """``function`` on the back end of this moment, for calling it again in a backward pass."""
    return use_backend(request.name)(function)


def choose(primitive: str, *tensors: Tensor | None) -> Backend | None:
    """The back end whose kernels run ``primitive`` on these tensors, the first of which is given.

    ``None`` means that the primitive is to be spelt out in operations that torch differentiates.
    """
    first: Tensor = tensors[0]  # type: ignore[assignment]
    if is_compiling():
        return _choose_while_compiling(primitive, first.device, tensors)
    name = request.name
    if first.is_cpu and (name is None or name == "llvm") and is_plain_eager():
        takes = llvm.TAKES.get(primitive)
        if takes is None and primitive not in reference.TAKES or not are_in_memory(tensors):
            return None
        if takes is not None and takes(*tensors):
            return llvm
        return _first_to_take(reference, primitive, tensors)
    if first.is_meta or is_transformed():
        refuse_without_float64(first.device)
        return None
    backend = backend_for(name, device := first.device)
    if backend is llvm:  # under a dispatch mode, such as a FLOP counter, that it would bypass
        backend = reference
    if primitive not in backend.TAKES and primitive not in reference.TAKES:
        return None
    for x in tensors:
        if x is not None and not (x.device == device and has_memory(x)):
            return None
    return _first_to_take(backend, primitive, tensors)


def _first_to_take(
    backend: Backend, primitive: str, tensors: tuple[Tensor | None, ...]
) -> Backend | None:
    for candidate in (backend, reference):
        takes = candidate.TAKES.get(primitive)
        if takes is not None and takes(*tensors):
            return candidate
    return None


def _choose_while_compiling(
    primitive: str, device: torch.device, tensors: tuple[Tensor | None, ...]
) -> Backend | None:
    """What is not chosen here, the compiler traces and writes its own kernels for."""
    if (
        is_exporting()
        or in_functorch()
        or any(x is not None and x.device != device for x in tensors)
    ):
        return None
    name = _name_for(request.name, device)
    backend = llvm if name == "llvm" else reference
    if name == "triton":
        from . import triton

        backend = triton
    return _first_to_take(backend, primitive, tensors) if primitive in backend.OPAQUE else None


@constant_under_compile
def _name_for(name: str | None, device: torch.device) -> str:
    return backend_for(name, device).NAME


@constant_under_compile
def _require_loadable(name: str) -> None:
    load(name)


@cache
def load(name: str) -> Backend:
    """The back end of this name."""
    if name not in _PACKAGES:
        raise BackendError(f"{_VARIABLE} must be one of {list(_PACKAGES)}, not {name!r}")
    try:
        return import_module(f"{__package__}.{_PACKAGES[name]}")
    except ImportError as error:
        raise BackendError(f"The back end {name!r} cannot run: {error}") from error


@cache
def backend_for(name: str | None, device: torch.device) -> Backend:
    """The back end that was asked for, or without a name the default for ``device``."""
    refuse_without_float64(device)
    if name is None:
        return _default_for(device)
    backend = load(name)
    reason = backend.obstacle(device)
    if reason:
        raise BackendError(f"The back end {name!r} cannot run on {device}: {reason}")
    return backend


def _default_for(device: torch.device) -> Backend:
    if device.type != "cuda":  # ROCm's devices have this type too
        return llvm if device.type == "cpu" else reference
    try:
        return backend_for("triton", device)
    except BackendError as error:
        if not isinstance(error.__cause__, ModuleNotFoundError):
            warnings.warn(f"{error}. Using torch's operations, which are slower.", stacklevel=2)
        return reference


def refuse_without_float64(device: torch.device) -> None:
    if device.type == "mps":
        raise BackendError("lorentzgnn needs float64, which MPS does not have: use the CPU")
