"""Convolutions over an ``edge_index`` or a sparse adjacency."""

from .appnp import HyperAPPNP
from .attention_conv import HyperAttentionConv
from .gin_conv import HyperGINConv
from .hyper_agg import HyperAgg
from .hyper_conv import HyperConv
from .rgcn_conv import HyperRGCNConv
from .sage_conv import HyperSAGEConv
from .tangent_conv import TangentConv

__all__ = [
    "HyperAPPNP",
    "HyperAgg",
    "HyperAttentionConv",
    "HyperConv",
    "HyperGINConv",
    "HyperRGCNConv",
    "HyperSAGEConv",
    "TangentConv",
]
