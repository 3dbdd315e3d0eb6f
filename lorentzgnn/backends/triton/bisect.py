"""Binary search within a kernel."""

import triton
import triton.language as tl


@triton.jit
def count_up_to(ascending: tl.tensor, size: tl.int64, value: tl.tensor) -> tl.tensor:
    """For each ``value``, how many of the ``size`` entries are no greater."""
    count = tl.full(value.shape, 0, tl.int64)
    span = size
    while span > 0:
        more = count + (span + 1) // 2
        fits = more <= size
        count = tl.where(fits & (tl.load(ascending + more - 1, fits, 0) <= value), more, count)
        span = span // 2
    return count
