"""The checks that layers make of their input."""

from collections.abc import Callable
from types import FunctionType
from weakref import WeakSet

import torch
from torch import Tensor

from ..geometry import Geometry
from ..geometry.rows import Row, dot
from ..manifolds import Manifold
from ..ops.checks import can_read, is_capturing, is_concrete

_SAMPLED_ROWS = 8
_TOLERANCE = 0.05  # far above bfloat16's rounding, far below what plain features show
_CURE = "Map Euclidean features with ToManifold, and a sum or mean of points with Renormalize"

_checked_on_device: WeakSet[Callable] = WeakSet()


def _is_no_point(geometry: Geometry, x: Row) -> Row:
    defect, size = geometry.defect(x), dot(x, x)
    wrong = torch.where(defect * defect > _TOLERANCE**2, torch.full_like(size, 1.0), 0.0)
    # Rows of zeros (padding) and of NaN pass: they do not suggest plain features.
    return torch.where(size > 0.0, wrong, 0.0)


def _may_look(layer: Callable, x: Tensor) -> bool:
    """On the CPU always; elsewhere once for each layer, as looking waits for the device."""
    if can_read(x):
        return True
    if not (x.is_cuda and is_concrete(x)) or layer in _checked_on_device or is_capturing(x):
        return False
    _checked_on_device.add(layer)
    return True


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
    if manifold.is_flat or not _may_look(layer, x) or not x.numel():
        return
    rows = x if x.dim() == 2 else x.detach().reshape(-1, width)
    sample = rows.detach()[:: -(-rows.shape[0] // _SAMPLED_ROWS)]
    if [1.0] in manifold.map_rows(_is_no_point, sample).tolist():
        raise ValueError(f"{name} got rows that are not points on {manifold}. {_CURE}")


def check_channels(name: str, channels: int, lazy: bool = False) -> None:
    if not (channels >= 1 or (lazy and channels == -1)):
        raise ValueError(f"'{name}' must be at least 1{', or -1' if lazy else ''}, not {channels}")
