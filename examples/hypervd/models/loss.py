"""Learning from one label a video."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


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
    return F.binary_cross_entropy_with_logits(pooled, labels.to(pooled.dtype))


def video_logits(logits: Tensor, ptr: Tensor, *, q: int = 16, pool: str = "logits") -> Tensor:
    """One logit for each video, from its highest snippets."""
    lengths = ptr.diff()
    if q < 1 or pool not in ("logits", "scores"):
        raise ValueError(f"q must be at least 1 and pool 'logits' or 'scores', got {q}, {pool!r}")
    if logits.dim() != 1 or ptr[0] != 0 or ptr[-1] != len(logits) or (lengths < 1).any():
        raise ValueError(f"ptr must rise from 0 to N for logits [N], got {list(logits.shape)}")
    counts = torch.minimum(lengths // q + 1, lengths)
    positions = torch.arange(int(lengths.max()), device=logits.device)
    padded = logits.new_full((len(lengths), len(positions)), -math.inf)
    padded = padded.masked_scatter(positions < lengths[:, None], logits)
    highest = padded.topk(int(counts.max())).values
    unused = positions[: highest.size(1)] >= counts[:, None]
    highest = highest.masked_fill(unused, 0)
    if pool == "logits":
        return highest.sum(dim=1) / counts

    def log_total_score(z: Tensor) -> Tensor:
        return F.logsigmoid(z).masked_fill(unused, -math.inf).logsumexp(dim=1)

    return log_total_score(highest) - log_total_score(-highest)  # exact where scores saturate
