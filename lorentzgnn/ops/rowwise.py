"""Run a formula that treats each row alone: one kernel for its value, and one for its gradient."""

from typing import Any

import torch
from torch import Tensor

from ..backends.dispatch import choose
from .compiled import run
from .rowcall import Formula, RowCall, runs_on, split_arguments, with_torch


def working_dtype(*args: Any) -> torch.dtype:
    """float64 if any tensor with dimensions has it, else float32."""
    for x in args:
        if isinstance(x, Tensor) and x.dtype == torch.float64 and x.dim():
            return torch.float64
    return torch.float32


def rowwise(
    formula: Formula,
    *args: Any,
    dtype: torch.dtype | None = None,
    cancels: bool = False,
    mild: bool = False,
) -> Tensor:
    """Return ``formula(*args)``, computed in float32 or better.

    A formula sees rows ``[..., width]`` and columns ``[..., 1]``, whose leading dimensions
    broadcast. It may use arithmetic, the powers 2 and ±0.5, the methods ``sqrt``, ``exp``,
    ``expm1``, ``log``, ``sinh``, ``asinh``, ``sin``, ``atan``, ``sigmoid`` and ``detach``,
    ``torch.where`` on a comparison, slices and ``torch.cat`` along the row,
    and the verbs of :mod:`lorentzgnn.ops.rows`. A kernel then gives what torch gives,
    at NaN, infinity and zero too. Anything else is refused when the formula is traced.

    Args:
        formula: A function that lives as long as the program: kernels are cached by it. It is
            traced once, so whatever may change must be among its arguments.
        *args: Tensors, Python floats, and hashable constants (a kernel is made for each value).
        dtype: Of the result. By default that of the widest argument, and at least float32.
        cancels: The formula needs float64 inside. LLVM's kernels have that unless it is mild.
        mild: Nothing in it cancels, or overflows float32.
    """
    signature, numbers, tensors = split_arguments(args)
    if not tensors:
        raise ValueError("A row formula needs at least one tensor among its arguments")
    backend = choose("rows", *tensors)
    dtype = dtype or working_dtype(*tensors)
    if backend is not None and backend.PREFERS_DOUBLE and not mild:
        double = True
    else:
        double = cancels or torch.float64 in (dtype, working_dtype(*tensors))
    key = formula, signature, dtype, double
    if backend is not None and runs_on(backend, key):
        return run(RowCall, backend, None, (key, *numbers), *tensors)
    return with_torch(formula, args, torch.float64 if double else torch.float32).to(dtype)
