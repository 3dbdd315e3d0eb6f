"""Seeing which kernels run."""

from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from unittest.mock import patch

from lorentzgnn.backends.llvm.launch import Compiled


@contextmanager
def record_launches():
    found, run_compiled = [], Compiled.stage

    def on_llvm(kernel, *args):
        found.append(("llvm", None))
        return run_compiled(kernel, *args)

    with ExitStack() as stack:
        stack.enter_context(patch.object(Compiled, "stage", on_llvm))
        if find_spec("triton"):
            from triton.runtime.jit import KernelInterface

            with_grid = KernelInterface.__getitem__

            def on_triton(kernel, grid):
                found.append(("triton", kernel.fn.__name__))
                return with_grid(kernel, grid)

            stack.enter_context(patch.object(KernelInterface, "__getitem__", on_triton))
        yield found
