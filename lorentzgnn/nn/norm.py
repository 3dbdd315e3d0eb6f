"""Normalisation layers."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Geometry
from ..geometry.rows import Row
from ..manifolds import Manifold
from ..ops.numbers import plain_numbers
from .base import ManifoldModule
from .checks import check_channels, check_points


class HyperLayerNorm(ManifoldModule):
    """Layer normalisation of the space part.

    From Yang et al. 2024, "Hypformer: Exploring Efficient Transformer Fully in Hyperbolic Space".

    Args:
        in_channels: The width of the points.
        manifold: Where they lie.
        eps: Added to the variance.
    """

    @plain_numbers
    def __init__(self, in_channels: int, manifold: Manifold, *, eps: float = 1e-5) -> None:
        super().__init__(manifold)
        check_channels("in_channels", in_channels)
        self.in_channels, self.eps = in_channels, eps
        self.weight = torch.nn.Parameter(torch.ones(in_channels))
        self.bias = torch.nn.Parameter(torch.zeros(in_channels))

    def reset_parameters(self) -> None:
        """Reset the gain and the shift."""
        torch.nn.init.ones_(self.weight)
        torch.nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        """Map points to points."""
        check_points(self, self.manifold, x, self.in_channels)
        space = self.manifold.space(x)
        weight, bias = self.weight.to(space.dtype), self.bias.to(space.dtype)
        return self.manifold.from_space(F.layer_norm(space, weight.shape, weight, bias, self.eps))


def _recenter(geometry: Geometry, center: Row, x: Row, gain: Row, shift: Row) -> Row:
    offset = geometry.to_frame(center, geometry.logmap(center, x))
    return geometry.boost(geometry.from_euclidean(offset * gain), geometry.from_euclidean(shift))


class HyperBatchNorm(ManifoldModule):
    """Centre a batch on a learnt point, with a learnt root-mean-square distance γ from it.

    From Bdeir et al. 2024, "Fully Hyperbolic Convolutional Neural Networks for Computer Vision":
    take the log at the batch's centroid, carry it to the origin, scale it by γ over the RMS
    distance, carry it to the learnt point, and take the exp. Inference uses running statistics.

    Args:
        in_channels: The width of the points.
        manifold: Where they lie.
        eps: Added to the mean squared distance.
        momentum: How far the running statistics move towards each batch's.

    Shapes:
        - input and output: ``[..., ambient_dim(in_channels)]``; all leading dimensions are pooled
    """

    running_mean: Tensor
    running_var: Tensor

    @plain_numbers
    def __init__(
        self, in_channels: int, manifold: Manifold, *, eps: float = 1e-5, momentum: float = 0.1
    ) -> None:
        super().__init__(manifold)
        check_channels("in_channels", in_channels)
        self.in_channels, self.eps, self.momentum = in_channels, eps, momentum
        self.weight = torch.nn.Parameter(torch.ones(()))
        # Both centres are kept as tangent vectors, which stay valid as the curvature is learnt.
        self.bias = torch.nn.Parameter(torch.zeros(in_channels))
        self.register_buffer("running_mean", torch.zeros(in_channels))
        self.register_buffer("running_var", torch.ones(()))

    def reset_parameters(self) -> None:
        """Reset γ, the learnt point and the running statistics."""
        for one, zero in ((self.weight, self.bias), (self.running_var, self.running_mean)):
            torch.nn.init.ones_(one)
            torch.nn.init.zeros_(zero)

    def forward(self, x: Tensor) -> Tensor:
        """Map points to points."""
        manifold = self.manifold
        check_points(self, manifold, x, self.in_channels)
        center, variance = manifold.from_euclidean(self.running_mean), self.running_var
        if self.training and x.numel():
            # A single point is its own centroid, so normalising would erase it.
            if x.numel() == x.size(-1):
                raise ValueError("HyperBatchNorm needs more than one point in 'x' while training")
            running, center = center.detach(), manifold.centroid(x.reshape(-1, x.size(-1)))
            variance = manifold.dist2(center, x).mean()
            with torch.no_grad():
                moved = manifold.geodesic(self.momentum, running, center)
                self.running_mean.copy_(manifold.to_euclidean(moved))
                self.running_var.lerp_(variance.to(self.running_var.dtype), self.momentum)
        gain = self.weight * (variance + self.eps).rsqrt()
        return manifold.map_rows(_recenter, center, x, gain, self.bias)
