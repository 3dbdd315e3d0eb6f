"""Pictures of embeddings in the Poincaré disk."""

from lorentzgnn.viz.disk import geodesic_arcs, plot_disk, to_disk
from lorentzgnn.viz.sne import cosne

__all__ = ["cosne", "geodesic_arcs", "plot_disk", "to_disk"]
