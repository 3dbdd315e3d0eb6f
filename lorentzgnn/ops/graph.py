"""A graph's structure, in the form that the sparse products read."""

from typing import NamedTuple

import torch
from torch import Tensor

from .jit import kernels_apply, sparse_kernels


class Csr(NamedTuple):
    """Edges grouped by row. Slot ``k`` holds the given edge ``edge[k]``, from ``column[k]``."""

    ptr: Tensor
    column: Tensor
    edge: Tensor


class Graph:
    """Directed edges from sources to targets. It holds structure, never weights.

    Get one from :func:`prepare_graph`. Kernels read only the graphs that it has ``checked``.
    """

    def __init__(
        self, edge_index: Tensor, num_sources: int, num_targets: int, *, checked: bool = False
    ) -> None:
        self.edge_index, self.num_sources, self.num_targets = edge_index, num_sources, num_targets
        self.num_edges, self.checked = edge_index.size(1), checked
        self._csr: dict[bool, Csr] = {}
        self._rooted: dict[bool, Graph] = {}

    def ends(self, transpose: bool = False) -> tuple[Tensor, Tensor]:
        """Where each edge reads from, and where it writes to."""
        source, target = self.edge_index[0], self.edge_index[1]
        return (target, source) if transpose else (source, target)

    def num_rows(self, transpose: bool = False) -> int:
        """The rows that a product writes."""
        return self.num_sources if transpose else self.num_targets

    def csr(self, transpose: bool = False) -> Csr:
        """The edges grouped by target, or with ``transpose`` by source. Built at first use."""
        if not self.checked:
            raise ValueError("Only a graph from prepare_graph can be sorted")
        if transpose not in self._csr:
            with torch.inference_mode(False):  # it may serve training later
                sort = _sort_on_cpu if kernels_apply(self.edge_index) else _sort_with_torch
                self._csr[transpose] = sort(*self.ends(transpose), self.num_rows(transpose))
        return self._csr[transpose]

    def with_roots(self, separate: bool) -> "Graph":
        """This graph, then one more edge into each target, from the source of the same number.

        With ``separate`` those edges come from new sources, numbered after the others.
        """
        if separate not in self._rooted:
            index = self.edge_index
            shift = self.num_sources if separate else 0
            targets = torch.arange(self.num_targets, dtype=index.dtype, device=index.device)
            index = torch.cat([index, torch.stack([targets + shift, targets])], 1)
            if not torch.compiler.is_compiling() and index.is_inference():
                with torch.inference_mode(False):
                    index = index.clone()
            sources = max(shift + self.num_targets, self.num_sources)
            self._rooted[separate] = Graph(index, sources, self.num_targets, checked=self.checked)
        return self._rooted[separate]


def _sort_on_cpu(column_of: Tensor, row_of: Tensor, rows: int) -> Csr:
    edges = row_of.numel()
    sizes = [rows + 1, 1, *(edges, sparse_kernels.LOOK_AHEAD) * 2]
    ptr, _, column, _, edge, _ = row_of.new_zeros(sum(sizes)).split_with_sizes(sizes)
    sparse_kernels.counting_sort()(0, 0, ptr, column, edge, row_of, column_of, rows, edges)
    return Csr(ptr, column, edge)


def _sort_with_torch(column_of: Tensor, row_of: Tensor, rows: int) -> Csr:
    edges = row_of.numel()
    # cuSPARSE expects each row's columns in order.
    order = ((row_of.long() << 32) + column_of).argsort(stable=True)
    starts = torch.arange(rows + 1, dtype=row_of.dtype, device=row_of.device)
    ptr = torch.searchsorted(row_of[order], starts, out_int32=True)
    column, edge = row_of.new_zeros(2, edges + sparse_kernels.LOOK_AHEAD)[:, :edges]
    return Csr(ptr, column.copy_(column_of[order]), edge.copy_(order))
