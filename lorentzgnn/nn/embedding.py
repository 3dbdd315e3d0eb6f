"""A table of learnt points."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends import use_backend
from ..manifolds import Manifold, resolve_manifold
from ..manifolds._geoopt import geoopt
from ..ops.checks import require
from ..ops.numbers import plain_numbers
from ..ops.rowwise import working_dtype
from .base import ManifoldModule
from .checks import check_channels, check_points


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
        padding_idx: This item starts at the origin, and gets no gradient.
    """

    padding_idx: int | None = None  # for a model that was pickled without one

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
        padding_idx: int | None = None,
    ) -> None:
        super().__init__(manifold)
        check_channels("embedding_dim", embedding_dim)
        if riemannian and any(m.is_bounded and m.is_learnt for m in self.manifold.factors):
            raise ValueError(
                "As c is learnt the ball's rim would pass over stored points: "
                "use riemannian=False, or Lorentz"
            )
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"'padding_idx' must name one of the {num_embeddings} items")
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.riemannian, self.sparse, self.std = riemannian, sparse, std
        if riemannian:
            table = torch.empty(num_embeddings, self.manifold.ambient_dim(embedding_dim))
            self.weight = geoopt.ManifoldParameter(table, manifold=self.manifold)
        else:
            self.weight = torch.nn.Parameter(torch.empty(num_embeddings, embedding_dim))
        self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, points: Tensor, manifold: Manifold, *, freeze: bool = True, **options: Any
    ) -> Self:
        """A table that starts at ``points`` ``[items, coordinates]``, in their dtype and place.

        Args:
            points: They are copied, the one at any ``padding_idx`` too.
            manifold: Where they lie.
            freeze: Do not learn them.
            **options: ``riemannian``, ``sparse`` and ``padding_idx``.
        """
        manifold, points = resolve_manifold(manifold), points.detach()
        if points.dim() != 2:
            raise ValueError(f"'points' must be [items, coordinates], not {list(points.shape)}")
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            table = cls(len(points), points.size(1) - manifold.time_dims, manifold, **options)
        check_points(table, manifold, points)
        rows = points if table.riemannian else manifold.to_euclidean(points)
        table.weight.data = rows.to(working_dtype(points), copy=True)
        table.weight.requires_grad_(not freeze)
        return table

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw the points anew."""
        v = self.weight.new_empty(self.num_embeddings, self.embedding_dim).normal_(std=self.std)
        if self.padding_idx is not None:
            v[self.padding_idx] = 0
        with use_backend(None):  # a model is made on the CPU, whichever back end will train it
            self.weight.copy_(self.manifold.from_euclidean(v) if self.riemannian else v)

    def forward(self, index: Tensor | None = None) -> Tensor:
        """The points of the items in ``index``, of any shape, or of all items."""
        if index is None and (self.sparse or self.padding_idx is not None):
            index = torch.arange(self.num_embeddings, device=self.weight.device)
        rows: Tensor = self.weight
        if index is not None:
            rows = F.embedding(index, rows, self.padding_idx, sparse=self.sparse)
        if self.riemannian:
            for factor, own in zip(self.manifold.factors, self.manifold.split(rows), strict=True):
                self._require_inside(factor, own)
        return self.manifold.projx(rows) if self.riemannian else self.manifold.from_euclidean(rows)

    def _require_inside(self, manifold: Manifold, rows: Tensor) -> None:
        if manifold.is_bounded:
            require(
                ~(manifold.defect(rows.detach()) > 8 * torch.finfo(rows.dtype).eps).any(),
                "HyperEmbedding's points have left the ball. With riemannian=True, train it with "
                "geoopt.optim.RiemannianAdam or RiemannianSGD; torch's optimisers need False",
            )

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"
