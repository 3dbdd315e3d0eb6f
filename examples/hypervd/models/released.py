"""The weights that the authors of HyperVD and of HL-Net released, under our names."""

from collections.abc import Mapping

import torch
from torch import Tensor

from lorentzgnn_hypervd.data.scale import Scale
from lorentzgnn_hypervd.settings import ModelSettings, hlnet_architecture

# The files do not say what they were trained on. These are of eight XD-Violence videos.
SCALES = {"visual": Scale(5.9, 7.6, 8.9), "audio": Scale(2.5, 2.8, 3.0)}
CROPS = 5

Weights = Mapping[str, Tensor]


def convert(theirs: Weights) -> tuple[ModelSettings, dict[str, Tensor]] | None:
    """The architecture and its weights, if these are of either model."""
    if "HyperCLS.cls" in theirs:
        return ModelSettings(), _hypervd(theirs)
    if "conv1d_approximator.weight" in theirs:
        return ModelSettings(**hlnet_architecture()), _hlnet(theirs)
    return None


def _linear_layers(theirs: Weights, names: Mapping[str, str]) -> dict[str, Tensor]:
    """Most of the authors' linear layers are convolutions of size 1."""
    weights = {
        f"{ours}.weight": theirs[f"{name}.weight"].flatten(1) for ours, name in names.items()
    }
    return weights | {f"{ours}.bias": theirs[f"{name}.bias"] for ours, name in names.items()}


def _hypervd(theirs: Weights) -> dict[str, Tensor]:
    weights = {"prototype": theirs["HyperCLS.cls"].flatten(), "bias": theirs["HyperCLS.bias"]}
    layers = {f"fusion.visual.layers.{i}": f"conv1d{i + 1}" for i in (0, 1)}
    for branch, name in (("similarity", "HFSGCN"), ("temporal", "HTRGCN")):
        ours, name = f"branches.{branch}.0.lin", f"{name}.encoder.layers.0.linear"
        layers[f"{ours}.linear"] = f"{name}.weight"
        weights[f"{ours}.log_scale"] = theirs[f"{name}.scale"]
    return weights | _linear_layers(theirs, layers)


def _hlnet(theirs: Weights) -> dict[str, Tensor]:
    layers = {"classifier": "classifier"}
    for i in (0, 1):
        layers[f"fusion.joint.layers.{i}"] = f"conv1d{i + 1}"
        layers[f"online_layers.{i}"] = f"approximator.{2 * i}"

    def first_layers(part: str, dim: int = 0) -> Tensor:
        return torch.cat([theirs[f"gc{number}.{part}"] for number in (1, 3, 5)], dim)

    def by_tap(conv: Tensor) -> Tensor:
        return conv.permute(2, 0, 1).flatten(0, 1)

    weights = {f"second.{i}.weight": theirs[f"gc{2 * i + 2}.weight"].T for i in range(3)}
    weights |= {
        "first.weight": first_layers("weight", dim=1).T,
        "skip.taps.weight": by_tap(first_layers("residual.weight")),
        "skip.bias": first_layers("residual.bias"),
        "online_conv.taps.weight": by_tap(theirs["conv1d_approximator.weight"]),
        "online_conv.bias": theirs["conv1d_approximator.bias"],
    }
    return weights | _linear_layers(theirs, layers)
