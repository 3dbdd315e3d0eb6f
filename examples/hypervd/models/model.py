"""The model of Peng et al., arXiv 2305.18797, and the variants that their paper compares."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lorentzgnn import Euclidean, Lorentz, Poincare, use_backend
from lorentzgnn.graphs import SimilarityGraph, TemporalGraph
from lorentzgnn.nn import DenseHyperConv, DenseTangentConv, FastDropout, ToManifold
from lorentzgnn_hypervd.models.detector import Detector
from lorentzgnn_hypervd.models.fusion import NEGATIVE_SLOPE
from lorentzgnn_hypervd.settings import ModelSettings

MAX_NORM = 10.0


def _released_conv(*args: Any, **options: Any) -> DenseHyperConv:
    """A conv with the released code's first weights: uniform, and blind to the time coordinate."""
    conv = DenseHyperConv(*args, **options)
    weight = conv.lin.linear.weight.detach()
    weight.uniform_(-(len(weight) ** -0.5), len(weight) ** -0.5)[:, 0] = 0
    return conv


class HyperVD(Detector):
    """Scores each snippet of a video for violence.

    The streams are fused and mapped to the manifold. One branch then mixes similar snippets, and
    another mixes snippets that are close in time. A classifier reads both. With ``live=True``, both
    look only back, over ``window`` snippets.

    Args:
        settings: The architecture; by default the released one.
        **changes: Fields of :class:`ModelSettings` to change, such as ``fusion="gated"``.

    Shapes:
        - input: ``visual [N, visual_dim]``, ``audio [N, audio_dim]`` or ``None``, and
          ``ptr [B + 1]``: video ``b`` has the rows from ``ptr[b]`` up to ``ptr[b + 1]``.
        - output: logits ``[N]``
    """

    kind = "hypervd"

    def __init__(self, settings: ModelSettings | None = None, **changes: Any) -> None:
        s = dataclasses.replace(settings or ModelSettings(), **changes)
        super().__init__(s)
        if s.geometry == "euclidean":
            self.manifold = Euclidean()
        else:
            curved = Lorentz if s.geometry == "lorentz" else Poincare
            self.manifold = curved(s.curvature, learnable=s.learn_curvature)
        self._add_fusion()
        self.to_manifold = ToManifold(self.manifold, max_norm=MAX_NORM)

        names = ["similarity", "temporal"] if s.branches == "both" else [s.branches]
        self.branches = nn.ModuleDict({name: self._make_branch() for name in names})
        self.log_bandwidth = None
        if s.learn_bandwidth and "temporal" in names:
            self.log_bandwidth = nn.Parameter(torch.tensor(math.log(s.bandwidth)))

        self.activation = FastDropout(s.head_dropout, negative_slope=NEGATIVE_SLOPE)
        joined = s.coordinates * len(names)
        with use_backend(None):  # a model is made on the CPU, whichever back end will train it
            prototype = Lorentz().from_euclidean(torch.randn(joined - 1) / joined**0.5)
        self.prototype = nn.Parameter(prototype)
        self.bias = nn.Parameter(torch.zeros(1))

    def _make_branch(self) -> nn.ModuleList:
        s = self.settings
        width = s.coordinates - self.manifold.ambient_dim(0)
        options: dict[str, Any] = {"root_weight": False, "dropout": s.conv_dropout}
        conv: Callable[..., nn.Module] = DenseTangentConv
        if s.conv == "hyper" or (s.conv == "auto" and s.geometry == "lorentz"):
            conv, options["gate"] = _released_conv, s.gate
        convs = [conv(self.fusion.out_channels, width, self.manifold, **options)]
        options["act"] = nn.LeakyReLU(NEGATIVE_SLOPE)
        convs += [conv(width, width, self.manifold, **options) for _ in range(s.convs - 1)]
        return nn.ModuleList(convs)

    @property
    def reach(self) -> int:
        return self.settings.convs * (self.settings.window - 1)

    def forward(
        self, visual: Tensor, audio: Tensor | None, ptr: Tensor, *, per_branch: bool = False
    ) -> Tensor:
        """``per_branch`` gives each branch's logits, ``[branches, N]``. Their mean is the whole."""
        return self.classify(self.embed(visual, audio, ptr), ptr, per_branch=per_branch)

    def _heads(
        self, visual: Tensor, audio: Tensor | None, ptr: Tensor, per_branch: bool
    ) -> tuple[list[Tensor], Tensor | float]:
        return [self(visual, audio, ptr, per_branch=per_branch)], 0.0

    def classify(self, embedded: Tensor, ptr: Tensor, *, per_branch: bool = False) -> Tensor:
        outputs = self._convolve(embedded, ptr)
        if not isinstance(self.manifold, Lorentz):
            outputs = [self.manifold.to_euclidean(x) for x in outputs]
        weights = torch.cat([-self.prototype[:1], self.prototype[1:]]).chunk(len(outputs))
        # The inner product's terms nearly cancel, which half precision cannot bear.
        with torch.autocast(embedded.device.type, enabled=False):
            parts = torch.stack(
                [self.activation(x) @ w for x, w in zip(outputs, weights, strict=True)]
            )
        product = len(parts) * parts if per_branch else parts.sum(dim=0)
        return self.settings.epsilon * (1 + product) + self.bias

    def encode(self, visual: Tensor, audio: Tensor | None, ptr: Tensor) -> list[Tensor]:
        return self._convolve(self.embed(visual, audio, ptr), ptr)

    def _convolve(self, points: Tensor, ptr: Tensor) -> list[Tensor]:
        outputs = []
        for name, convs in self.branches.items():
            x, graph = points, self._make_graph(name, points, ptr)
            for conv in convs.children():
                x = conv(x, graph)
            outputs.append(x)
        return outputs

    def _fuse(self, visual: Tensor, audio: Tensor | None) -> Tensor:
        return self.to_manifold(self.fusion(visual, audio))

    def _make_graph(self, name: str, x: Tensor, ptr: Tensor) -> SimilarityGraph | TemporalGraph:
        s = self.settings
        window = s.window if s.live else None
        if name == "similarity":
            return SimilarityGraph(
                x, ptr, self.manifold, threshold=s.threshold, similarity=s.similarity, window=window
            )
        bandwidth = s.bandwidth if self.log_bandwidth is None else self.log_bandwidth.exp()
        return TemporalGraph(ptr, bandwidth=bandwidth, gamma=s.gamma, window=window)
