"""HL-Net's equations on padded batches and dense T x T graphs, in plain torch.

It is the baseline of ``hlnet_speed.py``, with no loop over videos. In float64 it is also the
tests' reference. Weights have the names and shapes of the authors' file.
"""

import math

import torch
import torch.nn.functional as F
from hypervd_dense import Weights
from torch import Tensor


def dense_logits(
    weights: Weights, features: Tensor, lengths: Tensor, dropout: float = 0.0
) -> tuple[Tensor, Tensor]:
    """The offline and the online logits ``[B, T]``, of both streams joined, ``[B, T, 1152]``."""

    def linear(name: str, x: Tensor) -> Tensor:
        return F.linear(x, weights[f"{name}.weight"].flatten(1), weights[f"{name}.bias"])

    def conv(name: str, x: Tensor, before: int) -> Tensor:
        x = F.pad(x.mT, (before, 4 - before))
        return F.conv1d(x, weights[f"{name}.weight"], weights[f"{name}.bias"]).mT

    def activate(x: Tensor) -> Tensor:
        return F.dropout(x.relu(), dropout)

    steps = torch.arange(features.size(1), device=features.device)
    real = _real(features, lengths).unsqueeze(1)
    x = activate(linear("conv1d2", activate(linear("conv1d1", features)))) * real.mT
    hidden = linear("approximator.2", linear("approximator.0", x).relu()).relu()
    online = conv("conv1d_approximator", hidden, before=4)

    unit, scores = F.normalize(features, dim=-1), online.detach().sigmoid()
    alike = F.threshold(unit @ unit.mT, 0.7, 0)
    scored_alike = ((0.5 - (scores - scores.mT).abs()) / 0.1).sigmoid()
    graphs = {
        1: alike.masked_fill(~real, -math.inf).softmax(dim=-1),
        3: (-(steps[:, None] - steps).abs().to(x.dtype) / math.e).exp() * real,
        5: scored_alike.masked_fill(~real, -math.inf).softmax(dim=-1),
    }
    outputs = []
    for n, graph in graphs.items():
        h = activate(graph @ (x @ weights[f"gc{n}.weight"]) + conv(f"gc{n}.residual", x, before=2))
        outputs.append(activate(graph @ (h @ weights[f"gc{n + 1}.weight"]) + h))
    return linear("classifier", torch.cat(outputs, dim=-1)).squeeze(-1), online.squeeze(-1)


def dense_loss(offline: Tensor, online: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
    real, counts = _real(offline, lengths), lengths // 16 + 1
    loss = 5 * (-offline.detach().sigmoid() * F.logsigmoid(online) * real).sum(1) / real.sum(1)
    for logits in (offline, online):
        highest = logits.masked_fill(~real, -math.inf).topk(int(counts.max())).values
        chosen = _real(highest, counts)
        pooled = highest.where(chosen, 0).sum(1) / chosen.sum(1)
        loss = loss + F.binary_cross_entropy_with_logits(pooled, labels, reduction="none")
    return loss.mean()


def _real(padded: Tensor, lengths: Tensor) -> Tensor:
    steps = torch.arange(padded.size(1), device=padded.device)
    return steps < lengths.to(padded.device, non_blocking=True)[:, None]
