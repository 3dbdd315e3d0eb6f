"""The library's table functions."""

from lorentzgnn.io import parse_count, parse_number, read_table, write_table

__all__ = ["parse_count", "parse_number", "read_table", "write_table"]
