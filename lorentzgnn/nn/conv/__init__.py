"""Convolutions over an ``edge_index`` or a sparse adjacency."""

from .attention_conv import HyperAttentionConv
from .hyper_agg import HyperAgg
from .hyper_conv import HyperConv
from .tangent_conv import TangentConv

__all__ = ["HyperAgg", "HyperAttentionConv", "HyperConv", "TangentConv"]
