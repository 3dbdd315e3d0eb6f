"""Edge lists, as people and programs save them."""

import csv
import os
import re
import unicodedata
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import charset_normalizer
from torch_geometric.data import Data

from lorentzgnn.datasets.simple import simple_graph

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = "\t;,|"
# Spreadsheets write 7 as 7.0, and R and NumPy write 100000 as 1e+05.
_WHOLE_NUMBER = re.compile(r"\d+(?:[.,]0+)?|\d(?:\.\d+)?[eE]\+\d\d?")
_COLUMN_NAMES = [
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("id1", "id2"),
    ("node1", "node2"),
    ("child", "parent"),
    ("head", "tail"),
]
_HEADER_HINT = "pass header=True if it names the columns, or header=False if it is an edge"


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_edge_list(
    path: str | os.PathLike[str],
    *,
    directed: bool = False,
    delimiter: str | None = None,
    header: bool | None = None,
) -> Data:
    """Read a text file with an edge on each line.

    Nodes are numbers or names. The ends of an edge are the columns that a header calls
    source and target (or src/dst, from/to, id1/id2, node1/node2, child/parent, head/tail), and
    otherwise the first two. Other columns, weights included, are ignored. So are empty rows,
    comments that start with ``#`` or ``%``, a title, self-loops and repeated edges.

    Args:
        path: The file.
        directed: Keep each edge's direction, in place of giving both.
        delimiter: One character; ``" "`` stands for any run of blanks. By default it is the first
            of tab, ``;``, ``,`` and ``|`` that most lines hold, or else blanks.
        header: Whether the first row names the columns. By default this is worked out, and a row
            that could be either is an error.

    Returns:
        A graph with ``edge_index``, ``num_nodes`` and ``node_names``. Nodes are numbered in the
        order of their names, so a file that uses all of 0 to N - 1 keeps its numbers.

    Raises:
        ValueError: The file is malformed or ambiguous. The message names the line.
    """
    text = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS).best()
    if text is None or "\0" in str(text):
        raise ValueError(f"{path}: not a text file; unpack it, or export it as CSV")
    try:
        ends = _edge_ends(_rows(str(text), delimiter), header)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error
    spellings = set(ends)
    if all(map(_WHOLE_NUMBER.fullmatch, spellings)):
        numbers = {name: Fraction(name.replace(",", ".")) for name in spellings}
        names = [str(number) for number in sorted(set(numbers.values()))]
        ends = [str(numbers[name]) for name in ends]
    else:
        names = sorted(spellings)
    index = {name: position for position, name in enumerate(names)}
    graph = simple_graph([index[name] for name in ends], len(names), directed=directed)
    graph.node_names = names
    return graph


def _rows(text: str, delimiter: str | None) -> list[_Row]:
    if text.startswith("%%MatrixMarket"):
        raise ValueError("a Matrix Market file is not an edge list; read it with scipy.io.mmread")
    # Where nodes have names, a comment mark directly before a word is part of a name, as in a
    # hashtag.
    numbered = re.search(r"^\s*\d+[\s;,|]+\d", text, re.MULTILINE)
    comment = re.compile(r"\s*[#%]" if numbered else r"\s*[#%](?!\w)")
    lines = {
        number: line
        for number, line in enumerate(unicodedata.normalize("NFC", text).splitlines(), start=1)
        if line.strip(_DELIMITERS + ' "') and not comment.match(line)
    }
    if delimiter is None:
        unquoted = [re.sub(r'"[^"]*"|\{.*\}', "", line).strip() for line in lines.values()]
        common = (d for d in _DELIMITERS if 2 * sum(d in line for line in unquoted) >= len(lines))
        delimiter = next(common, " ")
    if len(delimiter) != 1:
        raise ValueError(f"delimiter must be one character, got {delimiter!r}")
    if delimiter == " ":
        lines = {number: " ".join(line.split()) for number, line in lines.items()}
    reader = csv.reader(lines.values(), delimiter=delimiter, skipinitialspace=True)
    rows = []
    for count, (number, cells) in enumerate(zip(lines, reader, strict=False), start=1):
        if reader.line_num != count:
            raise ValueError(f"line {number} opens a quotation mark and does not close it")
        rows.append(_Row(number, [" ".join(cell.split()) for cell in cells]))
    return rows


def _edge_ends(rows: list[_Row], header: bool | None) -> list[str]:
    """The names at both ends of every edge, in one flat list."""
    start, columns = _find_table(rows, header)
    body = rows[start:]
    if not body:
        raise ValueError("no edges found; each line needs two nodes")
    for row in body:
        if len(row.cells) <= max(columns) or not all(row.cells[i] for i in columns):
            raise ValueError(f"line {row.line} does not name two nodes: {row.cells}")
    ends = [row.cells[i] for row in body for i in columns]
    # A header, a total or a note looks like an edge, but between two nodes that no other row names.
    uses = Counter(ends)
    words = {name for name in uses if not _WHOLE_NUMBER.fullmatch(name)}
    if (
        header is None
        and len(body) > 1
        and all(uses[end] == 1 and end in words for end in ends[:2])
    ):
        raise ValueError(f"line {body[0].line}, {body[0].cells}, is ambiguous: {_HEADER_HINT}")
    if header is None and 0 < 4 * len(words) <= len(uses):
        position = next(i for i, name in enumerate(ends) if name in words)
        raise ValueError(
            f"line {body[position // 2].line} has {ends[position]!r} among numbered nodes; remove "
            "it, or state header=True or header=False to accept it as a node"
        )
    return ends


def _find_table(rows: list[_Row], header: bool | None) -> tuple[int, tuple[int, int]]:
    """The index of the first edge's row, and the columns of its two ends."""
    filled = [sum(map(bool, row.cells)) for row in rows]
    numeric = [all(map(_WHOLE_NUMBER.fullmatch, filter(None, row.cells[:2]))) for row in rows]
    first = next((i for i, count in enumerate(filled) if count > 1 or numeric[i]), len(rows))
    if header is False or first == len(rows):
        return first, (0, 1)
    for position in range(first, min(first + 5, len(rows))):
        if numeric[position]:
            break
        titles = [re.sub(r"[\W_]", "", cell.casefold()) for cell in rows[position].cells]
        for source, target in _COLUMN_NAMES:
            if source in titles and target in titles and (position == first or any(numeric)):
                return position + 1, (titles.index(source), titles.index(target))
    # A table saved with its index has an unnamed first column.
    columns = (1, 2) if not rows[first].cells[0] and filled[first] > 1 else (0, 1)
    if header:
        return first + 1, columns
    if True in numeric[first : first + 5]:
        start = numeric.index(True)
        # A row as wide as the edges with a number in it is a damaged edge, not a title.
        damaged = any(
            len(row.cells) == len(rows[start].cells)
            and any(map(_WHOLE_NUMBER.fullmatch, row.cells[:2]))
            for row in rows[:start]
        )
        if all(numeric[start:]) and not damaged:
            return start, columns
    return first, (0, 1)
