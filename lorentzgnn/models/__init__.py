"""Whole models."""

from .hyper_gnn import HyperGNN

__all__ = ["HyperGNN"]
