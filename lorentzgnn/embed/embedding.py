"""A fitted embedding: what can be asked of it, and its folder."""

import difflib
import os
import zipfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np

from lorentzgnn.embed.points import ManifoldName, Points
from lorentzgnn.io import (
    InputError,
    read_json,
    require_unused,
    sole_writer,
    tidy_name,
    write_atomically,
    write_json,
)

FORMAT_VERSION = 1
ARRAYS, RESULT, REPORT = "embedding.npz", "result.json", "report.html"
_SUGGESTIONS = 5

Names = str | int | Iterable[str | int]


class Embedding:
    """What :func:`fit` and :func:`load` return. A node is given by its name.

    Attributes:
        names: The nodes' names.
        points: Their points: a float64 array, in the manifold's own coordinates at c = 1.
        edges: ``[2, E]`` indices; in a hierarchy, each child above its direct parents.
        result: The settings, the time and the measures, as in ``result.json``.
    """

    def __init__(
        self, names: list[str], points: np.ndarray, edges: np.ndarray, result: dict[str, Any]
    ) -> None:
        self.names, self.points, self.edges, self.result = names, points, edges, result
        self.manifold: str = result["settings"]["manifold"]
        self.is_hierarchy: bool = result["settings"]["hierarchy"]

    def __repr__(self) -> str:
        width = self.result["settings"]["width"]
        return f"Embedding({len(self.names):,} nodes, width={width}, manifold={self.manifold!r})"

    @cached_property
    def _space(self) -> Points:
        return Points(self.points, self.manifold)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def index(self, names: Names) -> Any:
        """The row of one node, or an array of the rows of several.

        Raises:
            ~lorentzgnn.io.InputError: A name is unknown. The message has close spellings.
        """
        plain = names.tolist() if hasattr(names, "tolist") else names
        if isinstance(plain, str) or not isinstance(plain, Iterable):
            return self._row(str(plain))
        return np.fromiter((self._row(str(name)) for name in plain), np.int64)

    def _row(self, name: str) -> int:
        row = self._rows.get(name)
        row = self._rows.get(tidy_name(name)) if row is None else row
        if row is None:
            close = ", ".join(map(repr, _close_spellings(name, self.names)))
            raise InputError(
                f"no node is called {name!r}" + (f"; did you mean {close}?" * bool(close))
            )
        return row

    def distance(self, first: Names, second: Names) -> Any:
        """Between two nodes, or between those at each place of two lists."""
        return self._space.distance(self.index(first), self.index(second))

    def is_a(self, child: Names, ancestor: Names) -> Any:
        """Whether the points put ``ancestor`` above ``child``; for lists, an array of answers.

        It holds if the ancestor is nearer the origin, and ``distance(child, ancestor)`` exceeds
        the child's distance from the origin by less than 1 (in flat space, not at all).
        """
        if not self.is_hierarchy:
            raise InputError("is_a needs an embedding that was fitted as a hierarchy")
        rows = self.index(child), self.index(ancestor)
        answer = self._space.is_a(*rows, self._space.distance(*rows))
        return answer if answer.ndim else bool(answer)

    def neighbors(self, name: str | int, k: int = 10) -> list[tuple[str, float]]:
        """The ``k`` nearest other nodes and their distances, nearest first."""
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}")
        row = self._row(str(name))
        distances = self._space.distance(row, slice(None))
        nearest = distances.argsort(kind="stable")[: k + 1]
        return [(self.names[other], float(distances[other])) for other in nearest if other != row][
            :k
        ]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the points, the result and the report into a new or empty folder."""
        from lorentzgnn.embed.report import render

        folder = Path(folder)
        require_unused(folder)
        page = render(self)
        with sole_writer(folder):
            require_unused(folder)
            try:
                with write_atomically(folder / ARRAYS, "wb") as file:
                    np.savez(file, names=self.names, points=self.points, edges=self.edges)
                with write_atomically(folder / REPORT) as file:
                    file.write(page)
                write_json(folder / RESULT, self.result)
            except BaseException:  # half a result would only bar the folder
                for name in (ARRAYS, REPORT):
                    (folder / name).unlink(missing_ok=True)
                raise


def _close_spellings(name: str, names: list[str]) -> list[str]:
    """Names that start like ``name``, whatever their case, and then those spelt nearly like it."""
    wanted = name.casefold()
    by_fold = {known.casefold(): known for known in names}
    starts = sorted((fold for fold in by_fold if wanted and fold.startswith(wanted)), key=len)
    close = starts or difflib.get_close_matches(wanted, by_fold, _SUGGESTIONS, cutoff=0.8)
    if not close:  # a misspelt word, without the ending that the names have
        by_length = sorted(by_fold, key=lambda fold: (len(fold), fold), reverse=True)
        stems = {fold[: len(wanted) + 1]: fold for fold in by_length}
        close = [stems[stem] for stem in difflib.get_close_matches(wanted, stems, _SUGGESTIONS)]
    return [by_fold[fold] for fold in close[:_SUGGESTIONS]]


def load(folder: str | os.PathLike[str]) -> Embedding:
    """Read a folder that ``lorentzgnn embed`` or :meth:`Embedding.save` wrote.

    Raises:
        ~lorentzgnn.io.InputError: It holds no embedding, a damaged one, or one of a later format.
    """
    result_file, arrays_file = Path(folder, RESULT), Path(folder, ARRAYS)
    for path in (result_file, arrays_file):
        if not path.is_file():
            raise InputError(f"{folder}: holds no embedding, since {path.name} is missing")
    result = read_json(result_file)
    if (version := result.get("format_version")) != FORMAT_VERSION:
        raise InputError(
            f"{result_file}: its format version is {version}; we read {FORMAT_VERSION}"
        )
    try:
        settings = result["settings"]
        time_columns = settings["manifold"] in ("lorentz", "sphere")
        shape = result["nodes"], settings["width"] + time_columns
        if settings["manifold"] not in get_args(ManifoldName) or "hierarchy" not in settings:
            raise KeyError
    except KeyError, TypeError:
        raise InputError(f"{result_file}: is damaged: it lacks valid settings") from None
    try:
        with open(arrays_file, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            names, points, edges = (arrays[key] for key in ("names", "points", "edges"))
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{arrays_file}: is damaged or not ours: {error}") from None
    if points.shape != shape or names.shape != shape[:1] or points.dtype != np.float64:
        raise InputError(f"{arrays_file}: its names and points are not those of {RESULT}")
    if not np.isfinite(points).all():
        raise InputError(f"{arrays_file}: holds points that are not finite")
    return Embedding(names.tolist(), points, edges, result)
