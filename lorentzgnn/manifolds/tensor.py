"""New points that know their manifold, so that ``geoopt.ManifoldParameter`` needs no telling."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from ..ops.checks import is_concrete
from ._geoopt import geoopt


class _EqualToTensor(type(Tensor)):  # type: ignore[misc]
    """A compiled function's first call fails on an input whose type does not equal ``Tensor``."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is Tensor

    __hash__ = type.__hash__


class _Points(geoopt.ManifoldTensor, metaclass=_EqualToTensor):
    """Unlike geoopt's own, it keeps its gradient, may be a ``Parameter``, and is saved as data."""

    def detach(self) -> Tensor:
        return on_manifold(Tensor.detach(self), self.manifold)  # Parameter asks for the same type

    def __reduce_ex__(self, protocol: Any) -> Any:
        plain = Tensor.detach(self).requires_grad_(self.requires_grad)
        is_parameter = isinstance(self, torch.nn.Parameter)
        return (
            torch.nn.Parameter(plain, self.requires_grad) if is_parameter else plain
        ).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        copy = on_manifold(Tensor.detach(self).clone(), deepcopy(self.manifold, memo))
        if isinstance(self, torch.nn.Parameter):
            return torch.nn.Parameter(copy, self.requires_grad)
        return copy.requires_grad_(self.requires_grad)


def on_manifold(x: Tensor, manifold: Any) -> Tensor:
    """``x``, marked as lying on ``manifold``. What is computed from it is a plain tensor."""
    if not is_concrete(x):
        return x
    points = x.as_subclass(_Points)
    points.manifold = manifold
    return points
