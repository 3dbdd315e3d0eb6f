"""Graphs as SciPy matrices, and their shortest paths."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from lorentzgnn.ops.numbers import plain_numbers


def adjacency_matrix(
    edge_index: Tensor, num_nodes: int | None = None, *, directed: bool = False
) -> csr_array:
    """Check ``edge_index``, and give its matrix without self-loops or repeated edges."""
    if edge_index.layout != torch.strided or edge_index.dim() != 2 or edge_index.size(0) != 2:
        raise ValueError(f"edge_index must be dense, of shape [2, E]; got {list(edge_index.shape)}")
    if edge_index.is_floating_point():
        raise ValueError(f"edge_index must hold integers, got {edge_index.dtype}")
    edges = np.array(edge_index.cpu().as_subclass(Tensor).numpy())
    if num_nodes is None:
        num_nodes = int(edges.max(initial=-1)) + 1
    strays = edges[(edges < 0) | (edges >= num_nodes)]
    if len(strays):
        raise ValueError(f"edge_index names node {strays[0]}, but there are {num_nodes} nodes")
    edges = edges[:, edges[0] != edges[1]].astype(np.int32)
    if not directed:
        edges = np.concatenate([edges, edges[::-1]], axis=1)
    return csr_array((np.ones(edges.shape[1]), tuple(edges)), shape=(num_nodes, num_nodes))


def hops_from(adjacency: csr_array, sources: np.ndarray | int | None = None) -> np.ndarray:
    """Hops from ``sources`` to every node: infinite where no path leads."""
    return dijkstra(adjacency, indices=sources, unweighted=True)


@plain_numbers
def hop_distances(
    edge_index: Tensor, num_nodes: int | None = None, *, sources: Tensor | None = None
) -> Tensor:
    """Count the edges on shortest paths, ignoring their direction.

    Args:
        edge_index: Edges ``[2, E]``.
        num_nodes: By default, one more than the largest index.
        sources: The nodes ``[S]`` to start from; by default all, which takes N × N memory.

    Returns:
        Float32 hops ``[S, N]`` on the device of ``edge_index``, infinite where no path leads.
    """
    starts = None if sources is None else sources.cpu().numpy()
    hops = hops_from(adjacency_matrix(edge_index, num_nodes), starts)
    return torch.from_numpy(hops).to(edge_index.device, torch.float32)
