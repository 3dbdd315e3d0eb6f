"""PyG's basic models, with neighbours averaged on a manifold."""

from typing import Any

from torch_geometric.nn import GAT, GCN, GIN, GraphSAGE, MessagePassing
from torch_geometric.nn.models.basic_gnn import BasicGNN

from ..manifolds import Manifold, resolve_manifold
from .centroids import with_centroids


class DropIn(BasicGNN):
    """A PyG model in which each weighted mean over neighbours is a centroid on the manifold.

    It takes and gives Euclidean features, and has its twin's arguments, methods and weights. So a
    twin's state dict loads into it, and with ``manifold='euclidean'`` it is its twin.

    Args:
        *args: As for the twin.
        manifold: ``'lorentz'``, ``'poincare'``, ``'sphere'``, ``'euclidean'``, or a manifold.
        **kwargs: As for the twin. ``aggr`` must be a mean or a sum.
    """

    returns_points = False

    def __init__(
        self,
        in_channels: Any,
        hidden_channels: int,
        num_layers: int,
        *args: Any,
        manifold: Manifold | str = "lorentz",
        **kwargs: Any,
    ) -> None:
        manifold = resolve_manifold(manifold)
        super().__init__(in_channels, hidden_channels, num_layers, *args, **kwargs)
        self.manifold = manifold
        conv: MessagePassing
        for conv in self.convs:
            with_centroids(conv, manifold)


class HyperGCN(DropIn, GCN):
    """PyG's ``GCN``, as a :class:`DropIn`.

    Example:
        >>> import torch
        >>> model = HyperGCN(8, 16, num_layers=2, out_channels=3, dropout=0.5)
        >>> model(torch.randn(4, 8), torch.tensor([[0, 1, 2], [1, 2, 3]])).shape
        torch.Size([4, 3])
    """


class HyperGraphSAGE(DropIn, GraphSAGE):
    """PyG's ``GraphSAGE``, as a :class:`DropIn`."""


class HyperGAT(DropIn, GAT):
    """PyG's ``GAT``, as a :class:`DropIn`. Each head has a centroid of its own."""


class HyperGIN(DropIn, GIN):
    """PyG's ``GIN``, as a :class:`DropIn`. A sum is the centroid times the number of its terms."""
