"""CPU kernels, written in Python and compiled by LLVM (llvmlite) for each width at first use.

They are generic: none knows any geometry. Each has a twin made of torch ops, which runs on other
devices and wherever torch needs to see the operations.
"""

from .dispatch import kernels_apply, torch_kernels
from .memory import empty

__all__ = ["empty", "kernels_apply", "torch_kernels"]
