"""The primitives that layers are made of, with their gradients. Each runs on every back end."""

from ..geometry import Geometry
from . import rows as rows
from .dropout import dropout
from .graph import Graph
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
]
