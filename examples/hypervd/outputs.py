"""Where results go: nothing is replaced unasked, and a folder has one writer at a time."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lorentzgnn.io import PARTIAL_SUFFIX, require_folder, require_unused, sole_writer
from lorentzgnn_hypervd.errors import InputError

__all__ = ["require_absent", "require_folder", "require_unused", "sole_writer", "write_together"]


def require_absent(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path}: already exists; choose another --out, or pass --overwrite")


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
