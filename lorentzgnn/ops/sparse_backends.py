"""The sparse products on each backend: our CPU kernels, torch's CSR kernels, and plain gathers."""

import math
import warnings

import torch
from torch import Tensor

from .graph import Graph
from .jit import empty, kernels_apply, sparse_kernels
from .jit.dispatch import MAX_WIDTH
from .prepare import prepare_graph, trusted

_GATHER_AT_ONCE = 1 << 24  # numbers


def fits_kernel(x: Tensor) -> bool:
    return (
        kernels_apply(x)
        and x.dtype in (torch.float32, torch.float64)
        and 0 < math.prod(x.shape[1:]) <= 2 * MAX_WIDTH
    )


def _layout(x: Tensor) -> tuple[torch.dtype, int, int]:
    return x.dtype, x.size(1) if x.dim() == 3 else 1, x.size(-1)


def _row_cost(graph: Graph, rows: int, x: Tensor) -> int:
    return (graph.num_edges // (rows or 1) + 2) * (x.numel() // (x.size(0) or 1) + 8) // 2


def _ready(graph: Graph, *tensors: Tensor | None) -> Graph:
    for x in tensors:
        if x is not None and x.device != graph.edge_index.device:
            raise ValueError(
                f"The edges are on {graph.edge_index.device}, the values on {x.device}"
            )
    return trusted(graph)


def spmm(
    graph: Graph, x: Tensor, weight: Tensor | None, loops: bool, transpose: bool, exact: bool
) -> Tensor:
    rows = graph.num_rows(transpose)
    if torch.compiler.is_compiling():
        sizes = graph.num_sources, graph.num_targets
        return _spmm_op(graph.edge_index, *sizes, x, weight, loops, transpose, exact)
    graph = _ready(graph, x, weight)
    if not fits_kernel(x):
        out = _csr_spmm(graph, x, weight, transpose)
        return out.add_(x) if loops else out
    out = empty((rows, *x.shape[1:]), x.dtype)
    kernel = sparse_kernels.spmm(*_layout(x), weight is not None, loops, exact)
    weight = weight if weight is None else weight.contiguous()
    kernel(rows, _row_cost(graph, rows, x), *graph.csr(transpose), x.contiguous(), weight, out)
    return out


def sddmm(graph: Graph, a: Tensor, b: Tensor) -> Tensor:
    rows = graph.num_targets
    if torch.compiler.is_compiling():
        return _sddmm_op(graph.edge_index, a, b)
    graph = _ready(graph, a, b)
    if not fits_kernel(a):
        return _csr_sddmm(graph, a, b)
    out = empty((graph.num_edges, *a.shape[1:-1]), a.dtype)
    kernel = sparse_kernels.sddmm(*_layout(a))
    kernel(rows, _row_cost(graph, rows, a), *graph.csr(), a.contiguous(), b.contiguous(), out)
    return out


def peaks(graph: Graph, score: Tensor) -> Tensor:
    rows = graph.num_targets
    if not fits_kernel(score):
        target = graph.ends()[1].long().unsqueeze(1).expand_as(score)
        top = score.new_full((rows, score.size(1)), -torch.inf)
        return top.scatter_reduce(0, target, score, "amax").gather(0, target)
    graph = _ready(graph, score)
    out, kernel = empty(score.shape, score.dtype), sparse_kernels.peaks(score.dtype, score.size(1))
    kernel(rows, 2 * _row_cost(graph, rows, score), *graph.csr(), score.contiguous(), out)
    return out


def gathered_spmm(
    graph: Graph, x: Tensor, weight: Tensor | None, loops: bool, transpose: bool
) -> Tensor:
    """In plain ops, which every transform of torch understands."""
    source, target = graph.ends(transpose)
    messages = x.index_select(0, source)
    messages = messages if weight is None else messages * weight.unsqueeze(-1)
    start = x if loops else x.new_zeros((graph.num_rows(transpose), *x.shape[1:]))
    return start.index_add(0, target, messages)


def gathered_sddmm(graph: Graph, a: Tensor, b: Tensor, edges: slice = slice(None)) -> Tensor:
    source, target = graph.edge_index[:, edges]
    return (a.index_select(0, target) * b.index_select(0, source)).sum(-1)


def _matrix(graph: Graph, values: Tensor, transpose: bool) -> Tensor:
    ptr, column, _ = graph.csr(transpose)
    shape = graph.num_rows(transpose), graph.num_rows(not transpose)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        return torch.sparse_csr_tensor(ptr, column, values, shape, check_invariants=False)


def _beyond_csr(graph: Graph) -> bool:
    """torch's CSR kernels refuse more entries than cells, which duplicate edges can give."""
    return not 0 < graph.num_edges <= graph.num_sources * graph.num_targets


def _csr_spmm(graph: Graph, x: Tensor, weight: Tensor | None, transpose: bool) -> Tensor:
    if _beyond_csr(graph):
        return gathered_spmm(graph, x, weight, False, transpose)
    if x.dim() == 3:
        weights = [None] * x.size(1) if weight is None else weight.unbind(1)
        heads = zip(x.unbind(1), weights, strict=True)
        return torch.stack([_csr_spmm(graph, *head, transpose) for head in heads], 1)
    edge = graph.csr(transpose).edge
    values = x.new_ones(graph.num_edges) if weight is None else weight.index_select(0, edge)
    with torch.autocast(x.device.type, enabled=False):
        return _matrix(graph, values, transpose) @ x.contiguous()


def _csr_sddmm(graph: Graph, a: Tensor, b: Tensor) -> Tensor:
    if _beyond_csr(graph):
        step = max(_GATHER_AT_ONCE // math.prod(a.shape[1:]), 1)
        starts = range(0, max(graph.num_edges, 1), step)
        return torch.cat([gathered_sddmm(graph, a, b, slice(k, k + step)) for k in starts])
    if a.dim() == 3:
        heads = zip(a.unbind(1), b.unbind(1), strict=True)
        return torch.stack([_csr_sddmm(graph, *head) for head in heads], 1)
    pattern = _matrix(graph, a.new_zeros(graph.num_edges), False)
    values = torch.sparse.sampled_addmm(pattern, a.contiguous(), b.contiguous().T).values()
    return torch.empty_like(values).index_put_((graph.csr().edge,), values)


# torch.compile sees these two as opaque ops, with the cache look-up inside.
@torch.library.custom_op("lorentzgnn::spmm", mutates_args=())
def _spmm_op(
    edge_index: Tensor,
    sources: int,
    targets: int,
    x: Tensor,
    weight: Tensor | None,
    loops: bool,
    transpose: bool,
    exact: bool,
) -> Tensor:
    return spmm(prepare_graph(edge_index, sources, targets)[0], x, weight, loops, transpose, exact)


@_spmm_op.register_fake
def _(
    edge_index: Tensor,
    sources: int,
    targets: int,
    x: Tensor,
    weight: Tensor | None,
    loops: bool,
    transpose: bool,
    exact: bool,
) -> Tensor:
    return x.new_empty((sources if transpose else targets, *x.shape[1:]))


@torch.library.custom_op("lorentzgnn::sddmm", mutates_args=())
def _sddmm_op(edge_index: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return sddmm(prepare_graph(edge_index, b.size(0), a.size(0))[0], a, b)


@_sddmm_op.register_fake
def _(edge_index: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty((edge_index.size(1), *a.shape[1:-1]))
