"""Edge lists, as people and programs save them."""

import gc
import operator
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

import numpy as np
import torch
from torch_geometric.data import Data

from lorentzgnn.datasets.edge_table import MISSING, EdgeTable, edge_fit, find_edges, position_of
from lorentzgnn.datasets.generators import MAX_NODES
from lorentzgnn.datasets.node_numbers import NodeError, Numbering, index_nodes
from lorentzgnn.datasets.simple import simple_graph
from lorentzgnn.io import InputError, Row, read_rows
from lorentzgnn.io.numbers import whole_number

# Directly before a word, a comment mark may be part of a name, as in a hashtag.
_COMMENTS = {None: r"#(?!\w)|%(?!\w|%MatrixMarket)", True: r"#|%(?!%MatrixMarket)", False: None}
_TOTAL = re.compile(r"(grand )?(total|sum):?", re.IGNORECASE)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Rows hold no cycles, and searching a million of them for some takes most of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_collector_paused()
def read_edge_list(
    path: str | os.PathLike[str],
    *,
    directed: bool = False,
    delimiter: str | None = None,
    header: bool | None = None,
    columns: Sequence[int | str] | None = None,
    edge_type: int | str | None = None,
    numbering: Numbering | None = None,
    num_nodes: int | tuple[int, int] | None = None,
    bipartite: bool | None = None,
    comments: bool | None = None,
) -> Data:
    """Read a text file with an edge on each line.

    Nodes are numbers or names. Other columns, weights included, are ignored. So are empty rows,
    comments, a title, self-loops and repeated edges. An option left at ``None`` is worked out from
    the file; where the file allows two readings, the error names the line and the option.

    Args:
        path: The file.
        directed: Keep each edge's direction, in place of giving both.
        delimiter: One character; ``" "`` stands for any run of blanks.
        header: Whether a row above the edges names the columns.
        columns: The source's and the target's, by name or by place from 0. By default those that
            the header calls source and target, or the like, and otherwise the first two.
        edge_type: The column of relations. The graph gains ``edge_type`` and ``edge_type_names``,
            and keeps an edge for each relation between two nodes.
        numbering: ``"from_0"`` or ``"from_1"`` if numbers count the nodes, so that an unused one is
            an isolated node. ``"compact"`` indexes the nodes that appear, in sorted order. So does
            ``"names"``, which also accepts doubtful ones, such as ``NaN`` or a word among numbers.
        num_nodes: How many nodes there are, such as the rows of their features; a pair if
            ``bipartite``. Only this can show isolated nodes after the last that the file names.
        bipartite: Whether sources and targets are different things even where their names agree.
            Sources then come first, and ``node_type`` is 0 for them and 1 for targets.
        comments: Whether every line that starts with ``#`` or ``%`` is a comment, or none is.

    Returns:
        A graph with ``edge_index``, ``num_nodes`` and ``node_names``.

    Raises:
        ~lorentzgnn.io.InputError: The file is malformed or ambiguous. It is a ``ValueError``.
    """
    if numbering not in (None, *get_args(Numbering)):
        raise ValueError(f"numbering must be one of {get_args(Numbering)}, got {numbering!r}")
    if columns is not None and (isinstance(columns, str) or len(set(columns)) != 2):
        raise ValueError(f"columns must be two, the source's and the target's; got {columns!r}")
    sizes = _sizes(num_nodes, 2 if bipartite else 1)
    rows = list(read_rows(path, delimiter=delimiter, comment=_COMMENTS[comments], fit=edge_fit))
    try:
        if rows and rows[0].cells[0].startswith("%%MatrixMarket"):
            raise InputError("a Matrix Market file is not an edge list; use scipy.io.mmread")
        table = find_edges(_drop_comments(rows) if comments is None else rows, header, columns)
        ends = table.column(table.ends[0]), table.column(table.ends[1])
        _check_rows(table, *ends, ask_comments=comments is None, ask_total=numbering != "names")
        if bipartite is None and table.may_hold_two_kinds():
            _check_one_kind(table, *ends)
        sides = ends if bipartite else [ends[0] + ends[1]]
        pairs, names = _index_ends(table, sides, numbering, sizes)
        types, type_names = (None, []) if edge_type is None else _index_types(table, edge_type)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    graph = simple_graph(pairs, sum(map(len, names)), directed=directed, edge_type=types)
    graph.node_names = [name for side in names for name in side]
    if bipartite:
        graph.node_type = torch.repeat_interleave(torch.tensor(list(map(len, names))))
    if edge_type is not None:
        graph.edge_type_names = type_names
    return graph


def _sizes(num_nodes: int | tuple[int, int] | None, kinds: int) -> Sequence[int | None]:
    if num_nodes is None:
        return [None] * kinds
    sizes = list(map(operator.index, np.ravel(num_nodes)))
    if len(sizes) != kinds or not all(0 < size <= MAX_NODES for size in sizes):
        raise ValueError(
            f"num_nodes must be from 1 to {MAX_NODES:,}, and a pair only if bipartite=True; "
            f"got {num_nodes}"
        )
    return sizes


def _drop_comments(rows: list[Row]) -> list[Row]:
    """Leave out the lines with a comment mark that cannot be edges between hashtags."""
    plain = [row for row in rows if not row.cells[0].startswith(("#", "%"))]
    if plain and all(cell.isdecimal() for cell in plain[-1].cells[:2]):
        # A spreadsheet's error, such as #N/A, is no comment.
        return [row for row in rows if row.cells[0][:1] not in ("#", "%") or _is_error(row)]
    return [row for row in rows if len(row.cells) > 1 or row.cells[0][0] not in "#%"]


def _is_error(row: Row) -> bool:
    return MISSING.fullmatch(row.cells[0]) is not None


def _check_rows(
    table: EdgeTable, sources: list[str], targets: list[str], ask_comments: bool, ask_total: bool
) -> None:
    ask_comments = ask_comments and not any(target[:1] in ("#", "%") for target in set(targets))
    for row, source, target in zip(table.rows, sources, targets, strict=True):
        if not source or not target:
            raise InputError(f"line {row.line} does not name two nodes: {row.cells}")
        if "\n" in source or "\n" in target:
            raise InputError(f"line {row.line} opens a quotation mark and does not close it")
        if ask_comments and row.cells[0][:1] in ("#", "%") and not _is_error(row):
            raise InputError(
                f"line {row.line}, {row.cells}, is ambiguous: pass comments=True if it is a "
                "comment, or comments=False if it is an edge"
            )
    if ask_total and _TOTAL.fullmatch(source) and (sources + targets).count(source) == 1:
        raise InputError(
            f"line {row.line}, {row.cells}, may be a total; remove it, "
            "or pass numbering='names' to accept it as an edge"
        )


def _check_one_kind(table: EdgeTable, sources: list[str], targets: list[str]) -> None:
    """Users and items are numbered apart, so one number on both sides may be two nodes."""
    shared = set(map(whole_number, set(targets))) - {None}
    for row, source in zip(table.rows, sources, strict=True):
        if shared and whole_number(source) in shared:
            first, second = (table.header[end] for end in table.ends)
            raise InputError(
                f"line {row.line} has {source!r}, which stands under both {first!r} and "
                f"{second!r}; pass bipartite=True if those are two nodes, "
                "or bipartite=False if they are one"
            )


def _index_ends(
    table: EdgeTable,
    sides: Sequence[list[str]],
    numbering: Numbering | None,
    sizes: Sequence[int | None],
) -> tuple[np.ndarray, list[list[str]]]:
    """The edges as ``[E, 2]`` indices, and the names of each kind of node."""
    indices, names = [], list[list[str]]()
    for cells, size in zip(sides, sizes, strict=True):
        try:
            index, side = index_nodes(cells, numbering, size)
        except NodeError as error:
            line = table.rows[cells.index(error.cell) % len(table.rows)].line
            raise InputError(f"line {line} has {error.cell!r} {error}") from None
        indices.append(np.array(index) + sum(map(len, names)))
        names.append(side)
    return np.concatenate(indices).reshape(2, -1).T, names


def _index_types(table: EdgeTable, column: int | str) -> tuple[list[int], list[str]]:
    cells = table.column(position_of(column, table.header))
    if "" in cells:
        raise InputError(f"line {table.rows[cells.index('')].line} has no edge type")
    return index_nodes(cells, "names", None)
