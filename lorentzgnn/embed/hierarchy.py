"""A hierarchy's structure: who is whose ancestor, and a spanning tree of main parents."""

import graphlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lorentzgnn.io import InputError

MAX_PAIRS = 50_000_000
_NAMED_NODES = 20


class Hierarchy(NamedTuple):
    """Row ``u`` of a matrix marks the nodes above ``u``."""

    ancestors: csr_array
    parents: csr_array  # without those that other edges imply
    order: np.ndarray  # of the nodes, each after its ancestors

    def main_parents(self) -> np.ndarray:
        """Each node's parent with the most ancestors, or -1 for a root."""
        child, parent = self.parents.nonzero()
        by_depth = np.argsort(np.diff(self.ancestors.indptr)[parent], kind="stable")
        main = np.full(len(self.order), -1)
        main[child[by_depth]] = parent[by_depth]
        return main

    def among(self, nodes: np.ndarray, is_above: np.ndarray) -> Hierarchy:
        """The part on ``nodes``, in their order. Only those marked remain ancestors."""
        ancestors, parents = (
            csr_array(matrix[nodes][:, nodes].multiply(is_above) != 0).sorted_indices()
            for matrix in (self.ancestors, self.parents)
        )
        return Hierarchy(ancestors, parents, self.order.argsort()[nodes].argsort())


def pair_matrix(pairs: np.ndarray, size: int) -> csr_array:
    rows, columns = pairs
    return csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=(size, size))


def holds(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether ``matrix`` marks each pair."""
    return matrix[rows, columns] if len(rows) else np.zeros(0, dtype=bool)


def top_down_order(edges: csr_array, names: Sequence[str]) -> np.ndarray:
    """The nodes, each after its parents. A cycle is an error."""
    parents, starts = edges.indices.tolist(), edges.indptr.tolist()
    graph = {node: parents[starts[node] : starts[node + 1]] for node in range(len(names))}
    try:
        return np.array(list(graphlib.TopologicalSorter(graph).static_order()))
    except graphlib.CycleError as error:
        cycle = [repr(str(names[node])) for node in reversed(error.args[1])]
        if len(cycle) > _NAMED_NODES + 2:
            cycle[_NAMED_NODES:-1] = [f"({len(cycle) - _NAMED_NODES - 1:,} more)"]
        raise InputError(
            f"a hierarchy has no cycle, but child → parent leads {' → '.join(cycle)}"
        ) from None


def close(edges: csr_array, order: np.ndarray) -> Hierarchy:
    """Follow the ``edges`` from child to parent; they may hold any part of their own closure."""
    size, total = len(order), 0
    place, covered_for = order.argsort(), np.full(size, -1)
    none = np.zeros(0, dtype=np.int32)
    lineage, direct, starts = [none] * size, [none] * size, edges.indptr.tolist()
    for node in order.tolist():
        above = edges.indices[starts[node] : starts[node + 1]]
        if len(above) > 1:
            left, kept = above[place[above].argsort()], []
            while len(left):  # the lowest one left is implied by no other
                kept.append(left[-1])
                covered_for[lineage[left[-1]]] = node
                left = left[covered_for[left] != node]
            above = np.array(kept)
        direct[node] = above
        own = np.concatenate([*(lineage[p] for p in above.tolist()), [node]], dtype=np.int32)
        lineage[node] = own if len(above) < 2 else np.unique(own)
        total += len(lineage[node]) - 1
        if total > MAX_PAIRS:
            raise InputError(
                f"a hierarchy may have at most {MAX_PAIRS:,} pairs of a node and an ancestor"
            )
    ancestors = _stack(lineage)
    ancestors.setdiag(False)
    ancestors.eliminate_zeros()
    return Hierarchy(ancestors, _stack(direct), order)


def _stack(rows: list[np.ndarray]) -> csr_array:
    columns = np.concatenate(rows, dtype=np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    matrix = csr_array((np.ones(len(columns), dtype=bool), columns, starts), shape=(len(rows),) * 2)
    matrix.sort_indices()
    return matrix
