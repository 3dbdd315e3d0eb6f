"""HyperVD: weakly supervised audio-visual violence detection in hyperbolic space."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.settings import ModelSettings

if TYPE_CHECKING:
    from lorentzgnn_hypervd.models.hlnet import HLNet
    from lorentzgnn_hypervd.models.live import LiveScorer
    from lorentzgnn_hypervd.models.loss import mil_loss
    from lorentzgnn_hypervd.models.model import HyperVD

__all__ = ["HLNet", "HyperVD", "InputError", "LiveScorer", "ModelSettings", "mil_loss"]

# Imported on first use, so that commands which need no model do not wait for torch.
_MODULES = {
    "HLNet": "models.hlnet",
    "HyperVD": "models.model",
    "LiveScorer": "models.live",
    "mil_loss": "models.loss",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
