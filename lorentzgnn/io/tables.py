"""Tables with named columns, as spreadsheets save them and safe for spreadsheets to open."""

import csv
import difflib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

from lorentzgnn.io.errors import InputError
from lorentzgnn.io.files import AnyPath, write_atomically
from lorentzgnn.io.rows import MAX_TITLE_ROWS, Row, read_rows

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# Words that people add to a column's name without changing its meaning.
_FILLER = "(?:path|file|name|feature|npy|video|clip|number|num|no|nb|n|of|count|total|list|id|s)*"


def column_name(cell: str) -> str:
    """A header's cell in lower case, with ``_`` for blanks: ``"Start S"`` gives ``"start_s"``."""
    return "_".join(unicodedata.normalize("NFKC", cell).lower().split())


def read_table(
    path: AnyPath,
    required: Sequence[str],
    optional: Mapping[str, Sequence[str]] | None = None,
    *,
    delimiter: str | None = None,
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's place, for messages, and its cells by :func:`column_name`.

    Args:
        path: The file.
        required: The header is the first row that holds these names. Titles may stand above it.
        optional: The other columns that will be read, each with names that people give it by
            mistake. If one is absent, a column that resembles it is refused and not ignored.
        delimiter: As in :func:`read_rows`. By default, the one that shows the header.

    Raises:
        InputError: The file is malformed or ambiguous. The message names the line.
    """

    def is_header(row: Row) -> bool:
        return set(required) <= set(map(column_name, row.cells))

    def fit(top: list[Row]) -> int:  # a header that tabs part is parted by blanks too
        return max((1 + (row.delimiter != " ") for row in top if is_header(row)), default=0)

    rows = read_rows(path, delimiter=delimiter, fit=fit)
    titles = []
    for top in itertools.islice(rows, MAX_TITLE_ROWS):
        if is_header(top):
            break
        titles.append(top)
    else:
        raise InputError(f"{path}: found no header row with the columns {', '.join(required)}")
    header = list(map(column_name, top.cells))
    _check_header(header, optional or {}, f"{path}, line {top.line}")
    # Sorting a sheet can move its header down among the rows.
    if titles and titles[-1].line == top.line - 1 and len(header) > 2:
        above = dict(zip(header, titles[-1].cells, strict=False))
        if all(map(above.get, required)) and len(above) > 2:
            raise InputError(
                f"{path}, line {top.line - 1}: may be a title or a row above the header; "
                "put an empty line under a title, or move the header up"
            )

    for line, cells, *_ in rows:
        place = f"{path}, line {line}"
        if len(cells) > len(header):
            raise InputError(
                f"{place}: more cells than the header's {len(header)}; "
                f"name every column, and put quotes around a cell that holds {top.delimiter!r}"
            )
        if cells != top.cells:  # joined files repeat their header
            yield place, dict(itertools.zip_longest(header, map(_unescape, cells), fillvalue=""))


def _check_header(header: list[str], optional: Mapping[str, Sequence[str]], place: str) -> None:
    for name, other in itertools.pairwise(sorted(header)):
        if name and name == other:
            raise InputError(f"{place}: the column {name!r} appears twice")
    for known, aliases in optional.items():
        for name in header if known not in header else ():
            if name not in optional and any(_resembles(name, a) for a in (known, *aliases)):
                raise InputError(
                    f"{place}: unknown column {name!r}; call it {known!r} if it means that, "
                    f"or {'other_' + name!r} to have it ignored"
                )


def _resembles(name: str, known: str) -> bool:
    """Whether ``name`` is ``known`` with a typing error, or with words such as "path" added."""
    name, known = (re.sub(r"[\W_]", "", text) for text in (name, known))
    if re.fullmatch(_FILLER + known.removesuffix("s") + _FILLER, name[:40]):
        return True
    close = difflib.get_close_matches(name, [known], cutoff=0.8) or sorted(name) == sorted(known)
    return bool(close) and name[:1] == known[:1] and abs(len(name) - len(known)) <= 1


def write_table(path: AnyPath, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file atomically.

    Floats keep all their digits. Text that a spreadsheet would run as a formula gains an
    apostrophe, which :func:`read_table` takes off again.
    """
    with write_atomically(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows(map(_escape, row) for row in itertools.chain([header], rows))


def _escape(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # The writer quotes only its own line end, so a bare carriage return would start a row.
    return re.sub(r"\r\n?", "\n", f"'{cell}" if _FORMULA.match(cell) else cell)


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
