"""A CSV file that lists any collection of videos."""

import dataclasses
import re
from pathlib import Path

from lorentzgnn.io import (
    InputError,
    column_name,
    parse_count,
    parse_number,
    read_table,
    split_words,
    tidy_name,
)
from lorentzgnn_hypervd.data.intervals import read_intervals
from lorentzgnn_hypervd.data.video import MAX_FRAMES, Video
from lorentzgnn_hypervd.errors import Problems
from lorentzgnn_hypervd.settings import Timing

_SPLITS = {"": "", "train": "train", "val": "val", "validation": "val", "test": "test"}
_LABELS = {"": None, "0": 0, "false": 0, "normal": 0, "1": 1, "true": 1, "violent": 1}
# Each with the other names that it is likely to be given.
_OPTIONAL = {
    "split": ["subset", "partition"],
    "label": [],
    "audio": ["sound", "vggish"],
    "frames": ["frame_length"],
    "fps": ["frame_rate", "frames_per_second", "frames_per_sec", "frame_rate_fps", "frame_rate_hz"],
    "intervals": [],
    "class": ["classes"],
}


def read_manifest(path: Path, timing: Timing, problems: Problems) -> list[Video]:
    videos = []
    rows = list(read_table(path, ["video", "visual"], _OPTIONAL))
    if not rows:
        raise InputError(f"{path}: lists no videos")
    spellings: dict[str, str] = {}
    for place, row in rows:
        if kind := row.get("class"):
            row["class"] = spellings.setdefault(column_name(kind), tidy_name(kind))
        with problems.collect():
            videos.append(_read_row(row, place, path.parent, timing))
    return videos


def _read_row(row: dict[str, str], place: str, folder: Path, timing: Timing) -> Video:
    for column in ("video", "visual"):
        if not row[column]:
            raise InputError(f"{place}: {column} is empty")
    split = row.get("split", "").lower()
    if split not in _SPLITS:
        raise InputError(f"{place}: unknown split {row['split']!r}; use train, val or test")
    label = re.sub(r"(?<=\d)([.,]0+)?(e\+?0+)?$", "", row.get("label", "").lower())
    if label not in _LABELS:
        raise InputError(f"{place}: unknown label {row['label']!r}; use 0 (normal) or 1 (violent)")

    video = Video(row["video"], _SPLITS[split], _LABELS[label], timing=timing)
    video.visual_files = (folder / row["visual"].replace("\\", "/"),)
    if row.get("audio"):
        video.audio_file = folder / row["audio"].replace("\\", "/")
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
    if row.get("class"):
        video.classes = (row["class"],)

    words = split_words(row.get("intervals", ""))
    video.intervals = tuple(read_intervals(words, place, "intervals must be pairs, `start end`"))
    video.classes = tuple(
        dict.fromkeys([*video.classes, *(i.kind for i in video.intervals if i.kind)])
    )
    return video
