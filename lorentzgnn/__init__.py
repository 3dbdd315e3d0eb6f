"""Hyperbolic deep learning for PyTorch Geometric."""

from importlib import import_module, metadata
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .backends import BackendError, empty_cache, find_device, use_backend
    from .manifolds import Euclidean, Lorentz, Manifold, Poincare, Product, Sphere

__version__ = metadata.version("lorentzgnn")
__all__ = [
    "BackendError",
    "Euclidean",
    "Lorentz",
    "Manifold",
    "Poincare",
    "Product",
    "Sphere",
    "empty_cache",
    "find_device",
    "use_backend",
]
_OF_BACKENDS = ("BackendError", "empty_cache", "find_device", "use_backend")


def __getattr__(name: str) -> Any:
    # Everything loads on first use, so that a command can read its files without waiting for torch.
    if name in __all__:
        package = "backends" if name in _OF_BACKENDS else "manifolds"
        return globals().setdefault(name, getattr(import_module(f"{__name__}.{package}"), name))
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
