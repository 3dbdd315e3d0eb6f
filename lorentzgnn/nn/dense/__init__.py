"""Convolutions over a dense adjacency or an operator."""

from .hyper_agg import DenseHyperAgg
from .hyper_conv import DenseHyperConv
from .tangent_conv import DenseTangentConv

__all__ = ["DenseHyperAgg", "DenseHyperConv", "DenseTangentConv"]
