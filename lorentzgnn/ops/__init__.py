"""The primitives that layers are made of, with their gradients. Each runs on every back end."""

from ..backends._compat import shared_empty
from ..geometry import Geometry
from . import rows as rows
from .dropout import dropout
from .graph import Graph
from .linear import linear
from .prepare import prepare_graph
from .rowwise import rowwise
from .segments import checked_ptr, segment_top, segment_totals
from .sparse import edge_peak, sddmm, spmm

__all__ = [
    "Geometry",
    "Graph",
    "checked_ptr",
    "dropout",
    "edge_peak",
    "linear",
    "prepare_graph",
    "rowwise",
    "sddmm",
    "segment_top",
    "segment_totals",
    "shared_empty",
    "spmm",
]
