"""Feature files. Headers are read up front, and values only when they are needed."""

import io
import math
import os
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import xxhash
from numpy.lib import format as npy

from lorentzgnn_hypervd.errors import InputError

MAX_SNIPPETS = 1_000_000
MAX_CROPS = 20
_BLOCK_ROWS = 4096
_SAMPLED_ROWS = 9


@dataclass(frozen=True)
class Stream:
    """One ``[T, D]`` sequence: a whole file, or one crop of a file with three axes."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"]
    offset: int
    crop: int | None
    crops_first: bool = False

    def __len__(self) -> int:
        return self.shape[1 if self.crops_first else 0]

    @property
    def width(self) -> int:
        return self.shape[-1]

    def map(self) -> np.ndarray:
        try:
            array = np.memmap(str(self.path), self.dtype, "r", self.offset, self.shape, self.order)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.path}: changed since it was checked: {error}") from None
        if self.crop is None:
            return np.asarray(array)
        return np.asarray(array[self.crop] if self.crops_first else array[:, self.crop])

    def require_finite(self) -> None:
        for _ in self._finite_blocks():
            pass

    @cached_property
    def digest(self) -> str:
        """Of the values as the model gets them, however the file stores them."""
        digest = xxhash.xxh3_64()
        for block in self._finite_blocks():
            digest.update(block.data)
        return digest.hexdigest()

    @cached_property
    def row_norms(self) -> list[float]:
        """Of a few rows spread over the stream, in rising order. Padding of zeros is left out."""
        values = self.map()[:: math.ceil(len(self) / _SAMPLED_ROWS)]
        with np.errstate(over="ignore", invalid="ignore"):  # other checks report such values
            norms = np.linalg.norm(values.astype(np.float64), axis=1)
        return sorted(norm for norm in norms.tolist() if 0 < norm < math.inf)

    def _finite_blocks(self) -> Iterator[np.ndarray]:
        values = self.map()
        for start in range(0, len(values), _BLOCK_ROWS):
            with np.errstate(over="ignore"):  # too large for float32 is reported as infinite
                block = np.ascontiguousarray(values[start : start + _BLOCK_ROWS], np.float32)
            finite = np.isfinite(block).all(axis=1)
            if not finite.all():
                row = start + finite.argmin()
                raise InputError(f"{self.path}: NaN or infinite values, first in row {row}")
            yield block


def open_streams(path: Path, *, crops_first: bool = False) -> list[Stream]:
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
    except ValueError, SyntaxError, tokenize.TokenError:
        raise InputError(f"{path}: not a NumPy .npy file, or truncated in its header") from None

    if dtype.hasobject:
        raise InputError(f"{path}: holds pickled objects, which could run code; save plain floats")
    if dtype.kind not in "fiu":
        raise InputError(f"{path}: holds {dtype} values, not real numbers")
    if len(shape) not in (2, 3):
        raise InputError(f"{path}: the shape {list(shape)} is neither [T, D] nor [T, crops, D]")
    if min(shape) <= 0:
        raise InputError(f"{path}: the array is empty, of shape {list(shape)}")
    crops_first = crops_first and len(shape) == 3
    snippets, crops = (shape[1], shape[0]) if crops_first else shape[:2]
    if snippets > MAX_SNIPPETS:
        raise InputError(f"{path}: {snippets:,} snippets; the limit is {MAX_SNIPPETS:,} a video")
    if len(shape) == 3 and crops > MAX_CROPS:
        wanted = "[crops, T, D] with" if crops_first else "[T, crops, D], or [crops, T, D] with"
        raise InputError(
            f"{path}: the shape {list(shape)} gives {crops} crops; "
            f"the order of the axes must be {wanted} --axes crops-first"
        )
    if size < (needed := len(header) + math.prod(shape) * dtype.itemsize):
        raise InputError(f"{path}: truncated, at {size:,} of {needed:,} bytes")
    order: Literal["C", "F"] = "F" if fortran_order else "C"
    numbers = range(crops) if len(shape) == 3 else [None]
    return [Stream(path, shape, dtype, order, len(header), n, crops_first) for n in numbers]


@lru_cache(maxsize=4096)  # parsing is most of the cost of a scan, and headers repeat
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    file = io.BytesIO(header)
    major, _ = npy.read_magic(file)
    return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)
