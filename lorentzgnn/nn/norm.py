"""Normalisation layers."""

import torch
from torch import Tensor

from ..geometry import Geometry
from ..geometry.rows import Row, dot, rescaled
from ..manifolds import Manifold
from ..ops.numbers import plain_numbers
from ..ops.rowwise import working_dtype
from .base import ManifoldModule
from .checks import check_channels, check_points


def _layer_norm(geometry: Geometry, x: Row, weight: Row, bias: Row, share: Row, eps: Row) -> Row:
    s = geometry.space(x)
    centered = s - s.sum(-1, keepdim=True) * share
    scale = (dot(centered, centered) * share + eps) ** -0.5
    return geometry.from_space(centered * scale * weight + bias)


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
        settings = self.weight, self.bias, 1 / self.in_channels, self.eps
        manifold = self.manifold
        mild = manifold.geometry.space_is_mild
        return manifold.map_rows(_layer_norm, x, *settings, dtype=working_dtype(x), mild=mild)


def _recenter(geometry: Geometry, center: Row, x: Row, gain: Row, to: Row) -> Row:
    offset = geometry.seen_from(center, x)
    moved = geometry.from_euclidean(rescaled(offset, gain))
    return geometry.boost(moved, to)


def _squared_offset(geometry: Geometry, center: Row, x: Row) -> Row:
    offset = geometry.seen_from(center, x)
    return dot(offset, offset)


def _moved_mean(geometry: Geometry, mean: Row, center: Row, momentum: Row) -> Row:
    return geometry.to_euclidean(geometry.geodesic(momentum, geometry.from_euclidean(mean), center))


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
        allow_single_element: Normalise a batch of one point by the running statistics, and do not
            refuse it.

    Shapes:
        - input and output: ``[..., ambient_dim(in_channels)]``; all leading dimensions are pooled
    """

    running_mean: Tensor
    running_var: Tensor
    allow_single_element = False  # for a model that was pickled without it

    @plain_numbers
    def __init__(
        self,
        in_channels: int,
        manifold: Manifold,
        *,
        eps: float = 1e-5,
        momentum: float = 0.1,
        allow_single_element: bool = False,
    ) -> None:
        super().__init__(manifold)
        check_channels("in_channels", in_channels)
        self.in_channels, self.eps, self.momentum = in_channels, eps, momentum
        self.allow_single_element = allow_single_element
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
        count = x.numel() // x.size(-1)
        # A single point is its own centroid, so normalising would erase it.
        if self.training and count == 1 and not self.allow_single_element:
            raise ValueError(
                "HyperBatchNorm needs more than one point in 'x' while training, "
                "unless allow_single_element=True"
            )
        if self.training and count > 1:
            center = manifold.normalize(manifold.sum_rows("lift", x), working_dtype(x))
            variance = manifold.sum_rows(_squared_offset, center, x).squeeze(0) / count
            with torch.no_grad():
                mean = self.running_mean
                mean.copy_(manifold.map_rows(_moved_mean, mean, center, self.momentum))
                self.running_var.lerp_(variance.to(self.running_var.dtype), self.momentum)
        else:
            center, variance = manifold.from_euclidean(self.running_mean.clone()), self.running_var
        gain = self.weight * (variance + self.eps).rsqrt()
        dtype = working_dtype(x, self.bias)
        to = manifold.map_rows("from_euclidean", self.bias, dtype=dtype)
        return manifold.map_rows(_recenter, center, x, gain, to, dtype=dtype, cancels=True)
