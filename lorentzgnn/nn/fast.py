"""Euclidean building blocks on the library's kernels."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import Linear

from ..ops import dropout, linear
from ..ops.numbers import plain_numbers
from ..ops.prepare import sparse_parts


class FastLinear(Linear):
    """PyG's ``Linear``, lazy widths included, on the quickest matmul. It takes sparse input too."""

    @plain_numbers
    def __init__(self, in_channels: int, out_channels: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, *args, **kwargs)

    def forward(self, x: Tensor) -> Tensor:
        """Map ``[..., in_channels]`` to ``[..., out_channels]``."""
        if x.size(-1) != self.in_channels:
            raise ValueError(f"Expected {self.in_channels} features, but got {x.size(-1)}")
        weight = self.weight
        if x.dtype == torch.float32 != weight.dtype:  # manifolds never give half precision
            x = x.to(weight.dtype)
        return linear(x, weight, self.bias)


class FastDropout(torch.nn.Module):
    """Dropout, after an optional LeakyReLU, in one pass. It takes sparse input too.

    Args:
        p: The probability of dropping an element.
        negative_slope: Of the LeakyReLU: 1 for none, 0 for a ReLU.
    """

    @plain_numbers
    def __init__(self, p: float = 0.5, negative_slope: float = 1.0) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"'dropout' must be between 0 and 1, not {p}")
        self.p, self.negative_slope = p, negative_slope

    @property
    def is_idle(self) -> bool:
        """True while it leaves its input as it is."""
        return self.negative_slope == 1 and not (self.training and self.p)

    def forward(self, x: Tensor) -> Tensor:
        """Drop elements while training, and scale up the rest."""
        if self.is_idle:
            return x
        if x.layout == torch.strided:
            return dropout(x, self.p, self.training, self.negative_slope)
        if x.layout == torch.sparse_coo:  # entries at one place stand for their sum
            x = x.coalesce()
        parts, values = sparse_parts(x)
        values = dropout(values, self.p, self.training, self.negative_slope)
        if x.layout == torch.sparse_coo:
            return torch.sparse_coo_tensor(
                parts[0], values, x.shape, check_invariants=False, is_coalesced=True
            )
        return torch.sparse_compressed_tensor(
            parts[0], parts[1], values, x.shape, layout=x.layout, check_invariants=False
        )

    def extra_repr(self) -> str:
        return f"p={self.p}, negative_slope={self.negative_slope}"
