"""Compare geometries on a graph, with equal tuning and several seeds."""

from lorentzgnn.compare.job import run

__all__ = ["run"]
