"""How the primitives run: on LLVM, on Triton, or as torch operations. None knows any geometry.

A back end is a package with the same file and function names as the others, and these constants:

- ``NAME``, as :func:`use_backend` takes it;
- ``TAKES``: for each primitive that it has kernels for, a test of the tensors that they accept;
- ``OPAQUE``: the primitives whose kernels also run within ``torch.compile``.

Its functions check nothing: the op that calls one answers for shapes, dtypes and indices.
"""

from .devices import find_device
from .dispatch import BackendError, use_backend
from .llvm.memory import empty_cache

__all__ = ["BackendError", "empty_cache", "find_device", "use_backend"]
