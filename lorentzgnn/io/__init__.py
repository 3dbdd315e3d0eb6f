"""Tables, read as people save them and never guessed at, and files written atomically."""

from lorentzgnn.io.errors import InputError
from lorentzgnn.io.files import PARTIAL_SUFFIX, read_json, read_text, write_atomically, write_json
from lorentzgnn.io.folders import require_folder, require_unused, sole_writer
from lorentzgnn.io.numbers import has_decimal_commas, parse_count, parse_number
from lorentzgnn.io.rows import Row, read_rows, split_words, tidy_name
from lorentzgnn.io.tables import column_name, read_table, write_table

__all__ = [
    "PARTIAL_SUFFIX",
    "InputError",
    "Row",
    "column_name",
    "has_decimal_commas",
    "parse_count",
    "parse_number",
    "read_json",
    "read_rows",
    "read_table",
    "read_text",
    "require_folder",
    "require_unused",
    "sole_writer",
    "split_words",
    "tidy_name",
    "write_atomically",
    "write_json",
    "write_table",
]
