"""Embed a hierarchy, or any graph, from its edges alone."""

from lorentzgnn.embed.embedding import Embedding, load
from lorentzgnn.embed.job import fit

__all__ = ["Embedding", "fit", "load"]
