"""The form in which every dataset gives its edges."""

import torch
from numpy.typing import ArrayLike
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, remove_self_loops, to_undirected


def simple_graph(pairs: ArrayLike, num_nodes: int, *, directed: bool = False) -> Data:
    """A graph from ``[E, 2]`` pairs: sorted, with no self-loops or repeats, in both directions."""
    edge_index, _ = remove_self_loops(torch.as_tensor(pairs, dtype=torch.long).reshape(-1, 2).T)
    tidy = coalesce if directed else to_undirected
    return Data(edge_index=tidy(edge_index, num_nodes=num_nodes), num_nodes=num_nodes)
