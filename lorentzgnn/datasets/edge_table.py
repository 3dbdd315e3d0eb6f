"""Where the edges lie in a table: under which titles, and in which columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lorentzgnn.io import InputError, Row
from lorentzgnn.io.numbers import whole_number
from lorentzgnn.io.rows import MAX_TITLE_ROWS

MISSING = re.compile(r"NaN|nan|NULL|#?[Nn]/[Aa]|#[A-Z/0]+[!?]|\\N|[-?]")
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*([eE][+-]?\d+)?|inf)")
_ROLES = [
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("id1", "id2"),
    ("node1", "node2"),
    ("child", "parent"),
    ("head", "tail"),
    ("subject", "object"),
    ("origin", "destination"),
    ("sender", "receiver"),
    ("caller", "callee"),
    ("follower", "followee"),
    ("citing", "cited"),
]
_RELATIONS = ("r", "rel", "relation", "relationid", "relationship", "predicate", "type", "edgetype")
_HEADER_HINT = "pass header=True if it names the columns, or header=False if it is an edge"


class EdgeTable(NamedTuple):
    """The rows that are edges, the header's cells if there is one, and the two ends' columns."""

    rows: list[Row]
    header: list[str]
    ends: tuple[int, int]

    def column(self, position: int) -> list[str]:
        """That cell of every row; empty where a row is too short."""
        return [row.cells[position] if position < len(row.cells) else "" for row in self.rows]

    def may_hold_two_kinds(self) -> bool:
        """Whether the header gives the ends unrelated names, as ``user,item`` does."""
        names = [self.header[end] for end in self.ends if end < len(self.header)]
        if len(names) < 2 or _named_ends(names):
            return False
        first, second = (re.sub(r"(?<![^\W_])[ab]\b|[\W\d_]", "", n.lower()) for n in names)
        return first != second and first + second not in ("uv", "ij", "xy", "ht")


def edge_fit(rows: list[Row]) -> int:
    """The evidence that these rows are split rightly: numbered nodes, and a known header."""
    numbered = sum(len(row.cells) > 1 and _is_numbered(row.cells) for row in rows)
    return (numbered if 2 * numbered >= len(rows) else 0) + (_known_header(rows, ()) is not None)


def find_edges(
    rows: list[Row], header: bool | None, columns: Sequence[int | str] | None
) -> EdgeTable:
    """Part the edges from what stands above them. Errors name the line, but not the file."""
    names = [column for column in columns or () if isinstance(column, str)]
    known = _known_header(rows, names) if header is not False else None
    start, has_header = _first_edge(rows, header) if known is None else (known + 1, True)
    titles = rows[start - 1].cells if has_header else []
    body = [row for row in rows[start:] if row.cells != titles]
    if not body:
        raise InputError("no edges found; each line needs two nodes")

    named = _named_ends(titles)
    if columns:
        ends = position_of(columns[0], titles), position_of(columns[1], titles)
    else:
        ends = named or _first_two(body, titles)
    table = EdgeTable(body, titles, ends)
    nodes = set(table.column(ends[0])), set(table.column(ends[1]))
    _check_skipped(rows[:start], table, nodes[0] | nodes[1], header)
    if header is None and not has_header and len(body) > 1:
        _check_first_edge(table)
    if not columns:
        _check_other_columns(table, nodes, named is not None)
    return table


def position_of(column: int | str, header: list[str]) -> int:
    """The place of a column that is given by its place or by its name."""
    if not isinstance(column, str):
        if column < 0:
            raise InputError(f"columns are counted from 0, got {column}")
        return column
    if _squash(column) not in (names := list(map(_squash, header))):
        raise InputError(f"found no header with the column {column!r}")
    return names.index(_squash(column))


def _squash(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def _is_numbered(cells: list[str]) -> bool:
    return all(map(_NUMBER.fullmatch, [cell for cell in cells if cell][:2]))


def _is_word(cell: str) -> bool:
    return re.match(r"[_/<]*[^\W\d]", cell) is not None and not (
        MISSING.fullmatch(cell) or cell.lower() in ("inf", "na", "true", "false")
    )


def _named_ends(cells: list[str]) -> tuple[int, int] | None:
    """The columns called source and target, or alike but for those words, as ``FromId,ToId``."""
    titles = list(map(_squash, cells))
    pairs = [
        (title != source, (i, titles.index(twin)))
        for source, target in _ROLES
        for i, title in enumerate(titles)
        if source in title and (twin := title.replace(source, target)) in titles
    ]
    return min(pairs, key=lambda pair: pair[0])[1] if pairs else None


def _known_header(rows: list[Row], names: Sequence[str]) -> int | None:
    top = rows[: MAX_TITLE_ROWS + 1]
    for position, (_, cells, delimiter, _) in enumerate(top):
        if _is_numbered(cells) and not names:
            break
        # Split at blanks, a title such as "Flights from Oslo to Rome" would pass for a header.
        if delimiter == " " and len(cells) > len(top[-1].cells):
            continue
        if {*map(_squash, names)} <= {*map(_squash, cells)} if names else _named_ends(cells):
            return position
    return None


def _first_edge(rows: list[Row], header: bool | None) -> tuple[int, bool]:
    """Where the edges start if no header has known names, and whether a header precedes them."""
    top = rows[: 2 * MAX_TITLE_ROWS]
    wide = (i for i, row in enumerate(top) if sum(map(bool, row.cells)) > 1)
    first = next(wide, 0 if rows[len(top) :] else len(rows))
    if header is False or first == len(rows):
        return first, False
    if not top[first].cells[0] and len({row.cells[0] for row in top[first:]}) == len(top) - first:
        return first + 1, True  # A table saved with its index has an unnamed first column.
    start = next((i for i, row in enumerate(top) if _is_numbered(row.cells)), len(top))
    above = top[start - 1]
    if first < start < len(top) and all(
        _is_numbered(row.cells) or row.cells == above.cells for row in top[start:]
    ):
        # Blanks part a title's words too, so there a header must also lie close over its columns.
        close = (above.line + 1, above.width) == (top[start].line, top[start].width)
        worded = len(above.cells) > 1 and not any(map(_NUMBER.fullmatch, above.cells))
        return start, header or (worded and (close or above.delimiter != " "))
    # A word over a column of numbers, such as weights, is that column's name.
    cells, below = top[first].cells, [row.cells for row in top[first + 1 :]]
    headed = all(map(_is_word, cells)) and any(
        len(below) > 1 and all(_NUMBER.fullmatch("".join(row[k : k + 1])) for row in below)
        for k in range(2, len(cells))
    )
    return (first + 1, True) if header or headed else (first, False)


def _first_two(body: list[Row], header: list[str]) -> tuple[int, int]:
    """The first two columns that are neither empty nor a saved index."""
    start = min(next(k for k, cell in enumerate(row.cells) if cell) for row in body[:100])
    start += len(header) > start + 2 and not header[start]
    return start, start + 1


def _check_skipped(
    above: list[Row], table: EdgeTable, nodes: set[str], header: bool | None
) -> None:
    """Refuse a title or a header that may be an edge, perhaps with a typing error."""
    for row in above:
        words = re.findall(r"[^\s;,|]+", " ".join(row.cells))
        names_a_node = any(word in nodes for word in {*words, *row.cells} if _is_word(word))
        if row.cells is table.header:
            if names_a_node and header is None and not nodes.isdisjoint(filter(None, row.cells)):
                raise InputError(f"line {row.line}, {row.cells}, is ambiguous: {_HEADER_HINT}")
            continue
        width = len(table.rows[0].cells)
        # Its delimiter may be what was mistyped, so its words count as well as its cells.
        ends = [cell for cells in (words, row.cells) if len(cells) <= width for cell in cells[:2]]
        numbered = not table.header and any(whole_number(end) is not None for end in ends)
        if numbered or (names_a_node and len(words) <= width):
            raise InputError(
                f"line {row.line}, {row.cells}, may be a title or a damaged edge; "
                "mend it, or start it with '# '"
            )


def _check_first_edge(table: EdgeTable) -> None:
    """Refuse a first row of two words that no other row names, or of the graph's two sizes."""
    sources, targets = map(table.column, table.ends)
    ends = sources[0], targets[0]
    nodes = whole_number(ends[0]) if len(targets) > 3 and ends[1] == str(len(targets) - 1) else 0
    sizes = nodes and all((whole_number(end) or 0) <= nodes for end in sources + targets[1:])
    if sizes or all(
        end and whole_number(end) is None and sources.count(end) + targets.count(end) == 1
        for end in ends
    ):
        row = table.rows[0]
        raise InputError(f"line {row.line}, {row.cells}, is ambiguous: {_HEADER_HINT}")


def _check_other_columns(table: EdgeTable, nodes: tuple[set[str], set[str]], named: bool) -> None:
    """Refuse a further cell that may be a node, as in a triple or a name with a delimiter in it."""
    (first, second), top = table.ends, table.rows[0]
    width = max(len(table.header) or min(row.width for row in table.rows), 2)
    for line, cells, delimiter, _ in table.rows:
        if len(cells) > width and (
            table.header or cells[width].isdecimal() or _is_word(cells[width])
        ):
            raise InputError(
                f"line {line}, {cells}, has more cells than the {width} of other lines; "
                f"put quotes around a name that holds {delimiter!r}, or pass columns={table.ends}"
            )
    if named or width < second + 2 or "" in nodes[0] | nodes[1]:
        return
    if width == len(table.rows) and nodes[0] | nodes[1] <= {"0", "1"} and not table.header:
        raise InputError(
            f"line {top.line} may start an adjacency matrix; pass columns=(0, 1) if it is an edge"
        )
    third = set(table.column(second + 1))
    words = [any(map(_is_word, column)) for column in (*nodes, third)]
    if table.header[second:] and _squash(table.header[second]) in _RELATIONS:
        triple = True
    elif not nodes[0].isdisjoint(nodes[1]) and third.isdisjoint(nodes[0] | nodes[1]):
        triple = False  # the first two columns share their nodes, and the third has none of them
    else:
        triple = words[2] if words[0] else words[1]  # not two numbers, nor a name with a weight
    if triple:
        raise InputError(
            f"line {top.line}, {top.cells}, may be a triple: pass columns={first, second + 1} and "
            f"edge_type={second} if its relation is in the middle, or else columns={table.ends}"
        )
