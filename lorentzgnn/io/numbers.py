"""Numbers in cells. One that can be read in two ways is refused."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from lorentzgnn.io.errors import InputError

# Its mark may be a decimal point, or group thousands.
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,\xa0\u202f]\d{3})+")
# Spreadsheets write 7 as 7.0, and R and NumPy write 100000 as 1e+05.
_WHOLE = re.compile(r"\d{1,99}([.,]0{1,99})?|\d([.,]\d{1,99})?[eE]\+?\d\d?")


def whole_number(text: str) -> int | None:
    """The number from 0 up that ``text`` spells beyond doubt, if there is one."""
    if text.isdecimal() and len(text) < 100:
        return int(text)
    if not _WHOLE.fullmatch(text) or GROUPED.fullmatch(text):
        return None
    number = Decimal(text.replace(",", "."))
    return int(number) if number == int(number) else None


def parse_count(text: str, place: str, column: str) -> int:
    """A whole number from 0 up, such as ``1500``, ``1500.0`` or ``1.5e3``, but not ``1.500``.

    Args:
        text: The cell.
        place: The file and line, for the message.
        column: What the number is, for the message.
    """
    number = whole_number(text)
    if number is None or number >= 10**15:
        raise InputError(f"{place}: {column} must be a whole number in plain digits, not {text!r}")
    return number


def parse_number(text: str, place: str, column: str, *, decimal_comma: bool = False) -> float:
    """A finite number, with a decimal point or a decimal comma.

    Args:
        text: The cell.
        place: The file and line, for the message.
        column: What the number is, for the message.
        decimal_comma: The file is known to use them, so ``1,500`` is 1.5 and ``1.500`` is refused.
            Otherwise ``1.500`` is 1.5 and ``1,500`` is refused.
    """
    try:
        number = math.nan if "_" in text else float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{place}: {column} must be a finite number, not {text!r}")
    if ("." if decimal_comma else ",") in text and GROUPED.fullmatch(text):
        raise InputError(
            f"{place}: {column} {text!r} may be {number:g} or {1000 * number:g}; "
            "write it with no thousands mark, and with other than three decimals"
        )
    return number


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Whether one of these numbers, such as ``0,5``, has a comma that cannot group thousands."""
    return any("," in cell and not GROUPED.fullmatch(cell) for cell in cells)
