"""Tensors in, tensors out: the formulas of each geometry, and the kernels that run them."""

from .dropout import dropout
from .geometry import Geometry
from .graph import Graph
from .jit import torch_kernels
from .linear import linear
from .prepare import prepare_graph
from .rowwise import rowwise
from .sparse import edge_peak, sddmm, spmm

__all__ = [
    "Geometry",
    "Graph",
    "dropout",
    "edge_peak",
    "linear",
    "prepare_graph",
    "rowwise",
    "sddmm",
    "spmm",
    "torch_kernels",
]
