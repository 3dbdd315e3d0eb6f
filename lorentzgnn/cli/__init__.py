"""The ``lorentzgnn`` command."""

from lorentzgnn.cli.entry import build_parser, main

__all__ = ["build_parser", "main"]
