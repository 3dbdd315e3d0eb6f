"""The checks that layers make of their input."""

from collections.abc import Callable
from types import FunctionType
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor

from ..backends._compat import as_array
from ..manifolds import Manifold
from ..manifolds.base import LOOSELY, sample_of
from ..ops.checks import can_read, is_capturing, is_concrete, is_hidden_by_transform

_CURE = "Map Euclidean features with ToManifold, and a sum or mean of points with Renormalize"

_checked_on_device: WeakSet[Callable] = WeakSet()


def _may_look(layer: Callable, x: Tensor) -> bool:
    """On the CPU always; elsewhere once for each layer, as looking waits for the device."""
    if can_read(x) or (x.is_cpu and is_hidden_by_transform(x)):
        return True
    if not (x.is_cuda and is_concrete(x)) or layer in _checked_on_device or is_capturing(x):
        return False
    _checked_on_device.add(layer)
    return True


def _rows_to_judge(layer: Callable, x: Tensor) -> np.ndarray | None:
    """The values of ``x`` as ``[rows, width]``, if it has any and they may be read now."""
    if not _may_look(layer, x) or not x.numel():
        return None
    values = as_array(x)
    # vmap's dimension may lie anywhere.
    return values.reshape(-1, x.shape[-1]) if values.shape == x.shape else None


def check_points(layer: Callable, manifold: Manifold, x: Tensor, channels: int = -1) -> None:
    """Refuse what is not a set of points of this width. Values are judged on a few rows."""
    name = layer.__name__ if type(layer) is FunctionType else type(layer).__name__
    if not isinstance(x, Tensor) or x.layout != torch.strided or not x.is_floating_point():
        raise ValueError(f"{name} takes points, as a dense floating-point tensor. {_CURE}")
    width = x.shape[-1] if x.dim() else 0
    if width <= manifold.time_dims:
        raise ValueError(f"{name} got shape {list(x.shape)}, too narrow for {manifold}. {_CURE}")
    if channels > 0 and width != manifold.ambient_dim(channels):
        raise ValueError(
            f"{name} expects points of width {channels}, which on {manifold} have "
            f"{manifold.ambient_dim(channels)} coordinates, but got {width}. {_CURE}; "
            "give in_channels as a pair if sources and targets differ in width"
        )
    if manifold.is_flat or manifold.are_plainly_points(x):
        return
    if (rows := _rows_to_judge(layer, x)) is None:
        return
    if cause := manifold.why_not_points(rows, x.dtype):
        raise ValueError(f"{name} got rows that are not points on {manifold}: {cause}. {_CURE}")


def check_sums(layer: Callable, manifold: Manifold, total: Tensor, cure: str) -> None:
    """Refuse what is no weighted sum of hyperbolic lifts: it would normalise to the far edge."""
    if not manifold.geometry.sums_cancel or (rows := _rows_to_judge(layer, total)) is None:
        return
    stretches = np.split(sample_of(rows).astype(np.float64), len(manifold.factors), axis=1)
    for factor, sample in zip(manifold.factors, stretches, strict=True):
        is_outside = np.linalg.norm(sample[:, 1:], axis=1) > (1 + LOOSELY) * sample[:, 0]
        if factor.geometry.sums_cancel and is_outside.any():
            raise ValueError(f"{type(layer).__name__}'s rows aggregate to no point: {cure}")


def check_channels(name: str, channels: int, lazy: bool = False) -> None:
    if not (channels >= 1 or (lazy and channels == -1)):
        raise ValueError(f"'{name}' must be at least 1{', or -1' if lazy else ''}, not {channels}")
