"""Linear layers between manifolds of the same kind."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.resolver import activation_resolver

from ..backends._compat import can_bypass
from ..geometry import Geometry
from ..geometry.rows import Row, head, tail, with_norm
from ..manifolds import Manifold, resolve_manifold
from ..ops.linear import in_heads
from ..ops.numbers import plain_numbers
from ..ops.rowwise import working_dtype
from .base import ManifoldModule, in_dtype_of
from .checks import check_channels, check_points
from .fast import FastDropout, FastLinear

Activation = str | Callable[[Tensor], Tensor] | None


def _norm_gate(geometry: Geometry, z: Row, log_scale: Row) -> Row:
    return geometry.from_space(with_norm(tail(z), log_scale.exp() * head(z).sigmoid()))


def _time_gate(geometry: Geometry, z: Row, log_scale: Row) -> Row:
    time = log_scale.exp() * head(z).sigmoid() + 1.1
    return geometry.from_space(with_norm(tail(z), geometry.unit * (time * time - 1.0).sqrt()))


_GATES = {"norm": _norm_gate, "time": _time_gate}


class _NearIdentity(FastLinear):
    """Where the width is kept, the space part starts almost unchanged: stacks train far better."""

    def __init__(self, inputs: int, outputs: int, bias: bool, kept: tuple[int, int]) -> None:
        self._keeps_at, self._width = kept
        super().__init__(inputs, outputs, bias, "glorot", "zeros")

    @torch.no_grad()
    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.in_channels == self._keeps_at:
            n = self._width
            self.weight.mul_(0.1)[-n:, -n:].diagonal().add_(1)


class _Linear(ManifoldModule):
    """Activation, dropout and an affine map, on coordinates that a subclass reads from points."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Manifold,
        act: Activation,
        dropout: float,
        bias: bool,
        extra_inputs: int,
        outputs: int,
        near_identity: bool = True,
    ) -> None:
        super().__init__(manifold)
        check_channels("in_channels", in_channels, lazy=True)
        check_channels("out_channels", out_channels)
        self.manifold.ambient_dim(out_channels)  # a product refuses a width that it cannot split
        self.out_channels, self._extra_inputs = out_channels, extra_inputs
        self.act, slope = _split_activation(act)
        self.dropout = FastDropout(dropout, slope)
        inputs = in_channels + extra_inputs if in_channels > 0 else -1
        kept = (out_channels + extra_inputs if near_identity else 0, out_channels)
        self.linear = _NearIdentity(inputs, outputs, bias, kept)

    @property
    def in_channels(self) -> int:
        """The width of the input; -1 until a lazy layer has seen some."""
        return max(self.linear.in_channels - self._extra_inputs, -1)

    def _activated(self, h: Tensor) -> Tensor:
        dropout = self.dropout
        h = h if self.act is None else self.act(in_dtype_of(self.act, h))
        return h if can_bypass(dropout, FastDropout) and dropout.is_idle else dropout(h)

    def _mapped(self, formula: Any, h: Tensor, *args: Any, heads: int | None = None) -> Tensor:
        """A geometry's ``formula`` of the affine map of ``h``, which is cut into ``heads``."""
        manifold, linear, h = self.manifold, self.linear, self._activated(h)
        if can_bypass(linear, _NearIdentity) and h.dtype == (weight := linear.weight).dtype:
            return manifold.map_product(formula, h, weight, linear.bias, *args, heads=heads)
        return manifold.map_rows(formula, in_heads(linear(h), heads), *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, {self.manifold})"


def _split_activation(act: Activation) -> tuple[Any, float]:
    """The activation as a module, or as a slope that the dropout's pass can apply."""
    act = activation_resolver(act) if isinstance(act, str) else act
    if type(act) is torch.nn.ReLU:
        return None, 0.0
    if type(act) is torch.nn.LeakyReLU:
        return None, act.negative_slope
    if getattr(act, "inplace", False):
        raise ValueError("'act' must not work in place: it would overwrite the layer's input")
    return act, 1.0


class HyperLinear(_Linear):
    r"""The fully hyperbolic linear layer of Chen et al. 2022, "Fully Hyperbolic Neural Networks".

    With :math:`z = W h(x) + b`, where h is activation and then dropout on all n + 1 coordinates of
    the lift, the result is the point with this space part:

    - ``gate='norm'``: :math:`\lambda \sigma(z_0) \, z_{1:} / \|z_{1:}\|`;
    - ``gate='time'``: :math:`z_{1:}`, rescaled so that the time is
      :math:`(\lambda \sigma(z_0) + 1.1) / \sqrt{c}`, as in HyboNet's code;
    - ``gate=None``: z itself.

    Args:
        in_channels: The width of the input, or -1 to take it from the first call.
        out_channels: The width of the output. Widths never count the time coordinate.
        manifold: Where the points lie.
        act: An activation, or its name, applied to the input.
        dropout: The probability of dropping an input coordinate.
        gate: ``'norm'``, ``'time'`` or ``None``.
        scale: The first value of λ, which is learnt.
        bias: Learn b.
        heads: If given, make this many points of each input, along a new dimension.
        near_identity: If the width is kept, start W near the identity; else it starts random.

    Shapes:
        - input: ``[..., ambient_dim(in_channels)]``
        - output: ``[..., ambient_dim(out_channels)]``, or ``[..., heads, :]``

    Example:
        >>> from lorentzgnn import Lorentz
        >>> HyperLinear(4, 2, Lorentz())(Lorentz().origin(3, 5)).shape
        torch.Size([3, 3])
    """

    @plain_numbers
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Manifold,
        *,
        act: Activation = None,
        dropout: float = 0.0,
        gate: str | None = "norm",
        scale: float = 10.0,
        bias: bool = True,
        heads: int | None = None,
        near_identity: bool = True,
    ) -> None:
        if gate is not None and gate not in _GATES:
            raise ValueError(f"'gate' must be 'norm', 'time' or None, not {gate!r}")
        if not scale > 0:
            raise ValueError(f"'scale' must be above 0, not {scale}")
        check_channels("heads", 1 if heads is None else heads)
        outputs = (out_channels + (gate is not None)) * (heads or 1)
        near_identity = near_identity and heads in (None, 1)
        times = len((manifold := resolve_manifold(manifold)).factors)
        super().__init__(
            in_channels, out_channels, manifold, act, dropout, bias, times, outputs, near_identity
        )
        self.gate, self.scale, self.heads = gate, scale, heads
        self.log_scale = None if gate is None else torch.nn.Parameter(torch.tensor(math.log(scale)))

    def reset_parameters(self) -> None:
        """Reset the weights and λ."""
        super().reset_parameters()
        if self.log_scale is not None:
            torch.nn.init.constant_(self.log_scale, math.log(self.scale))

    def forward(self, x: Tensor) -> Tensor:
        """Map points to points."""
        manifold = self.manifold
        check_points(self, manifold, x, self.in_channels)
        formula, *args = self._gating()
        return self._mapped(formula, manifold.features(x), *args, heads=self.heads)

    def _gating(self) -> tuple[Any, ...]:
        """The formula that makes a point of the affine map's result, and its arguments."""
        return ("from_space",) if self.gate is None else (_GATES[self.gate], self.log_scale)


class TangentLinear(_Linear):
    r"""A linear layer in the origin's tangent space: :math:`\exp_0(W h(\log_0 x) + b)`.

    From Chami et al. 2019, "Hyperbolic Graph Convolutional Neural Networks", with the bias added
    in the tangent space. h is activation, then dropout.

    Args:
        in_channels: The width of the input, or -1 to take it from the first call.
        out_channels: The width of the output.
        manifold: Where the points lie.
        act: An activation, or its name, applied to the input.
        dropout: The probability of dropping an input coordinate.
        bias: Learn b.
    """

    @plain_numbers
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Manifold,
        *,
        act: Activation = None,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, manifold, act, dropout, bias, 0, out_channels)

    def forward(self, x: Tensor, tangent: bool = False) -> Tensor:
        """Map points to points or, with ``tangent``, to the vectors that lead to them."""
        check_points(self, self.manifold, x, self.in_channels)
        v = self.manifold.to_euclidean(x)
        if not tangent:
            return self._mapped("from_euclidean", v)
        v = self.linear(self._activated(v))
        return v.to(working_dtype(v))
