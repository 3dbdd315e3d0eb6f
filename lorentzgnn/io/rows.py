"""The one reader: a text file as rows of cells."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lorentzgnn.io.errors import InputError
from lorentzgnn.io.files import AnyPath, read_text

MAX_TITLE_ROWS = 20
_MARKS = "\t;,|"
_SAMPLE_LINES = 200
# A no-break space before three digits may group thousands, so it does not part two numbers.
_WORD = re.compile(r"\S+(?:(?<=\d)[\xa0\u202f]\d{3}\b\S*)*")


class Row(NamedTuple):
    """A row of a table.

    Attributes:
        line: The line on which it starts, counted from 1.
        cells: Its cells, without quotes or outer blanks. Empty cells at its end are left out.
        delimiter: What parted them; ``" "`` stands for any run of blanks.
        width: How many cells it has, with the empty ones at its end.
    """

    line: int
    cells: list[str]
    delimiter: str
    width: int


def read_rows(
    path: AnyPath,
    *,
    delimiter: str | None = None,
    comment: str | None = None,
    fit: Callable[[list[Row]], float] = lambda rows: 0,
) -> Iterator[Row]:
    """Yield the rows of a text file that are not empty.

    Args:
        path: The file.
        delimiter: One character; ``" "`` stands for any run of blanks. By default it is the one of
            tab, ``;``, ``,``, ``|`` and blanks that fits best, or else that most lines hold.
        comment: A regular expression. A line that starts with it, after any blanks, is skipped.
        fit: Scores how well the first rows, as one delimiter parts them, suit the caller.

    Raises:
        InputError: The file is not text, a quotation is not closed, or two delimiters do equally
            well. The message names the line.
    """
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"{path}: delimiter must be one character, got {delimiter!r}")
    # Joined files keep their byte order marks.
    text = read_text(path).replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    if comment:
        text = re.sub(rf"(?m)^[^\S\n]*(?:{comment}).*", "", text)
    lines = text.split("\n")
    return _split(path, lines, delimiter or _choose_delimiter(path, lines, fit))


def split_words(text: str) -> list[str]:
    """Split at blanks, but not at a no-break space that may group a number's thousands."""
    return text.split() if text.isascii() else _WORD.findall(text)


def tidy_name(name: str) -> str:
    """One spelling for names that look alike: composed accents, and single plain blanks."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _records(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (" ".join(split_words(line)) for line in lines)
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _row(line: int, record: list[str], delimiter: str) -> Row:
    cells = list(map(str.strip, record))
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, cells, delimiter, len(record))


def _split(path: AnyPath, lines: list[str], delimiter: str) -> Iterator[Row]:
    line = 1
    try:
        for record in _records(lines, delimiter):
            breaks = "".join(record).count("\n")
            if breaks:  # A stray quotation mark would swallow the rows after it.
                next(_records(lines[line - 1 : line + breaks], delimiter, strict=True))
            row = _row(line, record, delimiter)
            if row.cells:
                yield row
            line += 1 + breaks
    except csv.Error as error:
        quoted = '"' in lines[line - 1]
        cause = "opens a quotation mark and does not close it" if quoted else f"is invalid: {error}"
        raise InputError(f"{path}: line {line} {cause}") from None


def _choose_delimiter(path: AnyPath, lines: list[str], fit: Callable[[list[Row]], float]) -> str:
    filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip(_MARKS + ' "'))
    # NetworkX writes attributes in braces, and a tab after a mark only aligns the columns.
    sample = {
        number: re.sub(r"\{[^{}]*\}|(?<=[;,|])\t", "", line[: csv.field_size_limit() - 1])
        for number, line in itertools.islice(filled, _SAMPLE_LINES)
    }
    bare = {n: re.sub(r'"[^"]*"', '""', line).strip() for n, line in sample.items()}

    def evidence(mark: str) -> tuple[float, bool]:
        rows = [_row(n, next(_records([line], mark)), mark) for n, line in sample.items()]
        parted = sum(row.width > 1 for row in rows)
        return fit([row for row in rows if row.cells]), 2 * parted >= len(rows)

    scores = {mark: evidence(mark) for mark in _MARKS + " "}
    best = [mark for mark, score in scores.items() if score == max(scores.values())]
    marks = [mark for mark in best if mark != " " and any(mark in line for line in bare.values())]
    # Commas that stand only between digits may be parts of numbers.
    if "," in marks and not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in bare.values()):
        marks = [mark for mark in marks if mark != ","] or [m for m in best if m in ", "]
    # Names often hold blanks and seldom tabs, so blanks lose to any mark, and tabs win.
    if len(marks) < 2 or "\t" in marks:
        return (marks or best[-1:])[0]
    first, second = marks[:2]
    for number, line in bare.items():
        if first in line and second in line:
            raise InputError(
                f"{path}: line {number} can be split at {first!r} or at {second!r}; "
                "put quotes around the cells that hold one, or state the delimiter"
            )
    return first
