"""Products over a graph's edges."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .sort import Edges, sort_edges

_GATHER_AT_ONCE = 1 << 22  # numbers


def gathered_spmm(
    graph: Edges, x: Tensor, weight: Tensor | None, loops: bool, transpose: bool
) -> Tensor:
    """With a row for each edge, which every transform of torch understands."""
    source, target = graph.ends(transpose)
    messages = x.index_select(0, source)
    messages = messages if weight is None else messages * weight.unsqueeze(-1)
    start = x if loops else x.new_zeros((graph.num_rows(transpose), *x.shape[1:]))
    return start.index_add(0, target, messages)


def gathered_sddmm(graph: Edges, a: Tensor, b: Tensor, edges: slice = slice(None)) -> Tensor:
    source, target = graph.edge_index[:, edges]
    return (a.index_select(0, target) * b.index_select(0, source)).sum(-1)


def spmm(
    graph: Edges, x: Tensor, weight: Tensor | None, loops: bool, transpose: bool, exact: bool
) -> Tensor:
    """As bags of rows. Unlike a row of a CSR matrix, a bag may hold the same column twice."""
    if not (graph.num_edges and x.numel()):
        return gathered_spmm(graph, x, weight, loops, transpose)
    ptr, column, edge = graph.sorted_by(sort_edges, transpose)

    def product(rows: Tensor, weight: Tensor | None) -> Tensor:
        weight = None if weight is None else weight.index_select(0, edge)
        rows = rows.double() if exact else rows
        weight = None if weight is None else weight.to(rows.dtype)
        return F.embedding_bag(column, rows, ptr[:-1], mode="sum", per_sample_weights=weight)

    if x.dim() == 3 and weight is not None:
        out = torch.stack(list(map(product, x.unbind(1), weight.unbind(1), strict=True)), 1)
    else:
        out = product(x.flatten(1), weight).view(-1, *x.shape[1:])
    return (out.add_(x) if loops else out).to(x.dtype)


def sddmm(graph: Edges, a: Tensor, b: Tensor) -> Tensor:
    step = max(_GATHER_AT_ONCE // max(math.prod(a.shape[1:]), 1), 1)
    starts = range(0, max(graph.num_edges, 1), step)
    with torch.autocast(a.device.type, enabled=False):
        return torch.cat([gathered_sddmm(graph, a, b, slice(k, k + step)) for k in starts])


def peaks(graph: Edges, score: Tensor) -> Tensor:
    target = graph.ends()[1].long().unsqueeze(1).expand_as(score)
    top = score.new_full((graph.num_rows(), score.size(1)), -torch.inf)
    return top.scatter_reduce(0, target, score, "amax").gather(0, target)
