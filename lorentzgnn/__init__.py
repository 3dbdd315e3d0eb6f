"""Hyperbolic deep learning for PyTorch Geometric."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from .backends import BackendError, find_device, use_backend
from .manifolds import Euclidean, Lorentz, Manifold, Poincare

__version__ = version("lorentzgnn")
__all__ = [
    "BackendError",
    "Euclidean",
    "Lorentz",
    "Manifold",
    "Poincare",
    "find_device",
    "use_backend",
]


def __getattr__(name: str) -> ModuleType:
    # These import PyG or matplotlib, which the manifolds alone do not need.
    if name in ("datasets", "graphs", "metrics", "models", "nn", "testing", "viz"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
