"""CSV files, as spreadsheets save them and safe for spreadsheets to open."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.io.files import read_text, write_atomically

MAX_TITLE_ROWS = 20
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def read_table(path: Path, required: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's place, for messages, and its cells by lower-case column name."""
    text = read_text(path)
    try:
        reader, header = _find_header(path, text, required)
        for row in reader:
            cells = [_unescape(cell.strip()) for cell in row]
            place = f"{path}, line {reader.line_num}"
            if any(cells[len(header) :]):
                raise InputError(f"{place}: more cells than the header's {len(header)}")
            if any(cells):
                yield place, dict(itertools.zip_longest(header, cells, fillvalue=""))
    except csv.Error as error:
        raise InputError(f"{path}: not valid CSV: {error}") from None


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[Any, list[str]]:
    """The header is the first row that holds the required names, under whichever separator."""
    for separator in ",;\t|":
        lines = io.StringIO(text, newline=None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in itertools.islice(reader, MAX_TITLE_ROWS):
            header = [re.sub(r"\s+", "_", cell.strip().lower()) for cell in row]
            if set(required) <= set(header):
                if repeated := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"{path}: the column {repeated[0]!r} appears twice")
                return reader, header
    raise InputError(f"{path}: found no header row with the columns {', '.join(required)}")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Floats keep all their digits. Text that looks like a formula gains an apostrophe."""
    with write_atomically(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows([_escape(cell) for cell in row] for row in rows)


def _escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescape(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def parse_count(text: str, place: str, column: str) -> int:
    # "15.000" and "15,000" are refused: the mark may be a decimal point or group thousands.
    plain = re.fullmatch(r"\d{1,15}([.,]00?)?|\d([.,]\d+)?[eE]\+?0?\d", text)
    if not plain or not (number := float(text.replace(",", "."))).is_integer():
        raise InputError(f"{place}: {column} must be a whole number in plain digits, not {text!r}")
    return int(number)


def parse_number(text: str, place: str, column: str) -> float:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{place}: {column} must be a finite number, not {text!r}")
    return number
