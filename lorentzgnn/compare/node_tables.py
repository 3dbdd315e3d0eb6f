"""Features and labels: tables keyed by node name, or NumPy files in node order."""

import itertools
from collections import Counter
from pathlib import Path

import numpy as np

from lorentzgnn.datasets.edge_table import MISSING
from lorentzgnn.io import (
    InputError,
    Row,
    column_name,
    has_decimal_commas,
    parse_number,
    read_rows,
    tidy_name,
)
from lorentzgnn.io.numbers import whole_number
from lorentzgnn.io.rows import MAX_TITLE_ROWS

UNLABELLED = -1
_KEY_TITLES = {"id", "node", "name", "node_id", "node_name", "key"}
_LABEL_TITLES = {"label", "labels", "class", "y", "target", "category"}


def is_array(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".npy"


def read_array(path: Path) -> np.ndarray:
    """It is mapped, so a header that claims more than the file holds costs nothing."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise InputError(f"{path}: not a whole .npy file of numbers or text ({error})") from None
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{path}: needs a row for each node, but its shape is {array.shape}")
    return array


def _rows_in_order(path: Path, count: int) -> np.ndarray:
    if len(array := read_array(path)) != count:
        raise InputError(f"{path}: has {len(array):,} rows, but the graph has {count:,} nodes")
    return np.array(array).reshape(count, -1)


class _Table:
    """The rows that name a node, without that cell. Other rows are of nodes that have no edge."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self._place = {name: index for index, name in enumerate(names)}
        self._is_numbered = all(map(str.isdecimal, names))
        rows = list(read_rows(path, fit=self._fit))
        key = self._key_column(rows)
        nodes = [self._node(row, key) for row in rows]
        first = next((k for k, node in enumerate(nodes) if node is not None), None)
        if first is None:
            raise InputError(
                f"{path}: no row starts with the name of a node, such as {names[0]!r}; "
                "put the names in the first column"
            )
        # Nodes may be called like columns, and then the header looks like one more row of theirs.
        if column_name(rows[first].cells[key]) in _KEY_TITLES and nodes.count(nodes[first]) > 1:
            nodes[first], first = None, first + 1
        self.width = max(len(r.cells) for r, n in zip(rows, nodes, strict=True) if n is not None)
        above = [row.cells for row in rows[: min(first, MAX_TITLE_ROWS)]]
        header = next((cells for cells in above if len(cells) >= max(self.width, 2)), [])
        # pandas and R write the rows' numbers first, under an empty title.
        dropped = {key, 0} if header and not header[0] else {key}
        self.width = max(self.width, len(header))
        kept = [k for k in range(self.width) if k not in dropped]
        self.header = [column_name(header[k]) for k in kept] if header else []
        self.cells: dict[int, list[str]] = {}
        self.lines: dict[int, str] = {}
        for row, node in zip(rows, nodes, strict=True):
            if node is None:
                continue
            padded = row.cells + [""] * (self.width - len(row.cells))
            values, place = [padded[k] for k in kept], f"{path}, line {row.line}"
            if self.cells.setdefault(node, values) != values:
                raise InputError(
                    f"{place}: a second, different row for {names[node]!r}; "
                    "the first column must name each node once"
                )
            self.lines[node] = place
        if not kept:
            raise InputError(f"{path}: has names, but no column of values beside them")

    def _node(self, row: Row, column: int) -> int | None:
        cell = row.cells[column] if column < len(row.cells) else ""
        if cell in self._place:
            return self._place[cell]
        return self._place.get(str(whole_number(cell)) if self._is_numbered else tidy_name(cell))

    def _named(self, rows: list[Row], column: int) -> int:
        return len({self._node(row, column) for row in rows if len(row.cells) > 1} - {None})

    def _fit(self, rows: list[Row]) -> float:
        named = max(self._named(rows, 0), self._named(rows, 1))
        return named and named + (rows[0].delimiter != " ") / 2

    def _key_column(self, rows: list[Row]) -> int:
        """The first, unless the second or the last names more nodes, or is titled as the key."""
        columns = [0, 1, len(rows[-1].cells) - 1] if rows else [0]
        counts = {column: self._named(rows, column) for column in columns}
        best = [column for column, count in counts.items() if count == max(counts.values())]
        for row in rows[:MAX_TITLE_ROWS]:
            for column in best:
                if column < len(row.cells) and column_name(row.cells[column]) in _KEY_TITLES:
                    return column
        return best[0]


def read_features(path: Path, names: list[str]) -> np.ndarray:
    """A row of finite numbers for each node."""
    if is_array(path):
        x = _rows_in_order(path, len(names))
        if x.dtype.kind not in "biuf":
            raise InputError(f"{path}: features must be real numbers, not {x.dtype}")
        if len(bad := np.flatnonzero(~np.isfinite(x).all(1))):
            raise InputError(f"{path}: row {bad[0]} holds a NaN or an infinite value")
        return x
    table = _Table(path, names)
    if absent := [name for node, name in enumerate(names) if node not in table.cells]:
        raise InputError(f"{path}: has no row for {len(absent):,} node(s), such as {absent[0]!r}")
    spellings = dict.fromkeys(itertools.chain.from_iterable(table.cells.values()))
    comma, numbers = has_decimal_commas(spellings), {"true": 1.0, "false": 0.0}
    x = np.empty((len(names), len(table.cells[0])))
    for node, cells in table.cells.items():
        for cell in set(cells).difference(numbers):
            known = numbers.get(cell.lower())
            place = table.lines[node]
            numbers[cell] = (
                parse_number(cell, place, "a feature", decimal_comma=comma)
                if known is None
                else known
            )
        x[node] = list(map(numbers.__getitem__, cells))
    return x


def read_labels(path: Path, names: list[str]) -> np.ndarray:
    """Each node's class, from 0; or ``UNLABELLED``."""
    cells = (_array_labels if is_array(path) else _table_labels)(path, names)
    keys = [_class_of(cell) for cell in cells]
    numbers = {key for key in keys if isinstance(key, float)}
    if numbers and min(numbers) == -1 and 0 in numbers:  # PyG's mark, unless the classes are signs
        if max(numbers) == 1:
            raise InputError(
                f"{path}: among -1, 0 and 1, the -1 may be a class or stand for no label; "
                "leave missing labels empty or NaN, and count the classes from 0"
            )
        keys = [None if key == -1 else key for key in keys]
    sizes = Counter(key for key in keys if key is not None)
    if len(sizes) < 2 or 2 * len(sizes) > sizes.total():
        raise InputError(
            f"{path}: {sizes.total():,} nodes have {len(sizes):,} different labels, but there must "
            "be at least two classes, with several nodes in each"
        )
    for key in sizes:
        if isinstance(key, str) and key != (bare := key.rstrip(".,;")) and _class_of(bare) in sizes:
            raise InputError(f"{path}: {key!r} and {bare!r} may be one label; spell them alike")
    classes = {key: number for number, key in enumerate(sorted(sizes, key=str))}
    return np.array([UNLABELLED if key is None else classes[key] for key in keys], np.int64)


def _class_of(cell: str) -> float | str | None:
    if not cell or cell == "NA" or MISSING.fullmatch(cell):
        return None
    number = whole_number(cell.removeprefix("-"))
    if number is None:
        return column_name(cell)
    return float(-number if number and cell.startswith("-") else number)


def _array_labels(path: Path, names: list[str]) -> list[str]:
    y = _rows_in_order(path, len(names))
    if y.shape[1] == 1:
        return y[:, 0].astype(str).tolist()
    if y.dtype.kind not in "biuf" or not np.isin(y, (0, 1)).all() or y.sum(1).max() > 1:
        raise InputError(f"{path}: needs one label a node, or one-hot rows; its shape is {y.shape}")
    return np.where(y.any(1), y.argmax(1).astype(str), "").tolist()


def _table_labels(path: Path, names: list[str]) -> list[str]:
    table = _Table(path, names)
    columns = list(range(len(next(iter(table.cells.values())))))
    if len(columns) > 1:
        columns = [k for k, title in enumerate(table.header) if title in _LABEL_TITLES]
    if len(columns) != 1:
        raise InputError(f"{path}: has several columns of values; title one of them 'label'")
    return [table.cells[n][columns[0]] if n in table.cells else "" for n in range(len(names))]
