"""Sums along the paths and over the subtrees of a forest, in time that its depth does not raise."""

import numpy as np
from scipy.sparse import csr_array


class Forest:
    """A forest, given by each node's ``parent`` (-1 for a root) and an order with parents first.

    Attributes:
        size: The nodes in each node's subtree, itself included.
        start: Each node's place in a depth-first walk. Its subtree fills the next ``size`` places.
    """

    def __init__(self, parent: np.ndarray, order: np.ndarray) -> None:
        self.parent, self.order, count = parent, order, len(parent)
        above, size = parent.tolist(), [1] * (count + 1)
        for node in order[::-1].tolist():
            size[above[node]] += size[node]
        start, free = [0] * count, [0] * (count + 1)
        for node in order.tolist():
            start[node] = free[above[node]]
            free[above[node]] += size[node]
            free[node] = start[node] + 1
        self.size, self.start = np.array(size[:count]), np.array(start)
        self._walk = self.start.argsort()
        places = np.concatenate([self.start, self.start + self.size])
        self._bounds = csr_array(
            (np.repeat([1.0, -1.0], count), (places, np.tile(np.arange(count), 2))),
            shape=(count + 1, count),
        )

    def along_paths(self, values: np.ndarray) -> np.ndarray:
        """Each node's value plus those of its ancestors."""
        return (self._bounds @ values).cumsum(0).take(self.start, 0)

    def over_subtrees(self, values: np.ndarray) -> np.ndarray:
        """Each node's value plus those of its descendants."""
        walk = np.zeros((len(values) + 1, *values.shape[1:]))
        walk[self.start + 1] = values
        return -(self._bounds.T @ walk.cumsum(0))

    def greatest_below(self, values: np.ndarray) -> np.ndarray:
        """The greatest value in each node's subtree."""
        walk = np.zeros(len(values) + 1)
        walk[self.start] = values
        ends = np.column_stack([self.start, self.start + self.size])[self._walk]
        return np.maximum.reduceat(walk, ends.ravel())[2 * self.start]

    def place_among_siblings(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of the siblings before each node, and of its whole family."""
        by_family = np.argsort(self.parent, kind="stable")
        totals = np.bincount(self.parent + 1, weight)
        before = np.empty(len(weight))
        before[by_family] = weight[by_family].cumsum() - weight[by_family]
        return before - (totals.cumsum() - totals)[self.parent + 1], totals[self.parent + 1]
