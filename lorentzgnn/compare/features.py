"""The input that every model gets."""

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

_MAX_DEGREE = 5
_RANDOM_FEATURES, _SMOOTHING_HOPS = 32, 4


def node_features(graph: Data, edge_index: Tensor) -> Tensor:
    """The features of ``graph`` when only ``edge_index`` is known.

    Sparse ones, such as bags of words, stay as they are, and others are standardised. A graph with
    ``with_degrees`` gains a one-hot degree. One with no features gets them from the known edges.
    """
    if graph.x is not None and graph.x.is_sparse_csr:
        return graph.x
    degrees = edge_index[0].bincount(minlength=graph.num_nodes)
    x = _structural(edge_index, degrees) if graph.x is None else graph.x
    spread = x.std(0)
    x = ((x - x.mean(0)) / spread.masked_fill(spread == 0, 1)).float()
    if "with_degrees" not in graph:
        return x
    return torch.cat([x, torch.eye(_MAX_DEGREE + 1)[degrees.clamp(max=_MAX_DEGREE)]], dim=1)


def _structural(edge_index: Tensor, degrees: Tensor) -> Tensor:
    """The degree, and noise that is smoothed until near nodes have similar numbers."""
    count, generator = len(degrees), torch.Generator().manual_seed(0)
    adjacency = to_torch_csr_tensor(*gcn_norm(edge_index, num_nodes=count), size=count)
    x = torch.randn(count, _RANDOM_FEATURES, generator=generator)
    for _ in range(_SMOOTHING_HOPS):
        x = adjacency @ x
    return torch.cat([torch.nn.functional.normalize(x), degrees.log1p()[:, None]], dim=1)
