"""CPU kernels, written in Python and compiled by LLVM (llvmlite) for each width at first use."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .dropout import dropout
from .language import FLOATS, MAX_WIDTH
from .launch import run
from .linear import beats_blas, linear_gradient_stages, linear_stages, takes_linear
from .matmul import square_matmul
from .memory import empty
from .nonzero import nonzero_edges
from .pairwise import scaled_cdist, scaled_edge_distance
from .rows import PREFERS_DOUBLE, RowKernel
from .scan import decaying_sum
from .search import any_head_above, close_pairs
from .sort import copy_edges, edges_differ
from .sparse import peaks, sddmm, spmm, spmm_stage

__all__ = [
    "PREFERS_DOUBLE",
    "MAX_WIDTH",
    "RowKernel",
    "close_pairs",
    "copy_edges",
    "decaying_sum",
    "dropout",
    "edges_differ",
    "empty",
    "any_head_above",
    "linear_gradient_stages",
    "linear_stages",
    "nonzero_edges",
    "peaks",
    "run",
    "scaled_cdist",
    "scaled_edge_distance",
    "sddmm",
    "spmm",
    "spmm_stage",
    "square_matmul",
]

NAME = "llvm"
OPAQUE = ("rows", "sparse", "linear", "linear_rows", "sparse_rows", "group_sums", "join")
ROW_DTYPES = (torch.float32, torch.float64, torch.bfloat16)
_SUM_DTYPES = (torch.float32, torch.float64)


def obstacle(device: torch.device) -> str | None:
    """Why the kernels cannot run on ``device``, if so."""
    return None if device.type == "cpu" else "it takes CPU tensors only"


def _takes_sparse(x: Tensor, *_: Tensor | None) -> bool:
    return x.dtype in _SUM_DTYPES and 0 < math.prod(x.shape[1:]) <= 2 * MAX_WIDTH


def _takes_points(x: Tensor, *others: Tensor | None) -> bool:
    fits = x.dim() in (2, 3) and x.dtype in _SUM_DTYPES and 0 < math.prod(x.shape[1:]) < MAX_WIDTH
    return fits and all(other is None or other.dtype in _SUM_DTYPES for other in others)


def _takes_alike(first: Tensor, *others: Tensor) -> bool:
    alike = all(x.dtype == first.dtype and x.shape[:-1] == first.shape[:-1] for x in others)
    width = sum(x.size(-1) for x in (first, *others))
    return alike and first.dtype in _SUM_DTYPES and width <= MAX_WIDTH


def _takes_square(x: Tensor, adj: Tensor) -> bool:
    fits = x.dtype == torch.float32 and x.numel() > 0 and x.size(-1) <= MAX_WIDTH
    return fits and adj.shape == (*x.shape[:-1], x.size(-2))


def _takes_edges(x: Tensor, y: Tensor, edge_index: Tensor) -> bool:
    """With fewer edges than this, gathering their rows is the quicker way."""
    return x.size(-1) < MAX_WIDTH and 2 * edge_index.size(1) >= len(x) + len(y)


TAKES: dict[str, Callable[..., bool]] = {
    "rows": lambda *_: True,
    "float32_sums": lambda *points: all(x.dtype == torch.float32 for x in points),
    "sparse": _takes_sparse,
    "sample": lambda x, *_: x.dtype == torch.float32 and 1 < x.size(-1) <= MAX_WIDTH,
    "edges": lambda index, *_: index.dim() == 2,
    "peaks": _takes_sparse,
    "linear": beats_blas,
    "linear_rows": takes_linear,
    "sparse_rows": _takes_points,
    "group_sums": lambda x, *others: x.dim() == 2 and _takes_points(x, *others),
    "join": _takes_alike,
    "nonzero_edges": lambda x, adj, *_: _takes_square(x, adj) and adj.dtype == x.dtype,
    "square_matmul": _takes_square,
    "dropout": lambda x, *_: x.dtype in ROW_DTYPES and FLOATS <= x.numel() < 2**31,
    "cdist": lambda *_: True,
    "edge_distance": _takes_edges,
    "scan": lambda x, *_: x.dtype in _SUM_DTYPES and 0 < x.size(1) <= MAX_WIDTH,
    "close_pairs": lambda x, *_: x.numel() > 0 and x.size(1) <= MAX_WIDTH,
}
