"""Sums and selections within packed segments."""

import torch
from torch import Tensor


def segment_totals(x: Tensor, ptr: Tensor) -> Tensor:
    segment = torch.repeat_interleave(ptr.diff(), output_size=len(x))
    return (
        x.new_zeros(len(ptr) - 1, *x.shape[1:]).index_add_(0, segment, x).index_select(0, segment)
    )


def segment_top(x: Tensor, ptr: Tensor, counts: Tensor) -> Tensor:
    """On segments padded to one length, which on a GPU means waiting to learn that length."""
    lengths = ptr.diff()
    counts = torch.minimum(counts, lengths)
    positions = torch.arange(int(lengths.max()), device=x.device)
    is_real = positions < lengths[:, None]
    # Real entries are raised above -inf, so that padding never ties with one.
    padded = x.new_full(is_real.shape, -torch.inf)
    padded.masked_scatter_(is_real, x.clamp(min=torch.finfo(x.dtype).min))
    places = padded.topk(max(int(counts.max()), 0)).indices + ptr[:-1, None]
    chosen = places[positions[: places.size(1)] < counts[:, None]]
    return torch.zeros_like(x, dtype=torch.bool).index_fill_(0, chosen, True)
