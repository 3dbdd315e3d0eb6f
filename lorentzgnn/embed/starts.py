"""First layouts of a connected graph, from which its distortion can be brought down."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order
from torch import Tensor
from torch.nn.functional import normalize

from lorentzgnn.embed.forest import Forest
from lorentzgnn.manifolds import Manifold


def classical_scaling(hops: np.ndarray, landmarks: np.ndarray, width: int) -> np.ndarray:
    """Vectors ``[N, width]`` from the ``hops`` ``[landmarks, N]`` (de Silva and Tenenbaum 2004)."""
    among = np.square(hops[:, landmarks], dtype=np.float64)
    gram = -(among - among.mean(0) - among.mean(1, keepdims=True) + among.mean()) / 2
    values, vectors = (part[..., ::-1][..., :width] for part in np.linalg.eigh(gram))
    real = values > 1e-9 * values[0]
    axes = vectors[:, real] / (-2 * np.sqrt(values[real]))
    parts = np.array_split(hops, -(-hops.size // 2**22), axis=1)
    layout = np.vstack([np.square(part.T, dtype=np.float64) @ axes for part in parts])
    return np.pad(layout - among.mean(1) @ axes, [(0, 0), (0, width - real.sum())])


def search_tree(adjacency: csr_array, root: int) -> Forest:
    order, parent = breadth_first_order(adjacency, root)
    return Forest(parent.clip(min=-1), order)


def nested(tree: Forest, hop: float, width: int, manifold: Manifold) -> Tensor:
    """Each child one ``hop`` from its parent, away from the root (after Sarkar 2011)."""
    count = len(tree.parent)
    depth = tree.along_paths(np.ones(count)).round().astype(int) - 1
    before, family = tree.place_among_siblings(np.sqrt(tree.size))
    way_back = np.sqrt(count - tree.size[tree.parent])
    turns = (way_back / 2 + before + np.sqrt(tree.size) / 2) / (way_back + family)
    angle = torch.from_numpy(2 * np.pi * (turns - 0.5))[:, None]
    vectors = torch.zeros(count, width, dtype=torch.float64)
    points = manifold.from_euclidean(vectors)
    levels = np.split(tree.order, np.bincount(depth).cumsum()[:-1])
    outward = torch.eye(width, dtype=torch.float64)[0].repeat(count, 1)
    for nodes in levels[1:]:
        parents = tree.parent[nodes]
        ahead = outward[parents]
        # Each subtree takes a wedge in the plane, and strays from it along any further axes.
        aside = torch.randn_like(ahead)
        aside[:, :2] = torch.stack([-ahead[:, 1], ahead[:, 0]], 1)
        aside = normalize(aside - ahead * (aside * ahead).sum(1, keepdim=True))
        step = angle[nodes].cos() * ahead + angle[nodes].sin() * aside
        points[nodes] = manifold.boost(manifold.from_euclidean(hop * step), points[parents])
        outward[nodes] = normalize(manifold.to_euclidean(points[nodes]))
    return points
