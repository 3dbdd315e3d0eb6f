"""Layers that make one point of several."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..geometry import Geometry
from ..geometry.rows import Row
from ..manifolds import Manifold
from ..ops.join import join
from ..ops.numbers import plain_numbers
from .base import ManifoldModule
from .checks import check_points


def _residual(geometry: Geometry, fx: Row, x: Row, log_weight: Row) -> Row:
    return geometry.normalize(geometry.lift(x) + log_weight.exp() * geometry.lift(fx))


class HyperResidual(ManifoldModule):
    """The centroid of x and f(x), with the weights 1 and a learnt w > 0.

    From He et al. 2025, "Lorentzian Residual Neural Networks".

    Args:
        manifold: Where the points lie.
        weight: The first value of w.
    """

    @plain_numbers
    def __init__(self, manifold: Manifold, *, weight: float = 1.0) -> None:
        super().__init__(manifold)
        if not weight > 0:
            raise ValueError(f"'weight' must be above 0, not {weight}")
        self.weight = weight
        self.log_weight = torch.nn.Parameter(torch.tensor(math.log(weight)))

    def reset_parameters(self) -> None:
        """Reset w."""
        torch.nn.init.constant_(self.log_weight, math.log(self.weight))

    def forward(self, x: Tensor, fx: Tensor) -> Tensor:
        """Merge a block's input ``x`` with its output ``fx``, of the same width."""
        check_points(self, self.manifold, x)
        check_points(self, self.manifold, fx, x.size(-1) - self.manifold.time_dims)
        return self.manifold.map_rows(_residual, fx, x, self.log_weight, cancels=True)

    def _as_last_step(self, x: Tensor) -> tuple[Any, ...]:
        """This layer as ``aggregate`` takes it, to run within the kernel that makes f(x)."""
        return _residual, x, self.log_weight


class HyperConcat(ManifoldModule):
    """Join the space parts of several points, so that their widths add up.

    From Qu and Zou 2022, "Autoencoding Hyperbolic Representation for Adversarial Generation".

    Args:
        manifold: Where the points lie.
    """

    def forward(self, *xs: Tensor | Sequence[Tensor]) -> Tensor:
        """Join points, given one by one or as a list."""
        points = [p for x in xs for p in ([x] if isinstance(x, Tensor) else x)]
        for x in points:
            check_points(self, self.manifold, x)
        return join(self.manifold, points)
