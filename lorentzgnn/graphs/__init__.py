"""Graphs made from points and sequences."""

from .affinity import AffinityGraph
from .neighbors import knn_graph, radius_graph
from .packed import PackedOperator
from .similarity import SimilarityGraph
from .temporal import TemporalGraph

__all__ = [
    "AffinityGraph",
    "PackedOperator",
    "SimilarityGraph",
    "TemporalGraph",
    "knn_graph",
    "radius_graph",
]
