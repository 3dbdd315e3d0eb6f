"""Every primitive in torch's own operations: the definition that kernels are tested against.

It runs on any device. Its functions are differentiable by torch, except those of ``TAKES``, which
keep their memory bounded and leave gradients to the op that calls them.
"""

from collections.abc import Callable

import torch

from .messages import messages
from .neighbours import Groups, Lists
from .pairwise import scaled_cdist
from .scan import decaying_sum
from .search import close_pairs, tiles
from .segments import segment_top, segment_totals
from .sort import Csr, Edges, group_by, sort_edges
from .sparse import gathered_sddmm, gathered_spmm, peaks, sddmm, spmm

__all__ = [
    "Csr",
    "Edges",
    "Groups",
    "Lists",
    "close_pairs",
    "decaying_sum",
    "gathered_sddmm",
    "gathered_spmm",
    "group_by",
    "messages",
    "peaks",
    "scaled_cdist",
    "sddmm",
    "segment_top",
    "segment_totals",
    "sort_edges",
    "spmm",
    "tiles",
]

NAME = "torch"
OPAQUE = ("sparse",)
TAKES: dict[str, Callable[..., bool]] = {"sparse": lambda x, *_: x.is_floating_point()}


def obstacle(device: torch.device) -> str | None:
    """Nothing: torch runs on every device."""
    return None
