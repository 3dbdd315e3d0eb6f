"""A CSV file that lists any collection of videos."""

import dataclasses
import os
import re
from collections.abc import Iterable
from pathlib import Path

from lorentzgnn.io import (
    InputError,
    column_name,
    parse_count,
    parse_number,
    read_table,
    split_words,
    tidy_name,
    write_table,
)
from lorentzgnn_hypervd.data.intervals import read_intervals, spell_intervals
from lorentzgnn_hypervd.data.video import MAX_FRAMES, Video
from lorentzgnn_hypervd.errors import Problems
from lorentzgnn_hypervd.settings import Timing

SPLITS = {"": "", "train": "train", "val": "val", "validation": "val", "test": "test"}
_LABELS = {"": None, "0": 0, "false": 0, "normal": 0, "1": 1, "true": 1, "violent": 1}
_MAX_SNIPPET_S = 3600
# Each with the other names that it is likely to be given.
LABEL_COLUMNS = {
    "split": ["subset", "partition"],
    "label": [],
    "intervals": [],
    "class": ["classes"],
}
_OPTIONAL = LABEL_COLUMNS | {
    "audio": ["sound", "vggish"],
    "frames": ["frame_length"],
    "fps": ["frame_rate", "frames_per_second", "frames_per_sec", "frame_rate_fps", "frame_rate_hz"],
}


def read_manifest(path: Path, timing: Timing, problems: Problems) -> list[Video]:
    videos = []
    rows = list(read_table(path, ["video", "visual"], _OPTIONAL))
    if not rows:
        raise InputError(f"{path}: lists no videos")
    unify_classes(row for _, row in rows)
    for place, row in rows:
        with problems.collect():
            videos.append(_read_row(row, place, path.parent, timing))
    return videos


def unify_classes(rows: Iterable[dict[str, str]]) -> None:
    """Spell each class as its first row does."""
    spellings: dict[str, str] = {}
    for row in rows:
        if kind := row.get("class"):
            row["class"] = spellings.setdefault(column_name(kind), tidy_name(kind))


def read_labels(video: Video, row: dict[str, str], place: str) -> None:
    """Give the video what the row says in the ``LABEL_COLUMNS``. Empty cells change nothing."""
    split = row.get("split", "").lower()
    if split not in SPLITS:
        raise InputError(f"{place}: unknown split {row['split']!r}; use train, val or test")
    label = re.sub(r"(?<=\d)([.,]0+)?(e\+?0+)?$", "", row.get("label", "").lower())
    if label not in _LABELS:
        raise InputError(f"{place}: unknown label {row['label']!r}; use 0 (normal) or 1 (violent)")
    video.split = SPLITS[split] or video.split
    video.label = _LABELS[label] if label else video.label
    if row.get("class"):
        video.classes = (row["class"],)

    words = split_words(row.get("intervals", ""))
    video.intervals = tuple(read_intervals(words, place, "intervals must be pairs, `start end`"))
    video.classes = tuple(
        dict.fromkeys([*video.classes, *(i.kind for i in video.intervals if i.kind)])
    )


def _read_row(row: dict[str, str], place: str, folder: Path, timing: Timing) -> Video:
    for column in ("video", "visual"):
        if not row[column]:
            raise InputError(f"{place}: {column} is empty")
    video = Video(row["video"], timing=timing)
    read_labels(video, row, place)
    files = {
        column: folder / row[column].replace("\\", "/")
        for column in ("visual", "audio", "footage")
        if row.get(column)
    }
    video.visual_files = (files["visual"],)
    video.audio_file, video.footage = files.get("audio"), files.get("footage")
    if row.get("frames"):
        video.frames = parse_count(row["frames"], place, "frames")
        if not 0 < video.frames <= MAX_FRAMES:
            raise InputError(f"{place}: frames must be from 1 to {MAX_FRAMES:,}")
    if row.get("fps"):
        # No video has 23,976 frames a second, so that comma is a decimal one.
        decimal_comma = re.match(r"\d\d,", row["fps"]) is not None
        fps = parse_number(row["fps"], place, "fps", decimal_comma=decimal_comma)
        if fps <= 0:
            raise InputError(f"{place}: fps must be positive")
        video.timing = dataclasses.replace(timing, fps=fps)
    if row.get("snippet_s"):
        # No snippet lasts thousands of seconds, so a comma is a decimal one.
        commas = "," in row["snippet_s"]
        video.snippet_s = parse_number(row["snippet_s"], place, "snippet_s", decimal_comma=commas)
        if not 0 < video.snippet_s <= _MAX_SNIPPET_S:
            raise InputError(f"{place}: snippet_s must be above 0 and at most {_MAX_SNIPPET_S}")
    return video


def write_manifest(path: Path, videos: Iterable[Video]) -> None:
    """For videos that were just extracted, into a folder beside ``path``."""

    def cells(video: Video) -> dict[str, object]:
        assert video.footage
        footage = os.fsencode(video.footage.absolute()).decode(errors="replace")
        return {
            "video": video.name,
            "split": video.split,
            "label": video.label,
            "class": video.classes[0] if video.classes else "",
            "intervals": spell_intervals(video.intervals),
            "fps": video.timing.fps,
            "snippet_s": video.snippet_s,
            "visual": video.visual_files[0].relative_to(path.parent).as_posix(),
            "audio": video.audio_file and video.audio_file.relative_to(path.parent).as_posix(),
            "footage": footage,
        }

    rows = [cells(video) for video in videos]
    write_table(path, list(rows[0]), (list(row.values()) for row in rows))
