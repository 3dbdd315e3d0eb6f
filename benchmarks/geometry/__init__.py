"""The parts of ``benchmarks/geometries.py``."""
