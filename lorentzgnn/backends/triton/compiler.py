"""From a kernel's source to its launch, on a GPU or in Triton's interpreter."""

import hashlib
import inspect
import linecache
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

# Triton decides this as it is imported, from TRITON_INTERPRET.
INTERPRETED = not isinstance(tl.zeros, triton.runtime.JITFunction)

_INTERPRETED_TILE = 1 << 15  # numbers; the interpreter pays for each program, so it gets tall ones
_interpreter_lock = threading.Lock()  # it patches Triton's language for as long as it runs


def kernel(function: Callable[..., None], **options: Any) -> Any:
    """``triton.jit``, compiling once whatever the sizes and addresses of its arguments."""
    parameters = inspect.signature(function).parameters.values()
    variables = [p.name for p in parameters if p.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=variables, **options)


def kernel_from_source(name: str, source: str, **helpers: Any) -> Any:
    # Triton reads a function's source back through linecache.
    filename = f"<lorentzgnn {name} {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    namespace = {"__name__": __name__, "tl": tl, **helpers}
    exec(compile(source, filename, "exec"), namespace)
    return kernel(namespace[name])


def next_power_of_2(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


def block_rows(count: int, on_gpu: int, lanes: int = 1) -> int:
    """How many of ``count`` rows one program takes, each ``lanes`` wide."""
    return min(next_power_of_2(count), _INTERPRETED_TILE // lanes) if INTERPRETED else on_gpu


def tile_side(count: int, on_gpu: int) -> int:
    """Like :func:`block_rows`, for a square tile."""
    return block_rows(count, on_gpu, 128)


@cache
def gpu() -> Any:
    """The kind of GPU that Triton compiles for."""
    return triton.runtime.driver.active.get_current_target()


def launch(
    function: Any, like: Tensor, programs: int, threads: int, *args: Any, **constants: Any
) -> None:
    """Run ``programs`` of so many ``threads`` each, on the device and stream of ``like``."""
    if not programs:
        return
    if INTERPRETED:
        with _interpreter_lock, np.errstate(all="ignore"):  # lanes beyond the last row hold zeros
            function[(programs,)](*args, **constants)
        return
    with torch.cuda.device_of(like):
        # Without a stated limit, ptxas may spill in order to fit more programs at once.
        options = {} if gpu().backend == "hip" else {"maxnreg": 255}
        warps = max(threads // gpu().warp_size, 1)
        # A fused a*b - a*b is not 0, and equal points need it to be. Sums ask for their own fma.
        function[(programs,)](
            *args, **constants, **options, num_warps=warps, enable_fp_fusion=False
        )
