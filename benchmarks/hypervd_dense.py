"""HyperVD's equations on padded batches and dense T x T graphs, in plain torch.

It is the baseline of ``hypervd_speed.py``. In float64 it is also the tests' reference.
"""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Weights = Mapping[str, Tensor]


def pad(packed: Tensor, ptr: Tensor) -> Tensor:
    return pad_sequence(list(packed.split(ptr.diff().tolist())), batch_first=True)


def dense_logits(
    weights: Weights, visual: Tensor, audio: Tensor, lengths: Tensor, dropout: float = 0.0
) -> Tensor:
    """Logits ``[B, T]`` of the released model, given ``HyperVD``'s named parameters."""
    h = visual
    for layer in ("fusion.visual.layers.0", "fusion.visual.layers.1"):
        h = F.dropout(F.leaky_relu(_linear(weights, layer, h)), dropout)
    h = torch.cat([h, audio], dim=-1)
    norm = h.norm(dim=-1, keepdim=True).clamp_min(1e-12)
    radius = norm.clamp_max(10)
    x = torch.cat([radius.cosh(), h * (radius.sinh() / norm)], dim=-1)

    steps = torch.arange(x.size(1), device=x.device)
    gaps = (steps[:, None] - steps).abs().to(x.dtype)
    padding = (steps >= lengths.to(x.device, non_blocking=True)[:, None])[:, None, :]
    cosh = -x @ _flip_time(x).mT
    distance = cosh.clamp_min(1 + torch.finfo(x.dtype).eps).acosh().masked_fill(gaps == 0, 0)
    similarity = F.threshold((-distance).exp(), 0.8, 0)
    graphs = {
        "similarity": similarity.masked_fill(padding, -math.inf).softmax(dim=-1),
        "temporal": (-gaps / math.e).exp().masked_fill(padding, 0),
    }

    outputs = []
    for name, graph in graphs.items():
        z = _linear(weights, f"branches.{name}.0.lin.linear", F.dropout(x, dropout))
        time = weights[f"branches.{name}.0.lin.log_scale"].exp() * z[..., :1].sigmoid() + 1.1
        space = F.normalize(z[..., 1:], dim=-1) * (time.square() - 1).sqrt()
        total = graph @ torch.cat([time, space], dim=-1)
        squared_norm = -(total * _flip_time(total)).sum(dim=-1, keepdim=True)
        outputs.append(total / squared_norm.clamp_min(1e-12).sqrt())
    h = F.dropout(F.leaky_relu(torch.cat(outputs, dim=-1)), dropout)
    return 2 + 2 * (h @ _flip_time(weights["prototype"])) + weights["bias"]


def dense_loss(logits: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
    rows = zip(logits, lengths.tolist(), strict=True)
    pooled = torch.stack(
        [row[:length].topk(length // 16 + 1).values.mean() for row, length in rows]
    )
    return F.binary_cross_entropy_with_logits(pooled, labels)


def _linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def _flip_time(x: Tensor) -> Tensor:
    return torch.cat([-x[..., :1], x[..., 1:]], dim=-1)
