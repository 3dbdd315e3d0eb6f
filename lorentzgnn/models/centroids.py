"""PyG's own convs, with a centroid in place of each weighted mean over neighbours."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import (
    GATConv,
    GATv2Conv,
    GCNConv,
    GINConv,
    MeanAggregation,
    MessagePassing,
    SAGEConv,
    SumAggregation,
)

from ..geometry import Geometry
from ..geometry.rows import Row, rescaled
from ..manifolds import Manifold
from ..nn.conv.hyper_agg import is_watched
from ..ops import prepare_graph, spmm
from ..ops.checks import require_weights
from ..ops.precision import lift_for_sum
from ..ops.rowwise import working_dtype


def _point(geometry: Geometry, z: Row, shrink: Row) -> Row:
    return geometry.from_space(rescaled(z, shrink))


def _features(geometry: Geometry, total: Row, mass: Row, stretch: Row) -> Row:
    return geometry.space(geometry.normalize(total)) * (mass * stretch)


class Centroids(MessagePassing):
    """Its ``propagate`` gives Σ w times the space part of the centroid, where PyG gives Σ w z.

    The features z are read as space parts in units of √width, so that a point's radius follows the
    size of its typical coordinate, whatever the width.
    """

    manifold: Manifold
    node_dim: int
    returns_points = False

    def propagate(self, edge_index: Tensor, size: Any = None, **inputs: Any) -> Tensor:
        x, manifold = inputs["x"], self.manifold
        source, target = (x, x) if isinstance(x, Tensor) else x
        width = source.size(-1)
        if spare := -width % len(manifold.factors):
            source = F.pad(source, (0, spare))
        points = manifold.map_rows(_point, source, width**-0.5, cancels=True)
        (lifts,) = lift_for_sum(manifold, points, fresh=True)
        ones = lifts.new_ones(*lifts.shape[:-1], 1)
        if is_watched(self):
            inputs["x"] = torch.cat([ones, lifts], -1)
            if not isinstance(x, Tensor):
                inputs["x"] = (inputs["x"], None)
                size = (source.size(self.node_dim), self._targets(source, target, size))
            both = MessagePassing.propagate(self, edge_index, size, **inputs)
            mass, total = both[..., :1], both[..., 1:]
        else:
            weight = inputs.get("alpha", inputs.get("edge_weight"))
            targets = self._targets(source, target, size)
            mass, total = self._sums(edge_index, weight, targets, ones, lifts)
        dtype = working_dtype(source)
        out = manifold.map_rows(_features, total, mass, width**0.5, dtype=dtype, cancels=True)
        return (out[..., :width].contiguous() if spare else out).to(source.dtype)

    # What PyG puts in place of propagate while it explains, and afterwards
    _orig_propagate = _jinja_propagate = propagate

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG would write its own ``propagate`` over ours, in every copy and every loaded model."""

    def _targets(self, source: Tensor, target: Tensor | None, size: Any) -> int:
        if size is not None and size[1] is not None:
            return size[1]
        return (source if target is None else target).size(self.node_dim)

    def _sums(
        self, edge_index: Tensor, weight: Tensor | None, targets: int, *rows: Tensor
    ) -> list[Tensor]:
        dim, flip = self.node_dim, self.flow == "target_to_source"
        graph, values = prepare_graph(edge_index, rows[0].size(dim), targets, flip=flip)
        weight = values if weight is None else weight
        if weight is not None:
            require_weights(weight, "'edge_weight'")

        def summed(x: Tensor, weight: Tensor | None) -> Tensor:
            x = x.movedim(dim, 0)
            flat = x.flatten(1, -2) if x.dim() > 3 else x
            if weight is not None and weight.dim() < flat.dim() - 1:  # a batch shares its weights
                weight = weight.unsqueeze(1).expand(-1, flat.size(1))
            return spmm(graph, flat, weight).view(targets, *x.shape[1:]).movedim(0, dim)

        mass, total = (summed(x, weight) for x in rows)
        if isinstance(self.aggr_module, MeanAggregation):
            mass = mass / (mass if weight is None else summed(rows[0], None)).clamp(min=1)
        return [mass, total]


class CentroidGCNConv(Centroids, GCNConv):
    pass


class CentroidGATConv(Centroids, GATConv):
    pass


class CentroidGATv2Conv(Centroids, GATv2Conv):
    pass


class CentroidGINConv(Centroids, GINConv):
    pass


class CentroidSAGEConv(Centroids, SAGEConv):
    def forward(self, x: Any, edge_index: Tensor, size: Any = None) -> Tensor:
        """As PyG's, but the neighbours are mapped before they are averaged, and so are narrow."""
        source, target = (x, x) if isinstance(x, Tensor) else x
        mapped = self.lin_l(self.lin(source).relu() if self.project else source)
        bias = 0.0 if self.lin_l.bias is None else self.lin_l.bias
        out = self.propagate(edge_index, size, x=(mapped - bias, target)) + bias
        if self.root_weight and target is not None:
            out = out + self.lin_r(target)
        return F.normalize(out, dim=-1) if self.normalize else out


_TWINS = {kind.__bases__[1]: kind for kind in Centroids.__subclasses__()}


def with_centroids(conv: MessagePassing, manifold: Manifold) -> MessagePassing:
    """Make ``conv`` average on ``manifold``. Its options and its weights stay as they are."""
    if type(conv.aggr_module) not in (SumAggregation, MeanAggregation):
        raise ValueError(f"A centroid needs 'aggr' to be 'mean' or 'sum', not {conv.aggr!r}")
    if conv.decomposed_layers != 1:
        raise ValueError("A centroid needs all of a point at once: leave out 'decomposed_layers'")
    conv.__class__, conv.manifold = _TWINS[type(conv)], manifold
    return conv
