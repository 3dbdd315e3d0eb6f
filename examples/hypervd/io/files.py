"""Reading text, and writing files that are never seen half written."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from lorentzgnn_hypervd.errors import InputError

MAX_TEXT_BYTES = 2**30
PARTIAL_SUFFIX = ".partial"


def read_text(path: Path) -> str:
    """The text of a file in one of the encodings that editors and spreadsheets save."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: a text file may hold at most {MAX_TEXT_BYTES >> 30} GiB")
    text = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path}: not a text file; save it as UTF-8 text or CSV")
    return str(text)


@contextmanager
def write_atomically(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Open a file that takes the name ``path`` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    options: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        with open(partial, mode, **options) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: dict[str, Any]) -> None:
    with write_atomically(path) as file:
        file.write(json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object")
    return content


def require_unused(folder: Path, cure: str = "choose another --out") -> None:
    """Refuse a folder that holds anything but the leftovers of an interrupted write."""
    if folder.exists() and any(path.suffix != PARTIAL_SUFFIX for path in folder.iterdir()):
        raise InputError(f"{folder}: already exists and is not empty; {cure}")
