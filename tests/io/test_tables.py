import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lorentzgnn.io import InputError, parse_count, parse_number, read_rows, read_table, write_table

CELLS = st.text("a1 é,;|\t\"'=-\n#", max_size=5).map(str.strip)
ROWS = st.lists(st.tuples(CELLS.filter(bool), CELLS), max_size=5)


@pytest.fixture
def save(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return tmp_path / "t.csv"

    return write


def values(path):
    return [(row["name"], row["note"]) for _, row in read_table(path, ["name", "note"])]


@settings(max_examples=50)
@given(
    rows=ROWS.filter(lambda rows: not any(cell[:1] == "'" for row in rows for cell in row)),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "sep=;\n", "Notes, by name; 2024\n\n"]),
)
def test_any_saved_table_comes_back(save, rows, delimiter, ending, encoding, title):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([("Name", "NOTE "), *rows])
    assert values(save((title + text.getvalue()).replace("\n", ending), encoding)) == rows


@settings(max_examples=50)
@given(ROWS)
def test_a_written_table_comes_back_and_holds_no_formula(tmp_path, rows):
    write_table(tmp_path / "t.csv", ["name", "note"], rows)
    assert values(tmp_path / "t.csv") == rows
    assert not any(
        cell[:1] in ("=", "-")
        for row in read_rows(tmp_path / "t.csv", delimiter=",")
        for cell in row.cells
    )


def test_a_carriage_return_in_a_cell_starts_no_row(tmp_path):
    write_table(tmp_path / "t.csv", ["name", "note"], [("a\r=1", "b")])
    assert values(tmp_path / "t.csv") == [("a\n=1", "b")]


@settings(max_examples=60)
@given(st.text('ab1 ,;\t|"\n\r\xa0{}', max_size=25))
def test_any_text_gives_rows_in_order_or_an_error_with_its_line(save, text):
    try:
        lines = [row.line for row in read_rows(save(text))]
    except InputError as error:
        assert "t.csv: line " in str(error)
    else:
        assert lines == sorted(set(lines)) and all(n <= len(text.splitlines()) for n in lines)


def test_lines_are_counted_through_comments_and_quoted_breaks(save):
    rows = read_rows(save('# a,"b\n\nx,"1\n2"\n,,\ny,3\n'), delimiter=",", comment="#")
    assert [row[:2] for row in rows] == [(3, ["x", "1\n2"]), (6, ["y", "3"])]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('name,note\na,"5 inch\nb,x\n', "line 2 opens a quotation mark"),
        ('name,note\na,"5 inch\nb,"x\nc,y\n', "line 2 opens a quotation mark"),
        ('name,note\na,x\nb,"y', "line 3 opens a quotation mark"),
        ("name,note\na,1,500\n", "line 2: more cells"),
        ("a,x,1\nname,note,size\nb,y,2\n", "line 1: may be a title or a row above the header"),
        ("name,note,Name\n", "line 1: the column 'name' appears twice"),
        ("name,note\na," + "x" * 200_000, "line 2 is invalid"),
    ],
    ids=range(7),
)
def test_no_row_is_lost_in_silence(save, text, cause):
    with pytest.raises(InputError, match=cause):
        values(save(text))


def test_rows_that_end_early_do_not_turn_tabs_into_blanks(save):
    assert values(save("name\tnote\na b\nc d\ne f\n")) == [("a b", ""), ("c d", ""), ("e f", "")]


def test_joined_files_are_one_table(save):
    assert values(save("\ufeffname,note\na,x\n\ufeffname,note\nb,y\n")) == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize("text", ["1500", "1500.0", "1500,00", "1500.000", "1.5e3", "1.50E+03"])
def test_whole_numbers(text):
    assert parse_count(text, "here", "frames") == 1500


@pytest.mark.parametrize("text", ["1.000", "1,500", "1\xa0500", "-1", "1.55e1", "", "9" * 5000])
def test_what_may_not_be_a_whole_number_is_refused(text):
    with pytest.raises(InputError, match="here: frames must be a whole number"):
        parse_count(text, "here", "frames")


def test_a_mark_before_three_digits_is_decimal_only_where_that_is_known():
    assert [parse_number(text, "", "") for text in ("0,125", "1,5", "1.500")] == [0.125, 1.5, 1.5]
    assert parse_number("1,500", "", "", decimal_comma=True) == 1.5
    for text, decimal_comma in (("1,500", False), ("1.500", True)):
        with pytest.raises(InputError, match="may be 1.5 or 1500"):
            parse_number(text, "", "", decimal_comma=decimal_comma)
