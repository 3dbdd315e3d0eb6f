"""Annotation files: on each line a name, then ``[class] start end`` for each interval."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from lorentzgnn.io import InputError, Row, column_name, read_rows, split_words, tidy_name
from lorentzgnn_hypervd.data.intervals import ABSENT, read_intervals
from lorentzgnn_hypervd.data.video import Interval, Video
from lorentzgnn_hypervd.data.xd_violence import CLASSES
from lorentzgnn_hypervd.errors import Problems

_UCF_CLASSES = re.compile(
    "normal|abuse|arrest|arson|assault|burglary|explosion|fighting|roadaccidents|robbery|shooting"
    "|shoplifting|stealing|vandalism",
    re.IGNORECASE,
)
_EXTENSION = re.compile(r"\.(mp4|m4v|avi|mkv|mov|webm|mpe?g|wmv|flv)$", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d[\d.,\xa0\u202f]*([eE]\+?\d+)?")
_NAME_COLUMN = re.compile(r"(video|clip|file)?_?(name|id|file|path)?")
_CLASS_COLUMN = re.compile(r"(class|category|event|label|type)_?\d*")
_BOUND_COLUMN = re.compile(r".*?(?<![a-z])(?:frame)?(?:(start|begin|from)|end|stop|to)(.*)")
_NOT_FRAMES = re.compile(
    r"(?<![a-z])(s|ms|secs?|seconds?|time|min|minutes?)(?![a-z])|time|duration"
)


class _Line(NamedTuple):
    place: str
    name: str
    words: list[str]
    intervals: list[Interval]


def name_key(name: str) -> str:
    """What two spellings of one video's name share, whatever their blanks, accents or extension."""
    return _EXTENSION.sub("", tidy_name(name))


def annotate(videos: list[Video], path: Path, problems: Problems) -> None:
    """Give the videos their intervals, joined by name."""
    by_key, by_stem = defaultdict(list), defaultdict(list)
    for video in videos:
        by_key[name_key(video.name)].append(video)
        by_stem[_stem(video.name)].append(video)
    spellings = {column_name(kind): kind for video in videos for kind in video.classes}
    annotated: set[Video] = set()
    for place, name, _, intervals in _read_lines(path, {*by_key, *by_stem}, problems):
        # Either side may give the name with its folder.
        near = by_key.get(name_key(name)) or by_key.get(_stem(name)) or by_stem.get(name_key(name))
        found = [video for video in near or () if video.name == name][:1] or near
        if not found:
            problems.warnings.append(f"{path}: the annotation of {name!r} matches no video")
            continue
        video = found[0]
        if other := next((v.name for v in found if v.name != video.name), None):
            problems.errors.append(f"{place}: {name!r} may be {video.name!r} or {other!r}")
            continue
        if video in annotated:
            problems.warnings.append(f"{place}: a repeated name, {name!r}; all its lines count")
        else:
            video.intervals = ()
        annotated.add(video)
        for start, end, kind in intervals:
            kind = spellings.setdefault(column_name(kind), tidy_name(kind))
            video.intervals += (Interval(start, end, kind),)
            video.classes += (kind,) if kind and kind not in video.classes else ()
    for video in annotated:
        if video.label is None and not video.intervals:
            video.label = 0


def _stem(name: str) -> str:
    return re.split(r"[/\\]", name_key(name))[-1]


def _read_lines(path: Path, names: Container[str], problems: Problems) -> list[_Line]:
    """The annotations. What stands above the first is a title, unless it names a video."""
    lines, in_body = [], False
    for row in _rows(path, names):
        place = f"{path}, line {row.line}"
        try:
            lines.append(_read_line(row, place, names))
            in_body = True
        except InputError as error:
            in_body = in_body or _names_a_video(row, names)
            if in_body:
                problems.errors.append(str(error))
    if not in_body:
        raise InputError(f"{path}: found no line of the form `name start end [start end ...]`")
    if all(map(_is_of_ucf_crime, lines)):  # It counts frames from 1, and includes the ends.
        for line in lines:
            line.intervals[:] = [i._replace(start=i.start - 1) for i in line.intervals]
    return lines


def _is_of_ucf_crime(line: _Line) -> bool:
    shaped = len(line.words) == 5 and _UCF_CLASSES.fullmatch(line.words[0]) is not None
    return shaped and all(interval.start > 0 for interval in line.intervals)


def _rows(path: Path, names: Container[str]) -> Iterator[Row]:
    """The rows without empty cells, and under a header, in the order name, class, start, end."""

    def fit(rows: list[Row]) -> int:
        tails = (" ".join(row.cells[1:]).split()[-2:] for row in rows)
        bounded = sum(len(tail) == 2 and all(map(_NUMBER.fullmatch, tail)) for tail in tails)
        return bounded + sum(name_key(row.cells[0]) in names for row in rows)

    order: list[int] = []
    width = 0
    for row in read_rows(path, comment=r"#(?!\S)", fit=fit):
        if columns := _header_order(row, path):
            order, width = columns, len(row.cells)
            continue
        cells = row.cells
        # Under blanks a name may take several cells, so only marks keep the columns in line.
        if order and (row.delimiter != " " or len(cells) == width):
            cells = [cells[k] for k in order if k < len(cells)] + cells[width:]
            if not any(row.cells[order[0] : order[0] + 1]):
                raise InputError(f"{path}, line {row.line}: the video's name is empty")
        yield row._replace(cells=[cell for cell in cells if cell])


def _header_order(row: Row, path: Path) -> list[int]:
    """If the row is a header, the places of the columns to read."""
    if any(map(_NUMBER.fullmatch, row.cells)):
        return []
    titles = [column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell)) for cell in row.cells]
    name = next((k for k, title in enumerate(titles) if title and _NAME_COLUMN.fullmatch(title)), 0)
    bounds = {k: m for k, title in enumerate(titles) if (m := _BOUND_COLUMN.fullmatch(title))}
    bounds = {k: m for k, m in bounds.items() if not re.match("(?!frame|time|sec)[a-z]", m[2])}
    framed = {k: m for k, m in bounds.items() if not _NOT_FRAMES.search(titles[k])}
    starts, ends = ([k for k, m in framed.items() if bool(m[1]) == first] for first in (1, 0))
    kinds = [k for k, title in enumerate(titles) if _CLASS_COLUMN.fullmatch(title)]
    timed = [k for k, title in enumerate(titles) if k in bounds or _NOT_FRAMES.search(title)]
    # Split at blanks, a title such as "Events from start to end" would pass for a header.
    prose = row.delimiter == " " and len({name, *kinds, *timed}) < len(titles)
    if prose or len(titles) < 3 or name in timed or len(timed) < 2 - bool(bounds):
        return []
    if not starts or len(starts) != len(ends):
        raise InputError(
            f"{path}, line {row.line}: the columns {', '.join(row.cells)} do not give each "
            "interval's start and end in frames"
        )
    intervals = [list(pair) for pair in zip(starts, ends, strict=True)]
    for interval, kind in zip(intervals, kinds, strict=False):
        interval.insert(0, kind)
    return [name, *(k for interval in intervals for k in interval)]


def _names_a_video(row: Row, names: Container[str]) -> bool:
    text = " ".join(row.cells)[:1000]
    prefixes = (text[: end.start()] for end in re.finditer(r"(?<=\S)(?![^\W\d])", text))
    named = any(name_key(prefix) in names for prefix in prefixes)
    return named or "_label_" in text or _EXTENSION.search(row.cells[0]) is not None


def _read_line(row: Row, place: str, names: Container[str]) -> _Line:
    def read(length: int) -> _Line:
        name, words = " ".join(row.cells[:length]), row.cells[length:]
        if words and not any(_NUMBER.match(word) for word in words[:-1]):
            words = [*words[:-1], *split_words(words[-1])]  # one cell may hold all the bounds
        fault = "expected a name, then pairs of frames, `start end`"
        if not words:
            raise InputError(f"{place}: {fault}")
        return _Line(place, name, words, read_intervals(words, place, fault))

    if row.delimiter != " ":
        return read(1)
    # A name may hold blanks. It can end at an extension, or before a class or a number.
    cells, padded = row.cells, ABSENT.fullmatch(row.cells[-1])
    lengths = [
        k
        for k in range(1, min(len(cells), 50))
        if _starts_interval(cells[k])
        or _EXTENSION.search(cells[k - 1])
        or (padded and name_key(" ".join(cells[:k])) in names)
    ]
    readings, faults = [], Problems()
    for length in lengths:
        if name_key(" ".join(cells[:length])) in names:
            with faults.collect():
                readings.append(read(length))
    if len(readings) > 1:
        first, second = (reading.name for reading in readings[:2])
        raise InputError(f"{place}: the name may be {first!r} or {second!r}; part it by a tab")
    if faults.errors and not readings:
        raise InputError(faults.errors[0])
    return readings[0] if readings else read(lengths[0] if lengths else len(cells))


def _starts_interval(word: str) -> bool:
    return word.upper() in CLASSES or bool(_NUMBER.fullmatch(word) or _UCF_CLASSES.fullmatch(word))
