"""A formula's record and its gradient, from which both compilers write their kernels."""

from .formula import RowFormula, Rows, Signature
from .row import TracedRow, gradients, in_order

__all__ = ["RowFormula", "Rows", "Signature", "TracedRow", "gradients", "in_order"]
