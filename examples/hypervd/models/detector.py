"""What HyperVD and HL-Net share: their inputs, their fusion, loading and calibration."""

import dataclasses
import os
from abc import ABC, abstractmethod
from itertools import repeat
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from lorentzgnn import Manifold
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.models.calibration import Calibration
from lorentzgnn_hypervd.models.checkpoint import Checkpoint
from lorentzgnn_hypervd.models.fusion import FUSIONS
from lorentzgnn_hypervd.models.inputs import InputMap
from lorentzgnn_hypervd.models.loss import mean_mil_loss
from lorentzgnn_hypervd.settings import ModelSettings

_FUSION_BLOCK_ROWS = 2048


class Detector(nn.Module, ABC):
    """A model whose ``forward(visual, audio, ptr)`` gives a logit for each packed snippet."""

    kind: ClassVar[str]  # the value of the setting ``model``
    manifold: Manifold
    calibration = Calibration()

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        if settings.model != self.kind:
            raise InputError(f"model must be {self.kind} here, not {settings.model!r}")
        self.settings = settings

    def _add_fusion(self) -> None:
        """Not in ``__init__``, since stored runs depend on the order of the parameters."""
        s = self.settings
        self.visual_map = InputMap(
            s.visual_dim,
            s.input_std,
            root=s.root,
            motion=s.motion,
            scene=s.subtract_scene,
            window=s.window if s.live else None,
        )
        self.audio_map = InputMap(s.audio_dim, s.input_std if s.audio_dim else 0)
        mapped = dataclasses.replace(s, visual_dim=self.visual_map.out_channels)
        self.fusion = FUSIONS[s.fusion](mapped)

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many earlier rows :meth:`classify` reads, if the model is live."""

    @abstractmethod
    def classify(self, embedded: Tensor, ptr: Tensor) -> Tensor:
        """For a live model, its logits from the rows that :meth:`embed` gave."""

    @abstractmethod
    def encode(self, visual: Tensor, audio: Tensor | None, ptr: Tensor) -> list[Tensor]:
        """Each branch's output: a point on the ``manifold`` for every snippet."""

    @abstractmethod
    def _heads(
        self, visual: Tensor, audio: Tensor | None, ptr: Tensor, per_branch: bool
    ) -> tuple[list[Tensor], Tensor | float]:
        """The logits that the labels judge, and any further loss."""

    def loss(
        self,
        visual: Tensor,
        audio: Tensor | None,
        ptr: Tensor,
        labels: Tensor,
        *,
        per_branch: bool = False,
        **pooling: Any,
    ) -> Tensor:
        """What training lowers. ``pooling`` is ``q`` and ``pool`` of :func:`mil_loss`."""
        heads, loss = self._heads(visual, audio, ptr, per_branch)
        return loss + torch.stack([mean_mil_loss(z, ptr, labels, **pooling) for z in heads]).sum()

    def rate_shares(self) -> dict[float, list[nn.Parameter]]:
        """The parameters, by the share of the learning rate that they get."""
        return {1.0: list(self.parameters())}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load a run folder, one of our checkpoints or the authors' file, ready to score."""
        return cls.from_checkpoint(Checkpoint.read(Path(path)))

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> Self:
        checkpoint.require_model(cls.kind)
        with torch.random.fork_rng(devices=[]):
            model = cls(checkpoint.model)
        model.take_weights(checkpoint)
        model.calibration = checkpoint.calibration or Calibration()
        return model.eval()

    def take_weights(self, checkpoint: Checkpoint) -> None:
        try:
            self.load_state_dict(checkpoint.weights)
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{checkpoint.path}: the weights do not fit: {cause}") from None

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
                input_map.fit(rows, ptr)

    def embed(self, visual: Tensor, audio: Tensor | None, ptr: Tensor) -> Tensor:
        """The fused streams."""
        audio = self._check_input(visual, audio)
        # With nothing to keep for a backward pass, the wide hidden layer can stay in the cache.
        size = len(visual) if torch.is_grad_enabled() or visual.is_cuda else _FUSION_BLOCK_ROWS
        sounds = repeat(None) if audio is None else self.audio_map.blocks(audio, ptr, size)
        fused = list(
            map(self._fuse, self.visual_map.blocks(visual, ptr, size), sounds, strict=False)
        )
        return fused[0] if len(fused) == 1 else torch.cat(fused)

    def _fuse(self, visual: Tensor, audio: Tensor | None) -> Tensor:
        return self.fusion(visual, audio)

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
