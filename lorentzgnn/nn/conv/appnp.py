"""Smoothing over many hops, by personalised PageRank."""

import torch
from torch import Tensor

from ...manifolds import Manifold
from ...ops import spmm
from ...ops.numbers import plain_numbers
from ...ops.rowwise import working_dtype
from ..checks import check_points
from .batches import over_batches
from .hyper_agg import HyperAgg, Points, Size


class HyperAPPNP(HyperAgg):
    r"""The centroid of all points within K hops, weighted by PageRank: what replaces ``APPNP``.

    After Gasteiger et al. 2019, "Predict then Propagate". It has no parameters. The points are
    lifted once to :math:`H^0`, and :math:`H^K` is normalised once:

    .. math::
        H^{k+1} = (1 - \alpha) \, D^{-1/2} (A + I) D^{-1/2} H^k + \alpha H^0

    D holds the weight that each node receives in A + I. On ``Euclidean`` the result is that of
    ``APPNP`` with each node's weights scaled to sum to 1. Put it before the head where labels are
    few and neighbours tend to share them.

    Args:
        K: The number of hops.
        alpha: The chance, at each hop, of returning to the start.
        manifold: Where the points lie.
        flow: As in ``MessagePassing``.

    Shapes:
        As in :class:`HyperAgg`, but the graph cannot be bipartite.

    Example:
        >>> from lorentzgnn import Lorentz
        >>> x = Lorentz().from_euclidean(torch.randn(3, 8))
        >>> HyperAPPNP(10, 0.1, Lorentz())(x, torch.tensor([[0, 1], [1, 2]])).shape
        torch.Size([3, 9])
    """

    @plain_numbers
    def __init__(
        self, K: int, alpha: float, manifold: Manifold, *, flow: str = "source_to_target"
    ) -> None:
        super().__init__(manifold, flow=flow)
        if K < 0:
            raise ValueError(f"'K' must be a whole number, at least 0, not {K!r}")
        if not 0 <= alpha <= 1:
            raise ValueError(f"'alpha' must be between 0 and 1, not {alpha}")
        self.K, self.alpha = K, alpha

    @over_batches
    def forward(
        self, x: Points, edge_index: Tensor, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        """Average each node's surroundings."""
        source, target, graph, weight = self.prepare(x, edge_index, edge_weight, size)
        if target is not source:
            raise ValueError(
                "HyperAPPNP takes one set of points as 'x', and gives a point for each: "
                "a second hop has no meaning on a bipartite graph"
            )
        check_points(self, self.manifold, source)
        (h,) = self._lifts(source, sums=self.K)
        weight = None if weight is None else weight.to(h.dtype)
        degree = spmm(graph, h.new_ones(h.size(0), 1), weight, loops=True)
        # Diffusing h / √degree needs no normalised edge weights, and the final centroid ignores
        # that scale.
        h = h * degree.rsqrt()
        restart, share = self.alpha * h, (1 - self.alpha) / degree
        for _ in range(self.K):
            h = torch.addcmul(restart, self.sum_messages(graph, h, h, weight, True), share)
        return self.manifold.normalize(h, working_dtype(source))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.K}, {self.alpha}, {self.manifold})"
