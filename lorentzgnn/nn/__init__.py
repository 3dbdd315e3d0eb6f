"""Layers that take and give points, on any manifold."""

from .base import share_manifold, without_spaces
from .conv import (
    HyperAgg,
    HyperAPPNP,
    HyperAttentionConv,
    HyperConv,
    HyperGINConv,
    HyperRGCNConv,
    HyperSAGEConv,
    TangentConv,
)
from .dense import DenseHyperAgg, DenseHyperConv, DenseTangentConv
from .embedding import HyperEmbedding
from .fast import FastDropout, FastLinear
from .heads import FermiDiracDecoder, HyperClassifier, HyperMLR
from .linear import HyperLinear, TangentLinear
from .maps import ChangeManifold, Renormalize, SpaceWise, ToEuclidean, ToManifold
from .merge import HyperConcat, HyperResidual
from .norm import HyperBatchNorm, HyperLayerNorm
from .pool import CentroidAggregation, global_centroid_pool
from .transformer import HyperTransformerLayer

__all__ = [
    "CentroidAggregation",
    "ChangeManifold",
    "DenseHyperAgg",
    "DenseHyperConv",
    "DenseTangentConv",
    "FastDropout",
    "FastLinear",
    "FermiDiracDecoder",
    "HyperAPPNP",
    "HyperAgg",
    "HyperAttentionConv",
    "HyperBatchNorm",
    "HyperClassifier",
    "HyperConcat",
    "HyperConv",
    "HyperEmbedding",
    "HyperGINConv",
    "HyperLayerNorm",
    "HyperLinear",
    "HyperMLR",
    "HyperRGCNConv",
    "HyperResidual",
    "HyperSAGEConv",
    "HyperTransformerLayer",
    "Renormalize",
    "SpaceWise",
    "TangentConv",
    "TangentLinear",
    "ToEuclidean",
    "ToManifold",
    "global_centroid_pool",
    "share_manifold",
    "without_spaces",
]
