"""Several spaces side by side."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..geometry.product import Factor, product_of, split
from ..geometry.rows import sqrt0
from ._geoopt import geoopt
from .base import Manifold


class Product(Manifold):
    """The product of manifolds, as in Gu et al. 2019, "Learning Mixed-Curvature Representations in
    Product Spaces". Squared distances add up over the factors.

    A width is split evenly among them, and a point is their points side by side.

    Args:
        *manifolds: The factors. Each keeps its own curvature, which may be learnt.

    Example:
        >>> from lorentzgnn import Lorentz, Sphere
        >>> manifold = Product(Lorentz(), Sphere())
        >>> x = manifold.from_euclidean(torch.tensor([3.0, 0.0, 0.0, 1.0]))
        >>> x.shape, manifold.dist0(x).square().round()
        (torch.Size([6]), tensor(10.))
    """

    def __init__(self, *manifolds: Manifold) -> None:
        if not manifolds or not all(isinstance(m, Manifold) for m in manifolds):
            raise ValueError(
                f"Product takes one or more of lorentzgnn's manifolds, not {manifolds}"
            )
        geoopt.Manifold.__init__(self)
        self.parts = torch.nn.ModuleList(f for m in manifolds for f in m.factors)
        self.register_buffer("_anchor", manifolds[0]._anchor.clone(), persistent=False)
        self.name = f"ProductOf{len(self.parts)}"
        self.time_dims = sum(m.time_dims for m in self.factors)
        self.is_learnt = any(m.is_learnt for m in self.factors)
        self._find_geometry()

    def _find_geometry(self) -> None:
        self.geometry = product_of(
            tuple(
                Factor(m.geometry, m.time_dims, None if m.is_learnt else m._fixed_c)
                for m in self.factors
            )
        )

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "geometry"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._find_geometry()

    def __repr__(self) -> str:
        return f"Product({', '.join(map(repr, self.factors))})"

    @property
    def factors(self) -> tuple[Manifold, ...]:
        return tuple(self.parts)  # type: ignore[arg-type]

    @property
    def log_c(self) -> Tensor | None:
        """That of the first factor that learns its curvature."""
        for m in self.factors:
            if m.is_learnt:
                return m.log_c
        return None

    @property
    def c(self) -> Tensor:
        """Each factor's ``c``."""
        return torch.stack([m.c for m in self.factors])

    def curvature(self) -> Tensor | float:
        return self.c if self.is_learnt else 1.0  # fixed ones are part of the geometry

    def ambient_dim(self, n: int) -> int:
        if n % len(self.parts):
            raise ValueError(f"A width is split evenly among the factors of {self}, but it is {n}")
        return n + self.time_dims

    def split(self, x: Any) -> list[Any]:
        return split(x, [m.time_dims for m in self.factors])

    def _combined(self, measure: Callable[..., Tensor], x: Tensor, y: Tensor) -> Tensor:
        each = zip(self.factors, self.split(x), self.split(y), strict=True)
        lengths = [measure(*own) for own in each]
        return sqrt0(sum(d.double().square() for d in lengths)).to(lengths[0].dtype)

    def chords(self, x: Tensor, y: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """The straight lines between lifts. In a product they may rank pairs otherwise."""
        return self._combined(lambda m, a, b: m.chords(a, b, dtype), x, y)

    def cdist(self, x: Tensor, y: Tensor) -> Tensor:
        return self._combined(lambda m, a, b: m.cdist(a, b), x, y)

    def edge_dist(self, x: Tensor, y: Tensor, edge_index: Tensor) -> Tensor:
        return self._combined(lambda m, a, b: m.edge_dist(a, b, edge_index), x, y)

    def convert(self, x: Tensor, target: Manifold) -> Tensor:
        """Factor by factor, if ``target`` has as many; else through the tangent space."""
        if len(target.factors) != len(self.parts):
            return super().convert(x, target)
        each = zip(self.factors, self.split(x), target.factors, strict=True)
        return torch.cat([m.convert(own, to) for m, own, to in each], -1)

    def why_not_points(self, rows: np.ndarray, dtype: torch.dtype) -> str | None:
        for m, own in zip(self.factors, self.split(rows), strict=True):
            if not m.is_flat and (cause := m.why_not_points(own, dtype)):
                return f"on {m}, {cause}"
        return None
