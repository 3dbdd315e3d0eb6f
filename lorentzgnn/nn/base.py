"""What all layers share: a manifold."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import Module

from ..manifolds import Manifold, resolve_manifold
from ..manifolds.state import KEY as SPACE_KEY


class ManifoldModule(Module):
    """A module that keeps its manifold as ``.manifold``."""

    def __init__(self, manifold: Manifold) -> None:
        super().__init__()
        self.manifold = resolve_manifold(manifold)

    def reset_parameters(self) -> None:
        """Reset the layer's own parameters. The manifold is shared, and is left alone."""
        reset_children(self)


def reset_children(module: Module) -> None:
    """Reset each layer within ``module``, through containers too."""
    for child in module.children():
        getattr(child, "reset_parameters", partial(reset_children, child))()


def in_dtype_of(module: Any, x: Tensor) -> Tensor:
    """``x`` in the dtype of a module's weights, since manifolds never give half precision."""
    weight = next(module.parameters(), None) if isinstance(module, Module) else None
    return x if weight is None or weight.dtype.itemsize >= 4 else x.to(weight.dtype)


def share_manifold(module: Module, manifold: Manifold) -> Module:
    """Make every layer of ``module`` that lies on this kind of manifold use this very one.

    ``to_hetero`` copies each layer's manifold, and with it a learnable curvature: this ties them
    again. Call it before making the optimiser. Returns ``module``.
    """
    for layer in list(module.modules()):
        for name in ("manifold", "source"):
            if type(getattr(layer, name, None)) is type(manifold):
                setattr(layer, name, manifold)
    for parameter in module.parameters():
        if type(getattr(parameter, "manifold", None)) is type(manifold):
            parameter.manifold = manifold  # type: ignore[attr-defined]
    return module


def without_spaces(state_dict: Mapping[str, Any]) -> dict[str, Any]:
    """A state dict without its record of manifolds, so that it loads into a model on any other."""
    return {key: x for key, x in state_dict.items() if key.rpartition(".")[2] != SPACE_KEY}
