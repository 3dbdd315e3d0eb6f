"""The five ways to join the visual and the audio stream."""

import torch
from torch import Tensor, nn

from lorentzgnn.nn import FastDropout, FastLinear
from lorentzgnn_hypervd.settings import ModelSettings

NEGATIVE_SLOPE = 0.01


class Perceptron(nn.Module):
    """Linear layers, each followed by LeakyReLU (in HL-Net, ReLU) and dropout."""

    def __init__(self, *widths: int, settings: ModelSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(map(FastLinear, widths, widths[1:], strict=False))
        slope = 0.0 if settings.model == "hlnet" else NEGATIVE_SLOPE
        self.activation = FastDropout(settings.dropout, negative_slope=slope)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = self.activation(layer(x))
        return x


def _join(visual: Tensor, audio: Tensor | None) -> Tensor:
    return visual if audio is None else torch.cat([visual, audio], dim=-1)


class DetourFusion(nn.Module):
    """Only the visual stream is transformed; the audio is appended as it is."""

    def __init__(self, s: ModelSettings) -> None:
        super().__init__()
        self.visual = Perceptron(s.visual_dim, s.hidden, s.width // 2, settings=s)
        self.out_channels = s.width // 2 + s.audio_dim

    def forward(self, visual: Tensor, audio: Tensor | None) -> Tensor:
        return _join(self.visual(visual), audio)


class ConcatFusion(nn.Module):
    """Two layers on both streams joined."""

    def __init__(self, s: ModelSettings) -> None:
        super().__init__()
        self.joint = Perceptron(s.visual_dim + s.audio_dim, s.hidden, s.width, settings=s)
        self.out_channels = s.width

    def forward(self, visual: Tensor, audio: Tensor | None) -> Tensor:
        return self.joint(_join(visual, audio))


class AdditiveFusion(nn.Module):
    """``f(a) + f(v)``."""

    def __init__(self, s: ModelSettings) -> None:
        super().__init__()
        self.visual = Perceptron(s.visual_dim, s.hidden, s.width, settings=s)
        self.audio = Perceptron(s.audio_dim, s.width, settings=s)
        self.out_channels = s.width

    def forward(self, visual: Tensor, audio: Tensor) -> Tensor:
        return self.visual(visual) + self.audio(audio)


class GatedFusion(nn.Module):
    """``W(sigmoid(Ua) * Vv)``."""

    def __init__(self, s: ModelSettings) -> None:
        super().__init__()
        self.visual = FastLinear(s.visual_dim, s.hidden)
        self.gate = FastLinear(s.audio_dim, s.hidden)
        self.joint = FastLinear(s.hidden, s.width)
        self.out_channels = s.width

    def forward(self, visual: Tensor, audio: Tensor) -> Tensor:
        return self.joint(self.gate(audio).sigmoid() * self.visual(visual))


class BilinearFusion(nn.Module):
    """``Ua`` joined to ``Vv``."""

    def __init__(self, s: ModelSettings) -> None:
        super().__init__()
        self.visual = FastLinear(s.visual_dim, s.width // 2)
        self.audio = FastLinear(s.audio_dim, s.width - s.width // 2)
        self.out_channels = s.width

    def forward(self, visual: Tensor, audio: Tensor) -> Tensor:
        return _join(self.visual(visual), self.audio(audio))


Fusion = DetourFusion | ConcatFusion | AdditiveFusion | GatedFusion | BilinearFusion
FUSIONS: dict[str, type[Fusion]] = {
    "detour": DetourFusion,
    "concat": ConcatFusion,
    "additive": AdditiveFusion,
    "gated": GatedFusion,
    "bilinear": BilinearFusion,
}
