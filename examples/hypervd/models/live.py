"""Scoring a video while it arrives."""

import numpy as np
import torch
from torch import Tensor

from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.models.detector import Detector


class LiveScorer:
    """Scores one snippet at a time as ``hypervd predict`` does, in constant time and memory.

    Args:
        model: One trained with ``--live``. It is put in evaluation mode.
    """

    def __init__(self, model: Detector) -> None:
        if not model.settings.live:
            raise InputError(
                "the model looks ahead, so it cannot score live; train one with `train --live`"
            )
        self.model = model.eval()
        self.reset()

    def reset(self) -> None:
        """Forget the past, as at the start of a video."""
        # Both are [crops, snippets, width]: the inputs and the embedded rows that are within reach.
        self._past: tuple[Tensor, Tensor] | None = None

    @torch.no_grad()
    def push(self, visual: Tensor | np.ndarray, audio: Tensor | np.ndarray | None = None) -> float:
        """The score of the next snippet, from ``visual [crops, D]`` and ``audio [A]``.

        A snippet that is refused leaves the past as it was.
        """
        model, s = self.model, self.model.settings
        rows = self._checked("visual", visual, s.visual_dim).unsqueeze(1)
        crops = len(rows)
        if self._past is not None:
            if len(self._past[0]) != crops:
                raise InputError(f"visual has {crops} crops, after {len(self._past[0])} so far")
            rows = torch.cat([self._past[0], rows], dim=1)[:, -1 - model.visual_map.reach :]
        sound = None
        if s.audio_dim:
            sound = self._checked("audio", audio, s.audio_dim)
            if len(sound) != 1:
                raise InputError(f"audio must be one row, not {len(sound)}")
            sound = sound.repeat(crops * rows.size(1), 1)  # only the newest row's result is used
        embedded = model.embed(rows.flatten(0, 1), sound, _bounds(rows))
        recent = embedded.unflatten(0, (crops, -1))[:, -1:]
        if self._past is not None:
            recent = torch.cat([self._past[1], recent], dim=1)[:, -1 - model.reach :]
        logits = model.classify(recent.flatten(0, 1), _bounds(recent)).view(crops, -1)[:, -1:]
        if not logits.isfinite().all():
            raise FloatingPointError("the model's output for this snippet is not finite")
        self._past = rows, recent
        return model.scores(logits).item()

    def _checked(self, name: str, values: Tensor | np.ndarray | None, width: int) -> Tensor:
        if values is None:
            raise InputError(f"the model needs {name} features")
        # A copy, since the caller may fill its buffer anew.
        rows = values.clone() if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
        rows = torch.atleast_2d(rows.to(next(self.model.fusion.parameters())))
        if rows.shape[1:] != (width,) or not len(rows):
            raise InputError(f"{name} must be rows of width {width}, not {list(rows.shape)}")
        if not rows.isfinite().all():
            raise InputError(f"{name} holds a NaN or an infinity")
        return rows


def _bounds(crops: Tensor) -> Tensor:
    return torch.arange(len(crops) + 1) * crops.size(1)
