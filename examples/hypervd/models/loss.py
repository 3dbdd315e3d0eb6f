"""Learning from one label a video."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lorentzgnn.ops import checked_ptr, segment_top, segment_totals


def mil_loss(
    logits: Tensor, ptr: Tensor, labels: Tensor, *, q: int = 16, pool: str = "logits"
) -> Tensor:
    """The multiple-instance loss: binary cross-entropy on each video's highest snippets.

    Args:
        logits: One for each snippet, ``[N]``, with the videos packed end to end.
        ptr: The videos' bounds, ``[B + 1]``.
        labels: 0 or 1 for each video, ``[B]``.
        q: A video of T snippets is judged by its ``T // q + 1`` highest.
        pool: Average the ``"logits"``, as the released code does, or the ``"scores"``, as the
            paper's text does.
    """
    pooled = video_logits(logits, ptr, q=q, pool=pool)
    return F.binary_cross_entropy_with_logits(pooled, labels.to(pooled))


def mean_mil_loss(logits: Tensor, ptr: Tensor, labels: Tensor, **pooling: Any) -> Tensor:
    """The mean :func:`mil_loss` of several heads, ``[heads, N]``, or that of one."""
    return torch.stack(
        [mil_loss(z, ptr, labels, **pooling) for z in torch.atleast_2d(logits)]
    ).mean()


def imitation_loss(student: Tensor, teacher: Tensor, ptr: Tensor) -> Tensor:
    """HL-Net's ``-s_teacher log s_student``, from logits. Each video counts alike."""
    lengths = ptr.diff().to(student.device, non_blocking=ptr.is_cpu)
    shares = (1 / (lengths.to(student.dtype) * len(lengths))).repeat_interleave(
        lengths, output_size=len(student)
    )
    return -(shares * teacher.detach().sigmoid() * F.logsigmoid(student)).sum()


def video_logits(logits: Tensor, ptr: Tensor, *, q: int = 16, pool: str = "logits") -> Tensor:
    """One logit for each video, from its highest snippets."""
    if q < 1 or pool not in ("logits", "scores"):
        raise ValueError(f"q must be at least 1 and pool 'logits' or 'scores', got {q}, {pool!r}")
    if logits.dim() != 1:
        raise ValueError(f"logits must be [N], got {list(logits.shape)}")
    ptr = checked_ptr(ptr, logits.size(0), logits.device, least=1)
    lengths = ptr.diff()
    counts = torch.minimum(lengths // q + 1, lengths)
    highest = segment_top(logits, ptr, counts)

    def totals(values: Tensor, chosen: Tensor) -> Tensor:
        """For each snippet, the sum of the chosen values of its video."""
        return segment_totals(torch.where(chosen, values, 0).unsqueeze(1), ptr).squeeze(1)

    def log_total_score(z: Tensor) -> Tensor:
        log_scores = F.logsigmoid(z).masked_fill(~highest, -math.inf)
        peak = totals(log_scores.detach(), segment_top(log_scores, ptr, torch.ones_like(counts)))
        return peak + totals((log_scores - peak).exp(), highest).log()

    if pool == "logits":
        return totals(logits, highest).index_select(0, ptr[:-1]) / counts
    # In logs, which stay exact where scores saturate.
    return (log_total_score(logits) - log_total_score(-logits)).index_select(0, ptr[:-1])
