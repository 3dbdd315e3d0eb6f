"""CPU kernels, written in Python and compiled by LLVM (llvmlite) for each width at first use."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .dropout import dropout
from .language import FLOATS, MAX_WIDTH
from .matmul import beats_blas, linear, square_matmul, weight_gradient
from .memory import empty
from .pairwise import scaled_cdist, scaled_edge_distance
from .rows import ALWAYS_DOUBLE, row_kernel
from .scan import decaying_sum
from .search import close_pairs
from .sparse import peaks, sddmm, spmm

__all__ = [
    "ALWAYS_DOUBLE",
    "MAX_WIDTH",
    "close_pairs",
    "decaying_sum",
    "dropout",
    "empty",
    "linear",
    "peaks",
    "row_kernel",
    "scaled_cdist",
    "scaled_edge_distance",
    "sddmm",
    "spmm",
    "square_matmul",
    "weight_gradient",
]

NAME = "llvm"
OPAQUE = ("sparse",)
ROW_DTYPES = (torch.float32, torch.float64, torch.bfloat16)
_SUM_DTYPES = (torch.float32, torch.float64)


def obstacle(device: torch.device) -> str | None:
    """Why the kernels cannot run on ``device``, if so."""
    return None if device.type == "cpu" else "it takes CPU tensors only"


def _takes_sparse(x: Tensor, *_: Tensor | None) -> bool:
    return x.dtype in _SUM_DTYPES and 0 < math.prod(x.shape[1:]) <= 2 * MAX_WIDTH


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
    "peaks": _takes_sparse,
    "linear": beats_blas,
    "square_matmul": _takes_square,
    "dropout": lambda x, *_: x.dtype in ROW_DTYPES and FLOATS <= x.numel() < 2**31,
    "cdist": lambda *_: True,
    "edge_distance": _takes_edges,
    "scan": lambda x, *_: x.dtype in _SUM_DTYPES and 0 < x.size(1) <= MAX_WIDTH,
    "close_pairs": lambda x, *_: x.numel() > 0 and x.size(1) <= MAX_WIDTH,
}
