"""Whole models."""

from .drop_in import DropIn, HyperGAT, HyperGCN, HyperGIN, HyperGraphSAGE
from .hyper_gnn import HyperGNN
from .kge import AttH, HyperKGE, RefH, RotH

__all__ = [
    "AttH",
    "DropIn",
    "HyperGAT",
    "HyperGCN",
    "HyperGIN",
    "HyperGNN",
    "HyperGraphSAGE",
    "HyperKGE",
    "RefH",
    "RotH",
]
