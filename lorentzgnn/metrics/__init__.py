"""How tree-like a graph is, and how well an embedding keeps its shape."""

from lorentzgnn.metrics.embedding import (
    Reconstruction,
    distortion,
    mean_rank,
    ratio_distortion,
    reconstruction,
    reconstruction_map,
)
from lorentzgnn.metrics.estimate import Estimate
from lorentzgnn.metrics.features import relative_delta
from lorentzgnn.metrics.hops import hop_distances
from lorentzgnn.metrics.hyperbolicity import Hyperbolicity, delta_hyperbolicity

__all__ = [
    "Estimate",
    "Hyperbolicity",
    "Reconstruction",
    "delta_hyperbolicity",
    "distortion",
    "hop_distances",
    "mean_rank",
    "ratio_distortion",
    "reconstruction",
    "reconstruction_map",
    "relative_delta",
]
