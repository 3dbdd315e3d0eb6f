"""Products over a graph's edges."""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from ..reference import Edges
from ..trace import TracedRow
from .language import Kernel
from .sort import sort_edges
from .walk import EDGE, NEIGHBOUR, ROW, SOURCE, TARGET


def spmm(
    graph: Edges, x: Tensor, weight: Tensor | None, loops: bool, transpose: bool, exact: bool
) -> Tensor:
    out = x.new_empty((graph.num_rows(transpose), *x.shape[1:]))
    kernel = _spmm(x.dtype, math.prod(x.shape[1:-1]), x.size(-1), weight is not None, loops, exact)
    weights = () if weight is None else (weight.contiguous(),)
    kernel(len(out), graph.sorted_by(sort_edges, transpose), x.contiguous(), *weights, out)
    return out


@cache
def _spmm(
    dtype: torch.dtype, heads: int, width: int, weighted: bool, loops: bool, exact: bool
) -> Kernel:
    kernel = Kernel("spmm", heads)
    x = kernel.array(dtype, width)
    message = kernel.load(x, NEIGHBOUR, exact)
    if weighted:
        message = message * kernel.load(kernel.array(dtype, 1), EDGE, exact)
    (total,) = kernel.fold([message])
    kernel.store(total + kernel.load(x, ROW, exact) if loops else total, dtype)
    return kernel


def sddmm(graph: Edges, a: Tensor, b: Tensor) -> Tensor:
    return along_edges(_dot, graph.edge_index, b, a, a.dtype)


def _dot(source: TracedRow, target: TracedRow) -> TracedRow:
    return (source * target).sum(-1, keepdim=True)


Measure = Callable[[TracedRow, TracedRow], TracedRow]


def along_edges(
    measure: Measure, edge_index: Tensor, source: Tensor, target: Tensor, dtype: torch.dtype
) -> Tensor:
    """One number from the two ends of each edge, for each head. No edge waits for a hub."""
    out = source.new_empty((edge_index.size(1), *source.shape[1:-1]), dtype=dtype)
    heads = math.prod(source.shape[1:-1])
    kernel = _along_edges(measure, source.dtype, heads, source.size(-1), dtype)
    kernel(len(out), None, edge_index.contiguous(), source.contiguous(), target.contiguous(), out)
    return out


@cache
def _along_edges(
    measure: Measure, given: torch.dtype, heads: int, width: int, dtype: torch.dtype
) -> Kernel:
    kernel = Kernel("along_edges", heads)
    kernel.edges()
    ends = [kernel.load(kernel.array(given, width), end) for end in (SOURCE, TARGET)]
    kernel.store(measure(*ends), dtype)
    return kernel
