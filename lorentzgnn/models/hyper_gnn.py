"""A GNN whose geometry and convolution are arguments."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy
from torch.nn import Module, ModuleList, Sequential

from .. import nn
from ..manifolds import Manifold
from ..nn.base import ManifoldModule
from ..nn.checks import check_channels
from ..nn.linear import Activation
from ..ops.numbers import plain_numbers


def _linear_head(in_channels: int, out_channels: int, manifold: Manifold) -> Module:
    return Sequential(nn.ToEuclidean(manifold), nn.FastLinear(in_channels, out_channels))


Maker = Callable[..., Module]
_CONVS = {
    "hyper": nn.HyperConv,
    "sage": nn.HyperSAGEConv,
    "attention": nn.HyperAttentionConv,
    "tangent": nn.TangentConv,
}
_NORMS = {"layer": nn.HyperLayerNorm, "batch": nn.HyperBatchNorm}
_HEADS = {"mlr": nn.HyperMLR, "prototype": nn.HyperClassifier, "linear": _linear_head}


def _choose(name: str, choice: str | Maker, known: Mapping[str, Any]) -> Maker:
    if callable(choice):
        return choice
    if choice not in known:
        raise ValueError(f"'{name}' must be a class or one of {list(known)}, not {choice!r}")
    return known[choice]


class HyperGNN(ManifoldModule):
    """A linear map onto the manifold, a stack of convs, and a classifier.

    Activation and dropout come before each conv but the first, so the last conv's points fill the
    whole space.

    Args:
        in_channels: The width of the Euclidean features, or -1 to take it from the first call.
        hidden_channels: The width of the points.
        num_layers: The number of convs.
        out_channels: The number of logits. With ``None``, ``forward`` gives the points as tangent
            vectors at the origin.
        manifold: ``'lorentz'``, ``'poincare'``, ``'sphere'``, ``'euclidean'``, or a manifold.
        conv: ``'hyper'``, ``'sage'``, ``'attention'``, ``'tangent'``, or a class that takes their
            arguments.
        act: The activation, or its name. ``'auto'`` is ReLU, but ELU below width 4, where a ReLU
            would fold the points into a wedge.
        dropout: The probability of dropping a coordinate between convs.
        input_dropout: That of dropping an input feature; by default the same. Set it to 0 if the
            features are few and dense.
        residual: Merge each conv's output with its input. Use it beyond four or so layers.
        norm: ``'layer'``, ``'batch'`` or ``None``, after each conv.
        diffusion_steps: Smooth the last points over this many hops, with ``HyperAPPNP``.
        teleport: Its ``alpha``.
        head: ``'prototype'``, ``'mlr'`` (hyperplanes), or ``'linear'`` (in the tangent space).
        **kwargs: Go to each conv.

    Example:
        >>> import torch
        >>> model = HyperGNN(8, 16, num_layers=2, out_channels=3)
        >>> model(torch.randn(4, 8), torch.tensor([[0, 1, 2], [1, 2, 3]])).shape
        torch.Size([4, 3])
    """

    @plain_numbers
    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None = None,
        *,
        manifold: Manifold | str = "lorentz",
        conv: str | Maker = "hyper",
        act: Activation = "auto",
        dropout: float = 0.0,
        input_dropout: float | None = None,
        residual: bool = False,
        norm: str | Maker | None = None,
        diffusion_steps: int = 0,
        teleport: float = 0.1,
        head: str | Maker = "prototype",
        **kwargs: Any,
    ) -> None:
        super().__init__(manifold)  # type: ignore[arg-type]
        check_channels("in_channels", in_channels, lazy=True)
        check_channels("hidden_channels", hidden_channels)
        check_channels("num_layers", num_layers)
        if diffusion_steps < 0:
            raise ValueError(f"'diffusion_steps' must be at least 0, not {diffusion_steps}")
        if not 0 <= teleport <= 1:
            raise ValueError(f"'teleport' must be between 0 and 1, not {teleport}")
        self._has_edge_dim = kwargs.get("edge_dim") is not None
        self.in_channels, self.hidden_channels = in_channels, hidden_channels
        self.num_layers, self.out_channels = num_layers, out_channels
        space, width, layers = self.manifold, hidden_channels, range(num_layers)
        if act == "auto":
            act = "elu" if width < 4 else "relu"
        make_conv, make_head = _choose("conv", conv, _CONVS), _choose("head", head, _HEADS)

        self.dropout = nn.FastDropout(dropout if input_dropout is None else input_dropout)
        self.lin = nn.FastLinear(in_channels, width, True, "glorot", "zeros")
        self.to_manifold = nn.ToManifold(space)
        self.convs = ModuleList(
            make_conv(
                width, width, space, **({"act": act, "dropout": dropout} if k else {}), **kwargs
            )
            for k in layers
        )
        # A deep stack then starts no smoother than a shallow one.
        weight = min(1, 2 / num_layers)
        self.residuals = ModuleList(
            nn.HyperResidual(space, weight=weight) for _ in layers if residual
        )
        self.norms = ModuleList(_choose("norm", norm, _NORMS)(width, space) for _ in layers if norm)
        if diffusion_steps:
            flow = kwargs.get("flow", "source_to_target")
            self.diffusion = nn.HyperAPPNP(diffusion_steps, teleport, space, flow=flow)
        if out_channels is None:
            self.head: Module = nn.ToEuclidean(space)
        else:
            self.head = make_head(width, out_channels, space)

    def encode(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        **kwargs: Any,
    ) -> Tensor:
        """The nodes' points, from Euclidean features; mostly-zero features are quicker sparse.

        ``edge_attr`` and any further arguments go to each conv.
        """
        # While to_hetero traces, even an absent argument is a Proxy.
        if self._has_edge_dim or not (edge_attr is None or isinstance(edge_attr, Proxy)):
            kwargs["edge_attr"] = edge_attr
        x = self.to_manifold(self.lin(self.dropout(x)))
        for k, conv in enumerate(self.convs):
            out = conv(x, edge_index, edge_weight, **kwargs)
            x = self.residuals[k](x, out) if self.residuals else out
            x = self.norms[k](x) if self.norms else x
        if not hasattr(self, "diffusion"):
            return x
        weight = _true_weights(edge_weight, edge_attr) if self._has_edge_dim else edge_weight
        return self.diffusion(x, edge_index, weight)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        **kwargs: Any,
    ) -> Tensor:
        """The nodes' logits."""
        if isinstance(kwargs, Proxy):  # a traced graph cannot unpack them, so it takes none
            kwargs.node.graph.erase_node(kwargs.node)
            kwargs = {}
        return self.head(self.encode(x, edge_index, edge_weight, edge_attr, **kwargs))


@torch.fx.wrap
def _true_weights(edge_weight: Tensor | None, edge_attr: Tensor | None) -> Tensor | None:
    """With ``edge_dim`` and no ``edge_attr``, the convs took the third argument as features."""
    return None if edge_attr is None else edge_weight
