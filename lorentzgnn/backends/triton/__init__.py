"""GPU kernels in Triton. Those that hold a formula are printed from its record, at first use."""

import math
from collections.abc import Callable, Sequence

import torch
import triton
from torch import Tensor
from torch.torch_version import TorchVersion

if TorchVersion(triton.__version__) < "3.6":
    raise ImportError(f"it needs Triton 3.6 or later, and {triton.__version__} is installed")

from .compiler import INTERPRETED, gpu
from .messages import message_gradients, message_outputs, messages
from .pairwise import scaled_cdist, scaled_edge_distance
from .refresh import refresh
from .rows import PREFERS_DOUBLE, RowKernel, run
from .scan import decaying_sum
from .search import close_lists, list_outputs
from .segments import segment_top
from .sort import sort_edges
from .sparse import sddmm, spmm

__all__ = [
    "PREFERS_DOUBLE",
    "RowKernel",
    "close_lists",
    "decaying_sum",
    "list_outputs",
    "message_gradients",
    "message_outputs",
    "messages",
    "refresh",
    "run",
    "scaled_cdist",
    "scaled_edge_distance",
    "sddmm",
    "segment_top",
    "sort_edges",
    "spmm",
]

NAME = "triton"
OPAQUE = ("rows", "sparse", "messages", "scan", "segment_totals", "segment_top", "close_lists")
MAX_WIDTH = 2050  # a program holds whole rows: 2,048 numbers, a time and a mass
ROW_DTYPES = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
_SUM_DTYPES = (torch.float32, torch.float64)


def obstacle(device: torch.device) -> str | None:
    """Why the kernels cannot run on ``device``, if so."""
    if INTERPRETED:
        return None if device.type in ("cpu", "cuda") else "it takes CUDA and CPU tensors only"
    if device.type != "cuda":
        return "it needs a CUDA or ROCm device, or TRITON_INTERPRET=1 set before Triton is imported"
    if not torch.version.hip and torch.cuda.get_device_capability(device) < (7, 5):
        return "it needs a GPU of compute capability 7.5 or more"
    try:  # Triton builds its launcher with the system's C compiler
        gpu()
    except Exception as error:
        return f"Triton cannot reach the GPU: {error}"
    return None


def empty(shape: Sequence[int], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return like.new_empty(shape, dtype=dtype)


def _takes_rows(x: Tensor, *_: Tensor | None) -> bool:
    fits = 0 < x.size(-1) <= MAX_WIDTH and math.prod(x.shape[1:-1]) > 0
    return fits and x.dtype in ROW_DTYPES


def _takes_all_rows(*tensors: Tensor | None) -> bool:
    return all(x is None or not x.dim() or _takes_rows(x) for x in tensors)


def _takes_sums(x: Tensor, *_: Tensor | None) -> bool:
    return x.dtype in _SUM_DTYPES


def _takes_any(*_: Tensor | None) -> bool:
    return True


TAKES: dict[str, Callable[..., bool]] = {
    "rows": _takes_any,
    "sparse": _takes_rows,
    "edge_sum": _takes_sums,
    "messages": _takes_all_rows,
    "refresh": _takes_any,
    "cdist": _takes_any,
    "edge_distance": lambda x, *_: x.size(-1) < MAX_WIDTH,
    "scan": _takes_sums,
    "segment_totals": _takes_sums,
    "segment_top": _takes_sums,
    "close_lists": _takes_rows,
}
