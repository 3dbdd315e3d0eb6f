"""Folders of results: none is replaced, and each has one writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lorentzgnn.io.errors import InputError
from lorentzgnn.io.files import PARTIAL_SUFFIX

_LOCK_NAME = ".lock"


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
