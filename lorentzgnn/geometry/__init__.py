"""The formulas of each space, as functions of rows. They know no device, gradient or cache."""

from .base import Geometry
from .euclidean import EuclideanGeometry
from .hyperbolic import HyperbolicGeometry
from .lorentz import LorentzGeometry
from .poincare import PoincareGeometry

__all__ = [
    "EuclideanGeometry",
    "Geometry",
    "HyperbolicGeometry",
    "LorentzGeometry",
    "PoincareGeometry",
]
