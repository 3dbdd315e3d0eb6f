"""All-pairs attention in linear time."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..manifolds import Manifold
from ..ops.checks import require
from ..ops.numbers import as_size, plain_numbers
from .base import ManifoldModule
from .checks import check_channels, check_points
from .linear import Activation, HyperLinear
from .merge import HyperResidual
from .norm import HyperLayerNorm

_TILE = 16  # rows; each graph is padded to whole tiles, so padding stays linear in the nodes


def _attend(query: Tensor, key: Tensor, value: Tensor, batch: Tensor | None, graphs: int) -> Tensor:
    """Σⱼ (queryᵢ · keyⱼ) valueⱼ over the nodes of i's graph, for ``[nodes, heads, :]``."""
    if batch is None:
        return torch.einsum("nha,hab->nhb", query, torch.einsum("nha,nhb->hab", key, value))
    nodes, heads = query.shape[:2]
    sizes = batch.new_zeros(graphs).index_add_(0, batch, torch.ones_like(batch))
    tiles_of = (sizes + _TILE - 1) // _TILE
    tile_end, tiles = tiles_of.cumsum(0), nodes // _TILE + graphs
    graph, order = batch.sort(stable=True)
    shift = (tile_end - tiles_of) * _TILE - (sizes.cumsum(0) - sizes)
    slots = torch.arange(nodes, device=batch.device) + shift[graph]
    slot = torch.empty_like(slots).index_copy_(0, order, slots)
    owner = torch.searchsorted(tile_end, torch.arange(tiles, device=batch.device), right=True)

    def tiled(h: Tensor) -> Tensor:
        padded = h.new_zeros(tiles * _TILE, heads, h.size(2)).index_copy(0, slot, h)
        return padded.view(tiles, _TILE, heads, h.size(2)).transpose(1, 2)

    parts = tiled(key).mT @ tiled(value)
    summaries = parts.new_zeros(graphs + 1, *parts.shape[1:]).index_add(0, owner, parts)
    mixed = tiled(query) @ summaries.index_select(0, owner)
    return mixed.transpose(1, 2).flatten(0, 1).index_select(0, slot)


class HyperTransformerLayer(ManifoldModule):
    r"""Attention among all nodes of each graph, in time and memory linear in the nodes.

    After Yang et al. 2024, "Hypformer: Exploring Efficient Transformer Fully in Hyperbolic Space".
    Each head takes the centroid of its values with the weights :math:`\phi(q_i) \cdot \phi(k_j)`,
    where φ is ELU + 1 of the space part. The heads are concatenated; a residual, a layer norm and
    a feed-forward block with its own residual and norm follow.

    Args:
        channels: The width of the input and of the output.
        manifold: Where the points lie.
        heads: The number of heads, which must divide ``channels``.
        hidden_channels: The width within the feed-forward block; by default twice ``channels``.
        act: Its activation.
        dropout: The probability of dropping an input of a linear layer.

    Shapes:
        - input and output: ``[nodes, ambient_dim(channels)]``
    """

    @plain_numbers
    def __init__(
        self,
        channels: int,
        manifold: Manifold,
        *,
        heads: int = 1,
        hidden_channels: int | None = None,
        act: Activation = "relu",
        dropout: float = 0.0,
    ) -> None:
        super().__init__(manifold)
        check_channels("heads", heads)
        if channels % heads:
            raise ValueError(f"'heads' ({heads}) must divide 'channels' ({channels})")
        self.channels, self.heads = channels, heads
        manifold, hidden = self.manifold, hidden_channels or 2 * channels
        self.query, self.key, self.value = (
            HyperLinear(
                channels, channels // heads, manifold, dropout=dropout, gate=None, heads=heads
            )
            for _ in range(3)
        )
        self.expand = HyperLinear(channels, hidden, manifold, dropout=dropout, gate=None)
        self.contract = HyperLinear(hidden, channels, manifold, act=act, dropout=dropout, gate=None)
        self.residual1, self.residual2 = HyperResidual(manifold), HyperResidual(manifold)
        self.norm1, self.norm2 = (HyperLayerNorm(channels, manifold) for _ in range(2))

    def forward(
        self, x: Tensor, batch: Tensor | None = None, batch_size: int | None = None
    ) -> Tensor:
        """Map points to points.

        Args:
            x: The nodes' points.
            batch: The graph of each node, in any order, or ``None`` for a single graph.
            batch_size: The number of graphs. Passing it saves a wait for the device.
        """
        manifold = self.manifold
        check_points(self, manifold, x, self.channels)
        if x.dim() != 2 or (batch is not None and batch.shape != x.shape[:1]):
            raise ValueError("'x' must be [nodes, coordinates], and 'batch' have one entry a node")
        if batch is not None and batch_size is None:
            batch_size = int(batch.max()) + 1 if len(batch) else 0
        elif batch is not None and batch_size is not None:
            batch_size = as_size("batch_size", batch_size)
            require((batch < batch_size).all(), "'batch' names more graphs than 'batch_size'")
        query, key = (_positive(manifold.space(lin(x)).double()) for lin in (self.query, self.key))
        values = self.value(x)
        total = _attend(query, key, manifold.lift(values, torch.float64), batch, batch_size or 0)
        heads = manifold.space(manifold.normalize(total, values.dtype))
        x = self.norm1(self.residual1(x, manifold.from_space(heads.flatten(1))))
        return self.norm2(self.residual2(x, self.contract(self.expand(x))))


def _positive(z: Tensor) -> Tensor:
    """ELU + 1, without the cancellation that rounds it to 0."""
    return F.relu(z) + torch.where(z > 0, 0, z).exp()
