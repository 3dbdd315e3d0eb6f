"""Flat space, with the same interface as the curved ones."""

from ..geometry.euclidean import EuclideanGeometry
from .base import Manifold


class Euclidean(Manifold):
    """Flat space: the limit of the hyperbolic manifolds as c tends to 0. Nothing is clipped."""

    name = "Euclidean"
    geometry = EuclideanGeometry
    is_flat = True

    def __init__(self) -> None:
        super().__init__(0.0, learnable=False)
