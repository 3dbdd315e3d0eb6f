"""Annotation files: on each line a name, then ``[class] start end`` for each interval."""

import re
from pathlib import Path

from lorentzgnn_hypervd.data.video import Interval, Video
from lorentzgnn_hypervd.data.xd_violence import CLASSES
from lorentzgnn_hypervd.errors import InputError, Problems
from lorentzgnn_hypervd.io.files import read_text
from lorentzgnn_hypervd.io.tables import parse_count

_SEPARATORS = re.compile(r'([\s,;|"]+)')


def read_annotations(path: Path, problems: Problems) -> dict[str, list[Interval]]:
    """The intervals of each video. Lines above the first interval are titles or headers."""
    annotations: dict[str, list[Interval]] = {}
    in_body = False
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        place = f"{path}, line {number}"
        name, words = _split_line(line)
        if not name:
            continue
        in_body = in_body or bool(annotations) or "_label_" in name
        try:
            intervals = _read_intervals(words, place)
        except InputError as error:
            if in_body:
                problems.errors.append(str(error))
            continue
        if name in annotations:
            problems.warnings.append(f"{place}: a repeated name, {name!r}; all its lines count")
        annotations.setdefault(name, []).extend(intervals)
    if not (annotations or in_body):
        raise InputError(f"{path}: found no line of the form `name start end [start end ...]`")
    return annotations


def _split_line(line: str) -> tuple[str, list[str]]:
    """A name runs up to the first number or class, unless quotes show where it ends."""
    line = line.strip().lstrip(",;|")
    if quoted := re.match(r'"([^"]*)"(.*)', line):
        name, words = quoted[1], _SEPARATORS.split(quoted[2])[::2]
    else:
        pieces = _SEPARATORS.split(line)
        starts = (i for i in range(2, len(pieces), 2) if _starts_interval(pieces[i]))
        start = next(starts, len(pieces) + 1)
        name, words = "".join(pieces[: start - 1]), pieces[start::2]
    return name.removesuffix(".mp4"), [word for word in words if word]


def _starts_interval(word: str) -> bool:
    return word in CLASSES or re.fullmatch(r"-?[\d.]+", word) is not None


def _read_intervals(words: list[str], place: str) -> list[Interval]:
    intervals, kind = [], ""
    bounds: list[int] = []
    for word in words:
        if word in CLASSES and not bounds:
            kind = CLASSES[word]
            continue
        bounds.append(parse_count(word, place, "each bound"))
        if len(bounds) == 2:
            intervals.append(Interval.checked(bounds[0], bounds[1], place, kind))
            bounds = []
    if bounds or not intervals:
        raise InputError(f"{place}: expected a name, then pairs of frames, `start end`")
    return intervals


def annotate(videos: list[Video], path: Path, problems: Problems) -> None:
    """Give the videos their intervals, joined by name."""
    by_name = {video.name.removesuffix(".mp4"): video for video in videos}
    for name, intervals in read_annotations(path, problems).items():
        if video := by_name.get(name):
            video.intervals = tuple(intervals)
            video.classes = tuple({*video.classes, *(i.kind for i in intervals if i.kind)})
        else:
            problems.warnings.append(f"{path}: the annotation of {name!r} matches no video")
