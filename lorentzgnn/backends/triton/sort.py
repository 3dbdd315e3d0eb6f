"""Grouping edges by the row that they write to, and deciding how to share them among programs."""

import math
from typing import Any

import torch
from torch import Tensor

from .. import reference
from ..reference import Groups, Lists
from .compiler import next_power_of_2
from .walk import Walk

# Slots in a hub's piece. The partial sums then take at most a thirty-second of edges × width.
_LEAST_PIECE = 64
# Rows are ordered by degree only if the longest has this many slots: below that, they differ
# little.
_ORDER_FROM = 32


def sort_edges(edge_index: Tensor, transpose: bool, rows: int, lasting: bool) -> Walk:
    """For a ``lasting`` graph this waits for the device once, to learn whether there are hubs."""
    edges = edge_index.size(1)
    # One buffer, as the refresh kernel finds the other two arrays after ptr.
    csr = torch.cat(reference.sort_edges(edge_index, transpose, rows, lasting))
    ptr, column, edge = csr.split_with_sizes([rows + 1, edges, edges])
    if not lasting or edges < _ORDER_FROM:
        return Walk(column, ptr, edge=edge, piece=_piece(edges))
    degree = ptr.diff()
    longest = int(degree.max())
    order = degree.argsort(descending=True, stable=True).int() if longest >= _ORDER_FROM else None
    return Walk(column, ptr, edge=edge, order=order, piece=_piece(longest))


def _piece(longest: int) -> int:
    """Near the square root, as one program sums each piece, and then one sums all the pieces."""
    piece = max(next_power_of_2(math.isqrt(longest)), _LEAST_PIECE)
    return piece if longest >= 2 * piece else 0


def walk_over(graph: Any, transpose: bool) -> Walk:
    """The neighbours in a graph, in groups or in lists."""
    if isinstance(graph, Lists):
        return Walk(graph.column, graph.start, graph.stop)
    if not isinstance(graph, Groups):
        return graph.sorted_by(sort_edges, transpose)
    if transpose:
        return Walk(graph.index)
    ptr, members = reference.group_by(graph.index, graph.size)
    return Walk(members, ptr, piece=_piece(len(members)))
