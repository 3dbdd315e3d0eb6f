"""The form in which every dataset gives its edges."""

import torch
from numpy.typing import ArrayLike
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, remove_self_loops, to_undirected


def simple_graph(
    pairs: ArrayLike, num_nodes: int, *, directed: bool = False, edge_type: list[int] | None = None
) -> Data:
    """A graph from ``[E, 2]`` pairs: sorted, with no self-loops or repeats, in both directions.

    With ``edge_type``, two edges are repeats only if their types agree too.
    """
    edge_index = torch.as_tensor(pairs, dtype=torch.long).reshape(-1, 2).T
    if edge_type is None:
        edge_index, _ = remove_self_loops(edge_index)
        tidy = coalesce if directed else to_undirected
        return Data(edge_index=tidy(edge_index, num_nodes=num_nodes), num_nodes=num_nodes)
    edge_index, types = remove_self_loops(edge_index, torch.tensor(edge_type))
    if not directed:
        edge_index, types = torch.cat([edge_index, edge_index.flip(0)], 1), types.repeat(2)
    # With its type folded into its target, each edge is one pair of numbers again.
    kinds = max(edge_type) + 1
    folded = torch.stack([edge_index[0], edge_index[1] * kinds + types])
    source, target = coalesce(folded, num_nodes=num_nodes * kinds)
    edge_index = torch.stack([source, target // kinds])
    return Data(edge_index=edge_index, edge_type=target % kinds, num_nodes=num_nodes)
