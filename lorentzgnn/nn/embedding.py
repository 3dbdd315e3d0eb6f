"""A table of learnt points."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends import use_backend
from ..manifolds import Manifold
from ..manifolds._geoopt import geoopt
from ..ops.checks import require
from ..ops.numbers import plain_numbers
from .base import ManifoldModule
from .checks import check_channels


class HyperEmbedding(ManifoldModule):
    """A learnt point for each item, as in Nickel and Kiela 2018, "Learning Continuous Hierarchies
    in the Lorentz Model of Hyperbolic Geometry".

    Args:
        num_embeddings: The number of items.
        embedding_dim: The width of the points.
        manifold: Where they lie.
        riemannian: Hold the points themselves, as a ``geoopt.ManifoldParameter``, for geoopt's
            optimisers. By default the table holds tangent vectors, for any optimiser.
        sparse: Give sparse gradients, for ``SparseAdam`` or geoopt's sparse optimisers.
        std: The points start normally around the origin, with this deviation in each direction.
    """

    @plain_numbers
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        manifold: Manifold,
        *,
        riemannian: bool = False,
        sparse: bool = False,
        std: float = 0.01,
    ) -> None:
        super().__init__(manifold)
        check_channels("embedding_dim", embedding_dim)
        if riemannian and self.manifold.is_bounded and self.manifold.is_learnt:
            raise ValueError(
                "As c is learnt the ball's rim would pass over stored points: "
                "use riemannian=False, or Lorentz"
            )
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.riemannian, self.sparse, self.std = riemannian, sparse, std
        if riemannian:
            table = torch.empty(num_embeddings, self.manifold.ambient_dim(embedding_dim))
            self.weight = geoopt.ManifoldParameter(table, manifold=self.manifold)
        else:
            self.weight = torch.nn.Parameter(torch.empty(num_embeddings, embedding_dim))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw the points anew."""
        v = self.weight.new_empty(self.num_embeddings, self.embedding_dim).normal_(std=self.std)
        with use_backend(None):  # a model is made on the CPU, whichever back end will train it
            self.weight.copy_(self.manifold.from_euclidean(v) if self.riemannian else v)

    def forward(self, index: Tensor | None = None) -> Tensor:
        """The points of the items in ``index``, of any shape, or of all items."""
        if index is None and self.sparse:
            index = torch.arange(self.num_embeddings, device=self.weight.device)
        rows = self.weight if index is None else F.embedding(index, self.weight, sparse=self.sparse)
        if self.riemannian and self.manifold.is_bounded:
            require(
                ~(self.manifold.defect(rows.detach()) > 8 * torch.finfo(rows.dtype).eps).any(),
                "HyperEmbedding's points have left the ball. With riemannian=True, train it with "
                "geoopt.optim.RiemannianAdam or RiemannianSGD; torch's optimisers need False",
            )
        return self.manifold.projx(rows) if self.riemannian else self.manifold.from_euclidean(rows)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"
