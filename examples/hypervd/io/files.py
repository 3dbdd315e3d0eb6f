"""Output folders, and the library's file functions."""

from pathlib import Path

from lorentzgnn.io import (
    PARTIAL_SUFFIX,
    InputError,
    read_json,
    read_text,
    write_atomically,
    write_json,
)

__all__ = [
    "PARTIAL_SUFFIX",
    "read_json",
    "read_text",
    "require_unused",
    "write_atomically",
    "write_json",
]


def require_unused(folder: Path, cure: str = "choose another --out") -> None:
    """Refuse a folder that holds anything but the leftovers of an interrupted write."""
    if folder.exists() and any(path.suffix != PARTIAL_SUFFIX for path in folder.iterdir()):
        raise InputError(f"{folder}: already exists and is not empty; {cure}")
