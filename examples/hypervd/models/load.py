"""The model that some settings, or a checkpoint, call for."""

from lorentzgnn_hypervd.models.checkpoint import Checkpoint
from lorentzgnn_hypervd.models.detector import Detector
from lorentzgnn_hypervd.models.hlnet import HLNet
from lorentzgnn_hypervd.models.model import HyperVD

MODELS: dict[str, type[HyperVD | HLNet]] = {"hypervd": HyperVD, "hlnet": HLNet}


def load_model(checkpoint: Checkpoint) -> Detector:
    """The checkpoint's model, on the CPU and ready to score."""
    return MODELS[checkpoint.model.model].from_checkpoint(checkpoint)
