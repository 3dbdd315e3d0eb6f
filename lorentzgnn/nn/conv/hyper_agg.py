"""The centroid of each neighbourhood: the base of the convs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing, SumAggregation

from ...manifolds import Manifold, resolve_manifold
from ...ops import Graph, prepare_graph, spmm
from ...ops.aggregate import aggregate
from ...ops.checks import require_weights
from ...ops.numbers import as_size
from ...ops.precision import lift_for_sum
from ...ops.rowwise import working_dtype
from ..base import reset_children
from ..checks import check_points, check_sums
from ..relations import MergesRelations
from .batches import over_batches
from .graph_mask import show_inputs

Points = Tensor | tuple[Tensor, Tensor | None]
Size = tuple[int | None, int | None] | None


class Neighborhood(NamedTuple):
    """A conv's checked input. ``target`` is ``source`` itself unless the graph is bipartite."""

    source: Tensor
    target: Tensor | None
    graph: Graph
    weight: Tensor | None


def is_watched(conv: MessagePassing) -> bool:
    """Whether a hook or a mask needs to see the messages."""
    return bool(
        conv.explain
        or conv._propagate_forward_pre_hooks
        or conv._propagate_forward_hooks
        or conv._message_forward_pre_hooks
        or conv._message_forward_hooks
        or conv._aggregate_forward_pre_hooks
        or conv._aggregate_forward_hooks
    )


def refuse_edge_types(values: Tensor) -> None:
    if not values.is_floating_point() and values.dtype != torch.bool:
        raise ValueError(
            f"A conv's third argument is 'edge_weight', but it got {values.dtype}, as an "
            "'edge_type' is. Types need a relational conv, such as HyperRGCNConv. "
            "If these are counts to weigh by, pass .float()"
        )


def edge_terms(
    lin: torch.nn.Module | None, edge_attr: Tensor | None, graph: Graph
) -> Tensor | None:
    """``lin`` of each edge's features, or ``None`` if there is neither."""
    if lin is None and edge_attr is None:
        return None
    if lin is None or edge_attr is None:
        raise ValueError(
            "Give both 'edge_dim' to the layer and 'edge_attr' to the call, or neither"
        )
    if edge_attr.size(0) != graph.num_edges:
        raise ValueError(f"'edge_attr' has {len(edge_attr)} rows for {graph.num_edges} edges")
    return lin(edge_attr.unsqueeze(1) if edge_attr.dim() == 1 else edge_attr)


class HyperAgg(MergesRelations, MessagePassing):
    r"""The weighted centroid of each node's neighbours. It has no parameters.

    From Chen et al. 2022, "Fully Hyperbolic Neural Networks":

    .. math::
        x'_i = \frac{S_i}{\sqrt{-c \langle S_i, S_i \rangle}},
        \quad S_i = x_i + \sum_{j \to i} w_{ji} x_j

    Every adjacency format takes one fused sparse product. A subclass may override ``message``
    (or ``aggregate``, or ``update``) as in PyG: ``x_j`` and ``x_i`` are then lifted points, and
    the sum of the messages is normalised. A node that receives nothing gives the origin.

    Args:
        manifold: Where the points lie.
        root_weight: Add each node's own point with weight 1. No self-loops are added to the edges.
        flow: As in ``MessagePassing``. It reverses the edges alone: in a pair of points or of
            sizes, the senders always come first.

    Shapes:
        - input: points ``[..., nodes, :]``, or a pair (sources, targets or ``None``); an
          ``edge_index``, an ``EdgeIndex`` or a sparse ``adj_t``; weights ``[edges]``, none negative
        - output: points ``[..., targets, :]``
    """

    _sends_lifts = True

    def __init__(
        self, manifold: Manifold, *, root_weight: bool = True, flow: str = "source_to_target"
    ) -> None:
        super().__init__(aggr="sum", flow=flow, node_dim=0)
        self.manifold, self.root_weight = resolve_manifold(manifold), root_weight
        self.fuse = False  # PyG's own choice ignores an overridden message; see sum_messages

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG would bake this class's ``message`` arguments into subclasses' ``propagate``."""

    def reset_parameters(self) -> None:
        """Reset the layer's own parameters. The manifold is shared, and is left alone."""
        reset_children(self)

    @over_batches
    def forward(
        self, x: Points, edge_index: Tensor, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        """Average each node's neighbourhood."""
        source, target, graph, weight = self.prepare(x, edge_index, edge_weight, size)
        check_points(self, self.manifold, source)
        if target is not None and target is not source and self.root_weight:
            check_points(self, self.manifold, target, source.size(-1) - self.manifold.time_dims)
        return self.centroids(Neighborhood(source, target, graph, weight))

    def prepare(
        self, x: Points, edge_index: Tensor, edge_weight: Tensor | None, size: Size
    ) -> Neighborhood:
        """Bring a conv's arguments to one form, and check them."""
        source, target = (x, x) if isinstance(x, Tensor) else x
        for points in (source, target):
            if points is not None and points.dim() != 2:
                raise ValueError(
                    f"'x' must be [nodes, coordinates], not {list(points.shape)}; "
                    f"{type(self).__name__} takes no batch of feature sets"
                )
        sources = targets = None
        if size is not None:
            sources, targets = (n if n is None else as_size("size", n) for n in size)
        if isinstance(x, Tensor) and targets not in (None, x.size(0)):
            target = None if targets > x.size(0) else x[:targets]
        flip = self.flow == "target_to_source"
        if target is None and targets is None:
            is_matrix = isinstance(edge_index, Tensor) and edge_index.layout != torch.strided
            stated = getattr(edge_index, "num_rows" if flip else "num_cols", None)
            targets = edge_index.size(0) if is_matrix else stated
        for given, points in ((sources, source), (targets, target)):
            if points is not None and given not in (None, points.size(0)):
                raise ValueError(f"'size' is {size}, but 'x' has {len(points)} such nodes")
        if target is not None or targets is None:
            targets = (source if target is None else target).size(0)
        graph, values = prepare_graph(edge_index, source.size(0), targets, flip=flip)
        if values is not None and edge_weight is not None:
            raise ValueError("A sparse 'adj_t' carries its own weights: leave out 'edge_weight'")
        if edge_weight is not None:
            refuse_edge_types(edge_weight)
        weight = edge_weight if values is None else values
        if weight is not None:
            if weight.shape not in ((graph.num_edges,), (graph.num_edges, 1)):
                raise ValueError(
                    f"'edge_weight' must have one number for each of the {graph.num_edges} edges, "
                    f"but has shape {list(weight.shape)}"
                )
            require_weights(weight, "'edge_weight'")
            weight = weight.flatten()
        if self.explain:
            show_inputs(self, source, target, graph.ends())
        return Neighborhood(source, target, graph, weight)

    def centroids(
        self, nodes: Neighborhood, fresh: bool = False, without_root: bool = False
    ) -> Tensor:
        """Lift, sum and normalise. ``fresh`` points come straight from a manifold's map."""
        source, target, graph, weight = nodes
        add_own = self.root_weight and not without_root
        if self.is_fused:
            root = target if add_own else None
            return aggregate(self.manifold, graph, source, root, weight, fresh=fresh)
        unused = target is source or not (add_own or self.is_customized)
        points = [source] if target is None or unused else [source, target]
        lifts = self._lifts(*points)
        own = lifts[-1] if target is source or len(lifts) > 1 else None
        total = self.sum_messages(graph, lifts[0], own, weight, add_own)
        return self.manifold.normalize(total, working_dtype(source))

    def _lifts(self, *points: Tensor, sums: int = 1) -> list[Tensor]:
        """Lift sets of points, to a dtype that stays exact through so many ``sums`` in a row."""
        if self.is_fused:
            return lift_for_sum(self.manifold, *points, sums=sums)
        if self.is_customized:  # the user's own layers expect their own dtype
            return [self.manifold.lift(x) for x in points]
        return [self.manifold.lift(x, torch.float64) for x in points]

    @property
    def is_customized(self) -> bool:
        """Whether a step of message passing is overridden, or replaced on this layer."""
        kind = type(self)
        return not (
            kind.message is HyperAgg.message
            and kind.aggregate is HyperAgg.aggregate
            and kind.update is HyperAgg.update
            and kind.propagate is HyperAgg.propagate
            and type(self._modules["aggr_module"]) is SumAggregation
            and not (
                "message" in self.__dict__
                or "aggregate" in self.__dict__
                or "update" in self.__dict__
            )
        )

    @property
    def _uses_targets(self) -> bool:
        return self.root_weight or self.is_customized

    @property
    def is_fused(self) -> bool:
        """False if anything needs to see the messages one by one: a subclass, a hook, a mask."""
        return not (self.is_customized or is_watched(self))

    def sum_messages(
        self, graph: Graph, h: Tensor, own: Tensor | None, weight: Tensor | None, add_own: bool
    ) -> Tensor:
        """The weighted sum of the sources' rows ``h`` at each target, plus its ``own`` row."""
        root = own if add_own else None
        if self.is_fused:
            total = spmm(graph, h, weight, loops=root is h)
            return total if root is None or root is h else total + root
        edge_index, x = graph.edge_index.long(), (h, own)
        size = (graph.num_sources, graph.num_targets)
        if self.flow == "target_to_source":  # PyG then reads each pair the other way round
            edge_index, x, size = edge_index.flip(0), x[::-1], size[::-1]  # type: ignore[assignment]
        weight = h.new_ones(graph.num_edges) if weight is None else weight.to(h.dtype)
        total = self.propagate(edge_index, x=x, edge_weight=weight, size=size)
        total = total if root is None else total + root
        if self._sends_lifts and self.is_customized:
            cure = "'message' must give multiples >= 0 of lifted points, and 'aggr_module' add them"
            check_sums(self, self.manifold, total, cure)
        return total

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        """What a source sends: its lifted point, times the edge's weight (1 if none is given)."""
        return x_j * edge_weight.view(*edge_weight.shape, *[1] * (x_j.dim() - edge_weight.dim()))

    def __repr__(self) -> str:
        widths: list[Any] = [
            getattr(self, k) for k in ("in_channels", "out_channels") if hasattr(self, k)
        ]
        return f"{type(self).__name__}({', '.join(map(str, [*widths, self.manifold]))})"
