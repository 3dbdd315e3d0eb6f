"""The ``hypervd`` command."""

from lorentzgnn_hypervd.cli.entry import build_parser, main

__all__ = ["build_parser", "main"]
