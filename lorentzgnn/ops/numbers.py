"""Sizes and rates as Python's own numbers, however they are given: NumPy scalars, 0-d tensors."""

import inspect
import math
import numbers
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, get_args, get_origin

import numpy as np
import torch
from torch import Tensor


def _unwrapped(name: str, value: Any) -> Any:
    if isinstance(value, Tensor) and value.requires_grad:
        raise ValueError(f"'{name}' is a setting, and cannot be learnt: pass a plain number")
    is_single = isinstance(value, Tensor | np.ndarray | np.generic) and value.ndim == 0
    return value.item() if is_single else value


def as_int(name: str, value: Any) -> int:
    """``value`` as an ``int``. A size that ``torch.compile`` leaves free stays so."""
    if type(value) is int or isinstance(value, torch.SymInt):
        return value  # type: ignore[return-value]
    value = _unwrapped(name, value)
    if not isinstance(value, numbers.Real) or value % 1 != 0:
        raise ValueError(f"'{name}' must be a whole number, not {value!r}")
    return int(math.trunc(value))


def as_size(name: str, value: Any) -> int:
    """Like :func:`as_int`, and at least 0."""
    value = value if type(value) is int else as_int(name, value)
    if value < 0:
        raise ValueError(f"'{name}' must be at least 0, not {value}")
    return value


def as_float(name: str, value: Any) -> float:
    """``value`` as a ``float``."""
    if type(value) is float:
        return value
    value = _unwrapped(name, value)
    if not isinstance(value, numbers.Real):
        raise ValueError(f"'{name}' must be a number, not {value!r}")
    return float(value)


def plain_numbers[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Convert each argument that is annotated as an ``int`` or a ``float``, or a pair of them."""
    signature = inspect.signature(function)
    kinds = {name: set(_kinds(p.annotation)) for name, p in signature.parameters.items()}

    @wraps(function)
    def converting(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        args = tuple(map(convert, kinds, args, strict=False)) + args[len(kinds) :]  # type: ignore[assignment]
        return function(*args, **{name: convert(name, value) for name, value in kwargs.items()})

    def convert(name: str, value: Any) -> Any:
        allowed = kinds.get(name, set())
        if not allowed & {int, float} or (type(value) in allowed - {tuple}):
            return value
        if tuple in allowed and (isinstance(value, tuple | list) or np.ndim(value)):
            return tuple(convert(name, entry) for entry in value)
        return as_float(name, value) if float in allowed else as_int(name, value)

    return converting


def _kinds(annotation: Any) -> Iterator[Any]:
    yield get_origin(annotation) or annotation
    for part in get_args(annotation):
        yield from () if isinstance(part, list) else _kinds(part)
