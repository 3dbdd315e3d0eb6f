"""Public graphs, users' edge lists, and generated graphs from trees to grids."""

from lorentzgnn.datasets.edge_list import read_edge_list
from lorentzgnn.datasets.generators import (
    balanced_tree,
    grid,
    random_tree,
    smooth_features,
    thinned_grid,
)
from lorentzgnn.datasets.public import Airport, Disease

__all__ = [
    "Airport",
    "Disease",
    "balanced_tree",
    "grid",
    "random_tree",
    "read_edge_list",
    "smooth_features",
    "thinned_grid",
]
