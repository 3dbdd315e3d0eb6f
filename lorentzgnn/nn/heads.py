"""From points to logits."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Geometry
from ..geometry.rows import Row, dot, head, prepend, sqrt0, with_norm
from ..manifolds import Manifold
from ..ops.numbers import plain_numbers
from ..ops.precision import lifts_for_product
from ..ops.rowwise import working_dtype
from .base import ManifoldModule
from .checks import check_channels, check_points


class _Classifier(ManifoldModule):
    @plain_numbers
    def __init__(self, in_channels: int, out_channels: int, manifold: Manifold) -> None:
        super().__init__(manifold)
        check_channels("in_channels", in_channels)
        check_channels("out_channels", out_channels)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.weight = torch.nn.Parameter(torch.empty(out_channels, in_channels))
        self.bias = torch.nn.Parameter(torch.empty(out_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Reset the weights and the bias."""
        bound = 1 / math.sqrt(self.in_channels)
        torch.nn.init.uniform_(self.weight, -bound, bound)
        torch.nn.init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}"


class HyperClassifier(_Classifier):
    """A learnt point for each class: the logit is a bias minus the squared chord to it.

    From Chen et al. 2022, "Fully Hyperbolic Neural Networks". Class k lies at
    ``manifold.from_euclidean(weight[k])``.

    Args:
        in_channels: The width of the points.
        out_channels: The number of classes.
        manifold: Where the points lie.
    """

    def forward(self, x: Tensor) -> Tensor:
        """Map points ``[..., :]`` to logits ``[..., out_channels]``."""
        check_points(self, self.manifold, x, self.in_channels)
        manifold = self.manifold
        classes = manifold.map_rows(_prototype, self.weight, dtype=torch.float64)
        # The inner product's terms nearly cancel, so far out it is taken in float64.
        if (h := lifts_for_product(manifold, x, classes)) is not None:
            times, spaces = classes[:, 0], F.pad(classes[:, 1:].float(), (1, 0))
            further = times.float(), self.bias.float(), x
            return manifold.map_product(_logits_from_spaces, h, spaces, None, *further)
        gains = F.linear(manifold.lift(x, torch.float64), classes)
        return manifold.map_rows(_logits, gains, self.bias, x, dtype=working_dtype(x), cancels=True)


def _prototype(geometry: Geometry, v: Row) -> Row:
    return geometry.dual(geometry.from_euclidean(v))


def _logits(geometry: Geometry, gains: Row, bias: Row, x: Row) -> Row:
    return gains + bias - geometry.sqchord0(x)


def _logits_from_spaces(geometry: Geometry, gains: Row, times: Row, bias: Row, x: Row) -> Row:
    return _logits(geometry, gains + times * head(geometry.lift(x)), bias, x)


def _plane(geometry: Geometry, z: Row, offset: Row) -> Row:
    """The row that takes a point's features to R sinh(its signed distance from the plane / R)."""
    return prepend(-geometry.sine(offset), with_norm(z, geometry.cosine(offset)))


def _steepness(geometry: Geometry, z: Row) -> Row:
    # A zero z gets the slope 1, not 0: otherwise weights that start at zero would get no gradient.
    q = dot(z, z)
    return sqrt0(torch.where(q < 1e-24, 1.0, q))


def _signed_distance(geometry: Geometry, sinh: Row, steepness: Row) -> Row:
    return geometry.arcsine(sinh) * steepness


class HyperMLR(_Classifier):
    r"""A learnt hyperplane for each class: the logit is :math:`\|z\|` times the signed distance.

    From Bdeir et al. 2024, "Fully Hyperbolic Convolutional Neural Networks for Computer Vision".
    With :math:`R = 1/\sqrt{c}`, z = ``weight[k]`` and a = ``bias[k]``,

    .. math::
        \mathrm{logit} = \|z\| R \operatorname{asinh} \frac{\langle w, x \rangle}{R \|z\|},
        \quad w = (\|z\| \sinh(a/R),\, z \cosh(a/R))

    A sphere has the circular functions in their place, and a product sums over its factors.

    Args:
        in_channels: The width of the points.
        out_channels: The number of classes.
        manifold: Where the points lie.
    """

    def forward(self, x: Tensor) -> Tensor:
        """Map points ``[..., :]`` to logits ``[..., out_channels]``."""
        manifold = self.manifold
        check_points(self, manifold, x, self.in_channels)
        factors = manifold.factors
        weights = self.weight.chunk(len(factors), 1) if len(factors) > 1 else [self.weight]
        each = zip(factors, manifold.split(x), weights, strict=True)
        first, *others = (self._logits(*own) for own in each)
        return sum(others, first)

    def _logits(self, manifold: Manifold, x: Tensor, weight: Tensor) -> Tensor:
        planes = manifold.map_rows(_plane, weight, self.bias.unsqueeze(1))
        steepness = manifold.map_rows(_steepness, weight).squeeze(1)
        h = manifold.features(x).to(planes.dtype)
        return manifold.map_product(_signed_distance, h, planes, None, steepness)


class FermiDiracDecoder(ManifoldModule):
    """The logit of a link: (r - dist²) / t.

    From Krioukov et al. 2010, "Hyperbolic Geometry of Complex Networks", in the form of Chami et
    al. 2019. Pass it to ``binary_cross_entropy_with_logits``.

    Args:
        manifold: Where the points lie.
        r: The squared distance at which a link is as likely as not.
        t: The temperature, above 0.
        learnable: Learn r and t.
    """

    r: Tensor
    log_t: Tensor

    @plain_numbers
    def __init__(
        self, manifold: Manifold, r: float = 2.0, t: float = 1.0, *, learnable: bool = False
    ) -> None:
        super().__init__(manifold)
        if not t > 0:
            raise ValueError(f"'t' must be above 0, not {t}")
        self._initial = {"r": float(r), "log_t": math.log(t)}
        for name, value in self._initial.items():
            if learnable:
                self.register_parameter(name, torch.nn.Parameter(torch.tensor(value)))
            else:
                self.register_buffer(name, torch.tensor(value))

    def reset_parameters(self) -> None:
        """Reset r and t."""
        for name, value in self._initial.items():
            torch.nn.init.constant_(getattr(self, name), value)

    def forward(self, x: Tensor | tuple[Tensor, Tensor], edge_index: Tensor) -> Tensor:
        """The logits of the links in ``edge_index``, among points or a (source, target) pair.

        In place of ``edge_index``, a second set of points scores each row of ``x`` against its own.
        """
        paired = isinstance(x, Tensor) and edge_index.is_floating_point()
        source, target = x if not isinstance(x, Tensor) else (x, edge_index if paired else x)
        for points in (source,) if target is source else (source, target):
            check_points(self, self.manifold, points)
        if paired:
            dist2 = self.manifold.dist2(source, target)
        elif edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"'edge_index' must be [2, links], not {list(edge_index.shape)}")
        else:
            dist2 = self.manifold.edge_dist(source, target, edge_index).square()
        return (self.r - dist2) / self.log_t.exp()
