"""The convolution that weighs neighbours by their distance."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...manifolds import Manifold
from ...ops import Graph
from ...ops.attend import Attention, attend, attention_weights, merge_heads, weighted_centroids
from ...ops.numbers import plain_numbers
from ...ops.precision import lift_for_sum
from ..fast import FastDropout, FastLinear
from ..linear import Activation, HyperLinear
from .hyper_agg import HyperAgg, Points, Size, edge_terms, refuse_edge_types
from .sides import Channels, for_both_sides, on_both_sides, split_channels

_PROBE_SCALE = 2.0  # the first value of λ for queries and keys


class HyperAttentionConv(HyperAgg):
    r"""The centroid of each node's neighbours, weighted by attention: what replaces ``GATConv``.

    After Chen et al. 2022, "Fully Hyperbolic Neural Networks". Queries, keys and values are
    :class:`HyperLinear` maps. Each head takes the centroid of the values, with the weights

    .. math::
        \alpha_{ji} \propto w_{ji} \exp(-\mathrm{chord}^2(q_i, k_j) / \sqrt{n} + a^\top e_{ji})

    over a node's neighbours and itself, and the heads merge by their centroid. Memory is linear in
    edges × heads.

    Args:
        in_channels: The width of the input, -1, or a pair for a bipartite graph.
        out_channels: n, the width of each head and of the output.
        manifold: Where the points lie.
        heads: The number of heads.
        edge_dim: The width of the edge features e, or -1; ``None`` if there are none.
        root_weight: Let each node attend to itself, with no edge term.
        act: An activation, or its name, applied to the input.
        dropout: The probability of dropping an input coordinate.
        attention_dropout: The probability of dropping an edge from a head. A node keeps itself.
        gate: As in :class:`HyperLinear`.
        scale: As in :class:`HyperLinear`, for the values.
        bias: Learn biases.
        flow: As in ``MessagePassing``.

    Shapes:
        As in :class:`HyperAgg`, but for points ``[nodes, :]`` only; edge features are
        ``[edges, edge_dim]``.
    """

    @plain_numbers
    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        manifold: Manifold,
        *,
        heads: int = 1,
        edge_dim: int | None = None,
        root_weight: bool = True,
        act: Activation = None,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        gate: str | None = "norm",
        scale: float = 10.0,
        bias: bool = True,
        flow: str = "source_to_target",
    ) -> None:
        super().__init__(manifold, root_weight=root_weight, flow=flow)
        if not 0 <= attention_dropout <= 1:
            raise ValueError(f"'attention_dropout' must be in [0, 1], not {attention_dropout}")
        self.in_channels, self.out_channels, self.heads = in_channels, out_channels, heads
        make = partial(
            HyperLinear,
            out_channels=out_channels,
            manifold=self.manifold,
            act=act,
            dropout=dropout,
            gate=gate,
            scale=scale,
            bias=bias,
            heads=heads,
        )
        # Queries and keys start short and random, so that attention starts almost uniform.
        make_probe = partial(make, scale=_PROBE_SCALE, near_identity=False)
        source_channels, target_channels = split_channels(in_channels)
        self.query = make_probe(source_channels if target_channels is None else target_channels)
        self.key, self.key_root = for_both_sides(in_channels, make_probe, root_weight)
        self.value, self.value_root = for_both_sides(in_channels, make, root_weight)
        self.lin_edge = None if edge_dim is None else FastLinear(edge_dim, heads, False, "glorot")
        self.attention_dropout = FastDropout(attention_dropout)

    def forward(
        self,
        x: Points,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        size: Size = None,
        *,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool = False,
    ) -> Any:
        """Attend to each node's neighbourhood.

        Args:
            x: Points, or a pair (sources, targets).
            edge_index: The edges, in any format.
            edge_weight: Multiplies each edge's attention. With ``edge_dim`` and no ``edge_attr``,
                it is taken as the edges' features, as in ``GATConv``.
            size: The numbers of sources and targets.
            edge_attr: The edges' features.
            return_attention_weights: Also return ``(edge_index, alpha)``: the edges as given,
                then with ``root_weight`` a loop for each target, and their weights
                ``[edges, heads]``, which sum to 1 at each target.
        """
        manifold = self.manifold
        if self.lin_edge is not None and edge_attr is None:
            edge_weight, edge_attr = edge_attr, edge_weight
            if edge_attr is not None:
                refuse_edge_types(edge_attr)
        source, target, graph, weight = self.prepare(x, edge_index, edge_weight, size)
        if target is None:
            raise ValueError("Attention needs the targets' points: pass x=(x_src, x_dst)")
        root = target if self.root_weight else None
        query = self.query(target)
        keys, own_keys = on_both_sides(self.key, self.key_root, source, root)
        values, own_values = on_both_sides(self.value, self.value_root, source, root)
        roots = () if own_keys is None or own_values is None else (own_keys, own_values)
        terms = edge_terms(self.lin_edge, edge_attr, graph), self._edge_factor(graph, weight, query)
        attention = Attention(query, keys, values, roots, self.out_channels, *terms)
        if self.is_fused and not return_attention_weights:
            return attend(manifold, graph, attention)

        dtype, felt = values.dtype, None
        if self.explain:
            felt = self.explain_message(attention.factor, graph.num_targets)
        rooted, values, alpha = attention_weights(manifold, graph, attention, felt)
        is_read = return_attention_weights or self._message_forward_hooks
        edges, shares = self._explained(graph, rooted, alpha.to(dtype)) if is_read else (None, None)
        if self.is_fused:
            out = weighted_centroids(manifold, graph, attention, values, alpha)
        else:
            (lifts,) = lift_for_sum(manifold, values, fresh=True)
            self._alpha: Tensor | None = shares  # where AttentionExplainer's hook looks
            out = merge_heads(manifold, self._unfused(graph, lifts, alpha, dtype), dtype)
            self._alpha = None
        return (out, (edges, shares)) if return_attention_weights else out

    def _edge_factor(self, graph: Graph, weight: Tensor | None, like: Tensor) -> Tensor | None:
        """What multiplies the edges' attention: their weights, and dropout."""
        factor = None if weight is None else weight.unsqueeze(1).to(like.dtype)
        if self.training and self.attention_dropout.p:
            kept = self.attention_dropout(like.new_ones(graph.num_edges, self.heads))
            return kept if factor is None else factor * kept
        return like.new_ones(graph.num_edges, 1) if factor is None and self.explain else factor

    def _unfused(self, graph: Graph, values: Tensor, alpha: Tensor, dtype: torch.dtype) -> Tensor:
        """Only the given edges send messages, so that masks line up with them."""
        values = values.to(dtype if self.is_customized else values.dtype)
        own = values[values.size(0) - graph.num_targets :] if self.root_weight else None
        edges = graph.num_edges
        total = self.sum_messages(graph, values[: graph.num_sources], own, alpha[:edges], False)
        return total if own is None else total + own * alpha[edges:].unsqueeze(-1)

    def _explained(self, graph: Graph, rooted: Graph, alpha: Tensor) -> tuple[Tensor, Tensor]:
        target = rooted.ends()[1].long()
        sums = alpha.new_zeros(graph.num_targets, self.heads).index_add(0, target, alpha)
        edge_index = torch.stack([torch.cat([graph.ends()[0], target[graph.num_edges :]]), target])
        if self.flow == "target_to_source":
            edge_index = edge_index.flip(0)
        return edge_index, alpha / sums.masked_fill(sums == 0, 1).index_select(0, target)
