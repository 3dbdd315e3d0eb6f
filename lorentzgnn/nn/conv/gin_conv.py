"""The convolution that can count its neighbours."""

import torch
from torch import Tensor

from ...backends._compat import can_bypass
from ...geometry import Geometry
from ...geometry.rows import Row, asinhc, dot, rescaled
from ...manifolds import Manifold
from ...ops import Graph
from ...ops.numbers import plain_numbers
from ...ops.rowwise import working_dtype
from ..checks import check_channels, check_points
from ..fast import FastDropout, FastLinear
from ..linear import Activation, HyperLinear
from .batches import over_batches
from .hyper_agg import HyperAgg, Points, Size, edge_terms, refuse_edge_types


def _damped_point(geometry: Geometry, z: Row) -> Row:
    """Sums multiply by the degree in each layer. Their logarithm stays in range, and counts."""
    return geometry.from_space(rescaled(z, asinhc(dot(z, z))))


class HyperGINConv(HyperAgg):
    r"""A perceptron on the sum of each neighbourhood's lifts: what replaces ``GINConv``.

    After Xu et al. 2019, "How Powerful are Graph Neural Networks?". A centroid forgets how many
    points made it, so here the sum is not normalised, and its Lorentz norm holds their count. With
    h the input of a linear layer, and p(z) the point whose space part is z asinh(‖z‖) / ‖z‖:

    .. math::
        x'_i = \mathrm{HL}(p(W \, ((1 + \epsilon) h(x_i) + \sum_{j \to i} w_{ji} h(x_j)) + b))

    With ``edge_dim``, a message is :math:`\mathrm{ReLU}(h(x_j) + U e_{ji})`, as in ``GINEConv``.
    That takes memory for edges × width.

    Args:
        in_channels: The width of the input, or -1 to take it from the first call.
        out_channels: The width of the hidden point, and of the output.
        manifold: Where the points lie.
        edge_dim: The width of the edge features e; ``None`` if there are none.
        eps: The first value of ε.
        train_eps: Learn ε.
        root_weight: Add each node's own point.
        act: The activation between the two layers, or its name.
        dropout: The probability of dropping an input coordinate.
        gate: As in :class:`HyperLinear`. A gate sets the radius anew, which blurs the count.
        scale: As in :class:`HyperLinear`.
        bias: Learn biases.
        flow: As in ``MessagePassing``.

    Shapes:
        As in :class:`HyperAgg`. Both sides of a bipartite graph have one width. Edge features are
        ``[edges, edge_dim]``, and need points ``[nodes, :]``.

    Example:
        >>> from lorentzgnn import Lorentz
        >>> conv, x = HyperGINConv(4, 4, Lorentz()), Lorentz().origin(3, 5)
        >>> one, two, _ = conv(x, torch.tensor([[2, 2, 2], [0, 1, 1]]))
        >>> torch.allclose(one, two)
        False
    """

    _sends_lifts = False
    eps: Tensor

    @plain_numbers
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Manifold,
        *,
        edge_dim: int | None = None,
        eps: float = 0.0,
        train_eps: bool = False,
        root_weight: bool = True,
        act: Activation = "relu",
        dropout: float = 0.0,
        gate: str | None = None,
        scale: float = 10.0,
        bias: bool = True,
        flow: str = "source_to_target",
    ) -> None:
        super().__init__(manifold, root_weight=root_weight, flow=flow)
        check_channels("in_channels", in_channels, lazy=edge_dim is None)
        self.in_channels, self.out_channels, self.initial_eps = in_channels, out_channels, eps
        inputs = in_channels + len(self.manifold.factors) if in_channels > 0 else -1
        self.dropout = FastDropout(dropout)
        self.lin = HyperLinear(
            out_channels,
            out_channels,
            self.manifold,
            act=act,
            gate=gate,
            scale=scale,
            bias=bias,
            near_identity=False,
        )
        self.lin_sum = FastLinear(inputs, out_channels, bias, "glorot")
        self.lin_edge = None if edge_dim is None else FastLinear(edge_dim, inputs, bias)
        if train_eps:
            self.eps = torch.nn.Parameter(torch.tensor(eps))
        else:
            self.register_buffer("eps", torch.tensor(eps), persistent=False)

    def reset_parameters(self) -> None:
        """Reset the weights and ε."""
        super().reset_parameters()
        torch.nn.init.constant_(self.eps, self.initial_eps)

    @over_batches
    def forward(
        self,
        x: Points,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        size: Size = None,
        *,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        """Sum each neighbourhood, and map the sum. With ``edge_dim``, features may come third."""
        if self.lin_edge is not None and edge_attr is None and edge_weight is not None:
            refuse_edge_types(edge_weight)
            edge_weight, edge_attr = None, edge_weight
        source, target, graph, weight = self.prepare(x, edge_index, edge_weight, size)
        h = self._features(source)
        own: Tensor | None = h
        if target is not source:
            own = self._features(target) if target is not None and self._uses_targets else None
        if (terms := edge_terms(self.lin_edge, edge_attr, graph)) is not None:
            h, graph = self._with_edges(graph, h, terms)
        is_plain = not (self.initial_eps or self.eps.requires_grad)
        total = self.sum_messages(graph, h, own, weight, self.root_weight and is_plain)
        if own is not None and self.root_weight and not is_plain:
            total = torch.addcmul(total, own, 1 + self.eps)
        return self.lin(self._hidden(total))

    def _features(self, x: Tensor) -> Tensor:
        times = len(self.manifold.factors)
        check_points(self, self.manifold, x, max(self.lin_sum.in_channels - times, -1))
        return self.dropout(self.manifold.features(x).to(working_dtype(x)))

    def _hidden(self, total: Tensor) -> Tensor:
        lin = self.lin_sum
        if can_bypass(lin, FastLinear) and total.dtype == lin.weight.dtype:
            return self.manifold.map_product(_damped_point, total, lin.weight, lin.bias)
        return self.manifold.map_rows(_damped_point, lin(total))

    def _with_edges(self, graph: Graph, h: Tensor, terms: Tensor) -> tuple[Tensor, Graph]:
        """A row for each edge, and the graph in which each is the source of its edge."""
        senders, receivers = graph.ends()
        numbers = torch.arange(graph.num_edges, dtype=receivers.dtype, device=h.device)
        sizes = graph.num_edges, graph.num_targets
        one_each = Graph(torch.stack([numbers, receivers]), *sizes, checked=graph.checked)
        return (h.index_select(0, senders) + terms).relu(), one_each
