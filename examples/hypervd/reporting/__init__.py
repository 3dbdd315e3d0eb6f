"""Figures, the HTML report and the paper's tables."""
