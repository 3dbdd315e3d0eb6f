"""A formula's record and its gradient, from which both compilers write their kernels."""

from .formula import RowFormula, Rows, Signature
from .parts import in_parts, spans
from .record import gradients, in_order
from .row import TracedRow
from .rule import LOWEST_SCORE, MAX_ABOVE_PEAK, Exchange, Rule

__all__ = [
    "LOWEST_SCORE",
    "MAX_ABOVE_PEAK",
    "Exchange",
    "RowFormula",
    "Rows",
    "Rule",
    "Signature",
    "TracedRow",
    "gradients",
    "in_order",
    "in_parts",
    "spans",
]
