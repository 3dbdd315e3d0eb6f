"""Where results go: nothing is replaced unasked, and a folder has one writer at a time."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lorentzgnn.io import PARTIAL_SUFFIX
from lorentzgnn_hypervd.errors import InputError

_LOCK_NAME = ".lock"


def require_absent(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path}: already exists; choose another --out, or pass --overwrite")


def require_folder(path: Path) -> None:
    """Refuse now what could not become a folder once the work is done."""
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, but --out needs a folder there")


def require_unused(folder: Path, cure: str = "choose another --out") -> None:
    """Refuse a folder that holds anything but what a writer leaves when it is cut short."""
    require_folder(folder)
    if any(p.suffix != PARTIAL_SUFFIX and p.name != _LOCK_NAME for p in folder.glob("*")):
        raise InputError(f"{folder}: already exists and is not empty; {cure}")


@contextmanager
def write_together(folder: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a folder to write in. Its files move to ``folder`` once all of them are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", folder) as staging:
        yield Path(staging)
        moves = {path: folder / path.name for path in sorted(Path(staging).iterdir())}
        if not overwrite:  # another command may have written them meanwhile
            require_absent(moves.values())
        for source, target in moves.items():
            source.replace(target)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so it ends with the process, however that ends."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: is in use by another process; wait, or stop that") from None
    with lock:
        yield
