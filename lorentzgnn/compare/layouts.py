"""First layouts for an embedding, as vectors from the origin. Every geometry may use any."""

import numpy as np
from scipy.sparse.csgraph import depth_first_order

from lorentzgnn.embed.starts import classical_scaling

LAYOUTS = ["scaling", "radial", "nested"]


def first_layout(name: str, hops: np.ndarray, hop_length: float, width: int) -> np.ndarray:
    """Vectors ``[N, width]`` for nodes at the finite distances ``hops``."""
    if name == "scaling":
        vectors = hop_length * classical_scaling(hops, np.arange(len(hops)), width)
    else:
        plane = {"radial": _radial, "nested": _nested}[name](_Tree(hops), hop_length)
        vectors = np.column_stack([plane.real, plane.imag])[:, :width]
    return np.pad(vectors, [(0, 0), (0, width - vectors.shape[1])])


class _Tree:
    """A spanning tree that keeps distances from the most central node, walked depth first."""

    def __init__(self, hops: np.ndarray) -> None:
        root = hops.max(1).argmin()
        self.depth = hops[root]
        nearer = np.where(self.depth < self.depth[:, None], hops, np.inf)
        links = np.zeros_like(hops)
        links[nearer.argmin(1), np.arange(len(hops))] = self.depth > 0
        self.order, self.parent = depth_first_order(links, root)
        self.size = np.ones(len(hops))
        for node in self.order[:0:-1]:
            self.size[self.parent[node]] += self.size[node]


def _radial(tree: _Tree, hop_length: float) -> np.ndarray:
    """Each subtree takes a wedge around the origin."""
    turns = (tree.order.argsort() + tree.size / 2) / len(tree.size)
    return hop_length * tree.depth * np.exp(2j * np.pi * turns)


def _nested(tree: _Tree, hop_length: float) -> np.ndarray:
    """Each subtree takes a wedge around its parent in the disk (after Sarkar 2011)."""
    count = len(tree.size)
    disk = np.zeros(count, dtype=complex)
    for node in tree.order:
        children = np.flatnonzero(tree.parent == node)
        here, parent = disk[node], tree.parent[node]
        back = 1 if parent < 0 else (disk[parent] - here) / (1 - here.conj() * disk[parent])
        shares = np.sqrt([count - tree.size[node], *tree.size[children]])
        turns = (shares.cumsum() - shares / 2 - shares[0] / 2)[1:] / shares.sum()
        lengths = hop_length * (tree.depth[children] - tree.depth[node])
        steps = np.tanh(lengths / 2) * np.exp(1j * (np.angle(back) + 2 * np.pi * turns))
        disk[children] = (here + steps) / (1 + here.conj() * steps)
    return 2 * np.arctanh(np.abs(disk)) * np.exp(1j * np.angle(disk))
