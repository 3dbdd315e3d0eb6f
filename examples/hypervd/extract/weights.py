"""Files of weights. Reading one never runs code from it."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from lorentzgnn_hypervd.errors import InputError


def load_weights(network: nn.Module, path: Path, title: str) -> None:
    """Take what the network needs, in float32. The rest, such as a classifier, is left."""
    if not path.is_file():
        raise InputError(f"{path}: no such file of {title} weights")
    stored = _read(path)
    taken = {}
    for key, value in network.state_dict().items():
        found = stored.get(key)
        if not value.is_floating_point():  # batch norm's counter, which older files lack
            found = torch.zeros_like(value, device="cpu")
        if not isinstance(found, Tensor) or found.shape != value.shape:
            raise InputError(f"{path}: not {title} weights: no {key} of shape {list(value.shape)}")
        taken[key] = found.to(value.dtype)
    network.load_state_dict(taken, assign=True)
    network.eval().requires_grad_(False)


def _read(path: Path) -> Mapping[str, object]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        content = torch.load(path, weights_only=True, map_location="cpu")
    except SafetensorError as error:
        raise InputError(f"{path}: damaged weights: {error}") from None
    except Exception:  # damaged bytes raise errors of nearly every type
        raise InputError(f"{path}: refused: not weights, or damaged, or pickled code") from None
    return content if isinstance(content, Mapping) else {}
