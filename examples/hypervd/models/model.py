"""The model of Peng et al., arXiv 2305.18797, and the variants that their paper compares."""

import dataclasses
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lorentzgnn import Euclidean, Lorentz, Poincare, use_backend
from lorentzgnn.graphs import SimilarityGraph, TemporalGraph
from lorentzgnn.nn import DenseHyperConv, DenseTangentConv, FastDropout, ToManifold
from lorentzgnn.ops import checked_ptr
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.models.calibration import Calibration
from lorentzgnn_hypervd.models.checkpoint import Checkpoint
from lorentzgnn_hypervd.models.fusion import FUSIONS, NEGATIVE_SLOPE
from lorentzgnn_hypervd.models.inputs import InputMap, continues
from lorentzgnn_hypervd.settings import ModelSettings

MAX_NORM = 10.0
_FUSION_BLOCK_ROWS = 2048


def _released_conv(*args: Any, **options: Any) -> DenseHyperConv:
    """A conv with the released code's first weights: uniform, and blind to the time coordinate."""
    conv = DenseHyperConv(*args, **options)
    weight = conv.lin.linear.weight.detach()
    weight.uniform_(-(len(weight) ** -0.5), len(weight) ** -0.5)[:, 0] = 0
    return conv


class HyperVD(nn.Module):
    """Scores each snippet of a video for violence.

    The streams are fused and mapped to the manifold. One branch then mixes similar snippets, and
    another mixes snippets that are close in time. A classifier reads both.

    Args:
        settings: The architecture; by default the released one.
        **changes: Fields of :class:`ModelSettings` to change, such as ``fusion="gated"``.

    Shapes:
        - input: ``visual [N, visual_dim]``, ``audio [N, audio_dim]`` or ``None``, and
          ``ptr [B + 1]``: video ``b`` has the rows from ``ptr[b]`` up to ``ptr[b + 1]``.
        - output: logits ``[N]``
    """

    calibration = Calibration()

    def __init__(self, settings: ModelSettings | None = None, **changes: Any) -> None:
        super().__init__()
        self.settings = s = dataclasses.replace(settings or ModelSettings(), **changes)
        if s.geometry == "euclidean":
            self.manifold = Euclidean()
        else:
            curved = Lorentz if s.geometry == "lorentz" else Poincare
            self.manifold = curved(s.curvature, learnable=s.learn_curvature)
        self.visual_map = InputMap(s.visual_dim, s.input_std, root=s.root, motion=s.motion)
        self.audio_map = InputMap(s.audio_dim, s.input_std if s.audio_dim else 0)
        mapped = dataclasses.replace(s, visual_dim=self.visual_map.out_channels)
        self.fusion = FUSIONS[s.fusion](mapped)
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

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> HyperVD:
        """Load a run folder, one of our checkpoints or the authors' file, ready to score."""
        return cls.from_checkpoint(Checkpoint.read(Path(path)))

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> HyperVD:
        with torch.random.fork_rng(devices=[]):
            model = cls(checkpoint.model)
        try:
            model.load_state_dict(checkpoint.weights)
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{checkpoint.path}: the weights do not fit: {cause}") from None
        model.calibration = checkpoint.calibration or Calibration()
        return model.eval()

    def scores(self, logits: Tensor) -> Tensor:
        """What ``hypervd predict`` writes for logits ``[N]``, or ``[crops, N]``, in float64."""
        rows = torch.atleast_2d(logits).detach().cpu().double().numpy()
        return torch.from_numpy(self.calibration.scores(rows)).to(logits.device)

    @property
    def event_threshold(self) -> float:
        """The least of the :meth:`scores` that counts as an event."""
        return self.calibration.threshold

    def fit_inputs(self, visual: Tensor, audio: Tensor | None, ptr: Tensor) -> None:
        """With ``input_std``, take each stream's mean and scale from these training videos."""
        for input_map, rows in ((self.visual_map, visual), (self.audio_map, audio)):
            if input_map.std and rows is not None:
                input_map.fit(rows, continues(ptr.to(rows.device), len(rows)))

    def forward(
        self, visual: Tensor, audio: Tensor | None, ptr: Tensor, *, per_branch: bool = False
    ) -> Tensor:
        """``per_branch`` gives each branch's logits, ``[branches, N]``. Their mean is the whole."""
        outputs = self.encode(visual, audio, ptr)
        if not isinstance(self.manifold, Lorentz):
            outputs = [self.manifold.to_euclidean(x) for x in outputs]
        weights = torch.cat([-self.prototype[:1], self.prototype[1:]]).chunk(len(outputs))
        # The inner product's terms nearly cancel, which half precision cannot bear.
        with torch.autocast(visual.device.type, enabled=False):
            parts = torch.stack(
                [self.activation(x) @ w for x, w in zip(outputs, weights, strict=True)]
            )
        product = len(parts) * parts if per_branch else parts.sum(dim=0)
        return self.settings.epsilon * (1 + product) + self.bias

    def encode(self, visual: Tensor, audio: Tensor | None, ptr: Tensor) -> list[Tensor]:
        """Each branch's output: a point on the manifold for every snippet."""
        points = self._embed(visual, self._check_input(visual, audio), ptr)
        outputs = []
        for name, convs in self.branches.items():
            x, graph = points, self._make_graph(name, points, ptr)
            for conv in convs.children():
                x = conv(x, graph)
            outputs.append(x)
        return outputs

    def _embed(self, visual: Tensor, audio: Tensor | None, ptr: Tensor) -> Tensor:
        linked = continues(checked_ptr(ptr, len(visual), visual.device), len(visual))

        def embed_block(start: int, stop: int) -> Tensor:
            first = max(start - 1, 0)  # the changes over time need a row more on either side
            mapped = self.visual_map(visual[first : stop + 1], linked[first : stop + 1])
            sound = None if audio is None else self.audio_map(audio[start:stop], linked[start:stop])
            return self.to_manifold(self.fusion(mapped[start - first : stop - first], sound))

        # With nothing to keep for a backward pass, the wide hidden layer can stay in the cache.
        size = _FUSION_BLOCK_ROWS
        if torch.is_grad_enabled() or visual.is_cuda or len(visual) <= size:
            return embed_block(0, len(visual))
        return torch.cat([embed_block(at, at + size) for at in range(0, len(visual), size)])

    def _make_graph(self, name: str, x: Tensor, ptr: Tensor) -> SimilarityGraph | TemporalGraph:
        s = self.settings
        if name == "similarity":
            return SimilarityGraph(
                x, ptr, self.manifold, threshold=s.threshold, similarity=s.similarity
            )
        bandwidth = s.bandwidth if self.log_bandwidth is None else self.log_bandwidth.exp()
        return TemporalGraph(ptr, bandwidth=bandwidth, gamma=s.gamma)

    def _check_input(self, visual: Tensor, audio: Tensor | None) -> Tensor | None:
        """Return the audio that the model uses."""
        s = self.settings
        if visual.dim() != 2 or visual.size(1) != s.visual_dim:
            raise ValueError(f"visual must be [N, {s.visual_dim}], got {list(visual.shape)}")
        if not s.audio_dim:
            return None
        if audio is None or audio.shape != (len(visual), s.audio_dim):
            found = None if audio is None else list(audio.shape)
            raise ValueError(f"audio must be [{len(visual)}, {s.audio_dim}], got {found}")
        return audio
