"""HL-Net, of Wu et al., "Not only Look, but also Listen" (ECCV 2020), as in its released code."""

import dataclasses
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lorentzgnn import Euclidean
from lorentzgnn.graphs import AffinityGraph, PackedOperator, TemporalGraph
from lorentzgnn.nn import FastDropout, FastLinear
from lorentzgnn_hypervd.models.detector import Detector
from lorentzgnn_hypervd.models.loss import imitation_loss
from lorentzgnn_hypervd.models.packed_conv import PackedConv
from lorentzgnn_hypervd.settings import ModelSettings, hlnet_architecture

_BRANCHES, _TAPS = 3, 5
_LEAST_NORM = 1e-12
_IMITATION_WEIGHT = 5
_ONLINE_RATE_SHARE = 0.5


def _score_affinity(rows: Tensor, columns: Tensor) -> Tensor:
    """sigmoid((0.5 - |s_i - s_j|) / 0.1)."""
    return (rows - columns.mT).abs_().mul_(-10).add_(5).sigmoid_()


class HLNet(Detector):
    """Scores each snippet from three graphs, and from the past alone with its online head.

    The holistic graph joins snippets whose features are alike, the localised one those that are
    close in time, and the score graph those that the online head scores alike. With ``live=True``,
    ``forward`` is :meth:`online`, and the graphs only teach it.

    Args:
        settings: The architecture; by default the released one.
        **changes: Fields of :class:`ModelSettings` to change, such as ``fusion="detour"``.

    Shapes:
        As in :class:`HyperVD`.
    """

    kind = "hlnet"

    def __init__(self, settings: ModelSettings | None = None, **changes: Any) -> None:
        settings = settings or ModelSettings(**hlnet_architecture(changes.get("fusion", "concat")))
        s = dataclasses.replace(settings, **changes)
        super().__init__(s)
        self.manifold = Euclidean()
        self._add_fusion()
        fused, width = self.fusion.out_channels, s.coordinates
        self.online_layers = nn.ModuleList(
            [FastLinear(fused, 2 * width), FastLinear(2 * width, width)]
        )
        self.online_conv = PackedConv(width, 1, range(1 - _TAPS, 1))
        # The branches' first layers read the same rows, so they lie side by side.
        self.first = FastLinear(fused, _BRANCHES * width, bias=False)
        self.skip = PackedConv(fused, _BRANCHES * width, range(-(_TAPS // 2), _TAPS // 2 + 1))
        self.second = nn.ModuleList(FastLinear(width, width, bias=False) for _ in range(_BRANCHES))
        self.classifier = FastLinear(_BRANCHES * width, 1)
        self.after_first = FastDropout(s.conv_dropout, negative_slope=0)
        self.after_second = FastDropout(s.head_dropout, negative_slope=0)
        self._draw_weights()

    def _draw_weights(self) -> None:
        """Xavier's, with the fans that the layers have when they lie apart."""
        width = self.settings.coordinates
        joined = {self.first: (1, width), self.skip.taps: (_TAPS, width)}
        joined[self.online_conv.taps] = _TAPS, 1
        for layer in self.modules():
            if isinstance(layer, FastLinear):
                taps, outputs = joined.get(layer, (1, layer.out_channels))
                bound = (6 / (taps * (layer.in_channels + outputs))) ** 0.5
                nn.init.uniform_(layer.weight, -bound, bound)

    @property
    def reach(self) -> int:
        return _TAPS - 1

    def rate_shares(self) -> dict[float, list[nn.Parameter]]:
        online = [*self.online_layers.parameters(), *self.online_conv.parameters()]
        others = [weight for weight in self.parameters() if weight not in set(online)]
        return {1.0: others, _ONLINE_RATE_SHARE: online}

    def forward(self, visual: Tensor, audio: Tensor | None, ptr: Tensor) -> Tensor:
        if self.settings.live:
            return self.online(visual, audio, ptr)
        return self._branch_logits(self.encode(visual, audio, ptr)).mean(dim=0)

    def online(self, visual: Tensor, audio: Tensor | None, ptr: Tensor) -> Tensor:
        """The online head's logits ``[N]``, each from a snippet and the four before it.

        ``motion`` and ``subtract_scene`` look ahead, though, unless the model is live.
        """
        return self.classify(self.embed(visual, audio, ptr), ptr)

    def classify(self, embedded: Tensor, ptr: Tensor) -> Tensor:
        x = embedded
        for layer in self.online_layers:
            x = layer(x).relu()
        return self.online_conv(x, ptr).squeeze(1)

    def encode(self, visual: Tensor, audio: Tensor | None, ptr: Tensor) -> list[Tensor]:
        return self._branches_and_online(visual, audio, ptr)[0]

    def _heads(
        self, visual: Tensor, audio: Tensor | None, ptr: Tensor, per_branch: bool
    ) -> tuple[list[Tensor], Tensor | float]:
        outputs, online = self._branches_and_online(visual, audio, ptr)
        parts = self._branch_logits(outputs)
        offline = parts.mean(dim=0)
        imitation = _IMITATION_WEIGHT * imitation_loss(online, offline, ptr)
        return [parts if per_branch else offline, online], imitation

    def _branches_and_online(
        self, visual: Tensor, audio: Tensor | None, ptr: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        s, x = self.settings, self.embed(visual, audio, ptr)
        online = self.classify(x, ptr)
        raw = [visual, audio] if s.audio_dim and audio is not None else [visual]
        graphs: list[PackedOperator] = [
            AffinityGraph(raw, ptr, self._feature_affinity),
            TemporalGraph(ptr, bandwidth=s.bandwidth, gamma=s.gamma),
            AffinityGraph(online.sigmoid().unsqueeze(1), ptr, _score_affinity),
        ]
        sent = self.first(x).to(online.dtype).chunk(_BRANCHES, dim=1)
        skips = self.skip(x, ptr).chunk(_BRANCHES, dim=1)
        outputs = []
        for graph, message, skip, second in zip(graphs, sent, skips, self.second, strict=True):
            h = self.after_first(graph @ message + skip)
            outputs.append(self.after_second(graph @ second(h).to(h.dtype) + h))
        return outputs, online

    def _feature_affinity(self, rows: Tensor, columns: Tensor) -> Tensor:
        row_norms, column_norms = (
            torch.linalg.vector_norm(x, dim=2, keepdim=True).clamp_min(_LEAST_NORM)
            for x in (rows, columns)
        )
        cosine = (rows @ columns.mT).div_(row_norms).div_(column_norms.mT)
        return F.threshold(cosine, self.settings.threshold, 0, inplace=True)

    def _branch_logits(self, outputs: list[Tensor]) -> Tensor:
        """``[branches, N]``, whose mean is the classifier's output."""
        weights = self.classifier.weight[0].chunk(_BRANCHES)
        with torch.autocast(outputs[0].device.type, enabled=False):
            parts = torch.stack([h @ w for h, w in zip(outputs, weights, strict=True)])
        return _BRANCHES * parts + self.classifier.bias
