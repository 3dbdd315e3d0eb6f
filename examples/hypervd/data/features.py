"""Feature files. Headers are read up front, and values only when they are needed."""

import io
import math
import os
import tokenize
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.lib import format as npy

from lorentzgnn_hypervd.errors import InputError

MAX_SNIPPETS = 1_000_000
MAX_CROPS = 20
_BLOCK_ROWS = 4096


@dataclass(frozen=True, slots=True)
class Stream:
    """One ``[T, D]`` sequence: a whole file, or one crop of a ``[T, crops, D]`` file."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"]
    offset: int
    crop: int | None

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def width(self) -> int:
        return self.shape[-1]

    def map(self) -> np.ndarray:
        try:
            array = np.memmap(str(self.path), self.dtype, "r", self.offset, self.shape, self.order)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.path}: changed since it was checked: {error}") from None
        return np.asarray(array if self.crop is None else array[:, self.crop])

    def require_finite(self) -> None:
        values = self.map()
        for start in range(0, len(values), _BLOCK_ROWS):
            with np.errstate(over="ignore"):  # too large for float32 is reported as infinite
                block = values[start : start + _BLOCK_ROWS].astype(np.float32, copy=False)
            finite = np.isfinite(block).all(axis=1)
            if not finite.all():
                row = start + finite.argmin()
                raise InputError(f"{self.path}: NaN or infinite values, first in row {row}")


def open_streams(path: Path) -> list[Stream]:
    """The streams in a ``.npy`` file, one a crop. Nothing in the file is ever unpickled."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            header = file.read(npy.MAGIC_LEN + 4) + file.readline(4096)  # it ends in a newline
    except OSError as error:
        cause = "the file is missing" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{path}: {cause}") from None
    if size == 0:
        raise InputError(f"{path}: the file is empty")
    try:
        shape, fortran_order, dtype = _parse_header(header)
    except (ValueError, SyntaxError, tokenize.TokenError):
        raise InputError(f"{path}: not a NumPy .npy file, or truncated in its header") from None

    if dtype.hasobject:
        raise InputError(f"{path}: holds pickled objects, which could run code; save plain floats")
    if dtype.kind not in "fiu":
        raise InputError(f"{path}: holds {dtype} values, not real numbers")
    if len(shape) not in (2, 3):
        raise InputError(f"{path}: the shape {list(shape)} is neither [T, D] nor [T, crops, D]")
    if min(shape) <= 0:
        raise InputError(f"{path}: the array is empty, of shape {list(shape)}")
    if shape[0] > MAX_SNIPPETS:
        raise InputError(f"{path}: {shape[0]:,} snippets; the limit is {MAX_SNIPPETS:,} a video")
    if len(shape) == 3 and shape[1] > MAX_CROPS:
        raise InputError(f"{path}: {shape[1]} crops; the order of the axes must be [T, crops, D]")
    if size < (needed := len(header) + math.prod(shape) * dtype.itemsize):
        raise InputError(f"{path}: truncated, at {size:,} of {needed:,} bytes")
    order: Literal["C", "F"] = "F" if fortran_order else "C"
    crops = range(shape[1]) if len(shape) == 3 else [None]
    return [Stream(path, shape, dtype, order, len(header), crop) for crop in crops]


@lru_cache(maxsize=4096)  # parsing is most of the cost of a scan, and headers repeat
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    file = io.BytesIO(header)
    major, _ = npy.read_magic(file)
    return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)
