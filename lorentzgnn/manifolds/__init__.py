"""Interchangeable manifolds."""

import torch

from .base import Manifold
from .euclidean import Euclidean
from .hyperbolic import Hyperbolic, Lorentz, Poincare
from .product import Product
from .sphere import Sphere

_BY_NAME = {"lorentz": Lorentz, "poincare": Poincare, "euclidean": Euclidean, "sphere": Sphere}

# Lightning, for one, keeps a model's arguments in its checkpoints, and loads only listed classes.
torch.serialization.add_safe_globals([*_BY_NAME.values()])


def resolve_manifold(manifold: Manifold | str) -> Manifold:
    """A manifold as it is, or a new one by name: 'lorentz', 'poincare', 'euclidean', 'sphere'."""
    if isinstance(manifold, Manifold):
        return manifold
    if not isinstance(manifold, str) or manifold.lower() not in _BY_NAME:
        raise ValueError(
            f"'manifold' must be one of lorentzgnn's, or one of {list(_BY_NAME)}, not {manifold!r}"
        )
    return _BY_NAME[manifold.lower()]()


__all__ = [
    "Euclidean",
    "Hyperbolic",
    "Lorentz",
    "Manifold",
    "Poincare",
    "Product",
    "Sphere",
    "resolve_manifold",
]
