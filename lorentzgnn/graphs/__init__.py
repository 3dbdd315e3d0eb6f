"""Graphs made from points and sequences."""

from .neighbors import knn_graph, radius_graph
from .packed import PackedOperator
from .similarity import SimilarityGraph
from .temporal import TemporalGraph

__all__ = ["PackedOperator", "SimilarityGraph", "TemporalGraph", "knn_graph", "radius_graph"]
