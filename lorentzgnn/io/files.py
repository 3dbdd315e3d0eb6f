"""Reading text, and writing files that are never seen half written."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from lorentzgnn.io.errors import InputError

MAX_TEXT_BYTES = 2**30
PARTIAL_SUFFIX = ".partial"

AnyPath = str | os.PathLike[str]


def read_text(path: AnyPath) -> str:
    """The text of a file of up to 1 GiB in UTF-8, UTF-16 with its mark, or Windows-1252."""
    # It tries the encodings in order, where a statistical detector can turn valid UTF-8 into
    # Windows-1252. It is slow to import.
    from bs4.dammit import UnicodeDammit

    if os.path.getsize(path) > MAX_TEXT_BYTES:
        raise InputError(f"{path}: a text file may hold at most {MAX_TEXT_BYTES >> 30} GiB")
    if not (data := Path(path).read_bytes()):
        return ""
    # Latin-1 takes any bytes, so it ends the search; reaching it means that no other fits.
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"])
    text = decoded.unicode_markup or ""
    if "\0" in text or decoded.original_encoding == "latin-1":
        raise InputError(f"{path}: not a text file; unpack it, or save it as UTF-8 text or CSV")
    return text


@contextmanager
def write_atomically(path: AnyPath, mode: str = "w") -> Iterator[IO[Any]]:
    """Open a file that takes the name ``path`` only once it is whole and on disk.

    Args:
        path: The file. Its folders are made if they are missing.
        mode: ``"w"`` for UTF-8 text, or ``"wb"``.
    """
    if not mode.startswith("w"):
        raise ValueError(f"mode must be 'w' or 'wb', since the file is replaced; got {mode!r}")
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}{PARTIAL_SUFFIX}")
    options: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        with open(partial, mode, **options) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # a full disk names no file
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: AnyPath, content: dict[str, Any]) -> None:
    """Write a JSON object atomically. NaN and infinity are refused."""
    with write_atomically(path) as file:
        file.write(json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: AnyPath) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object")
    return content
