"""A CSV file that lists any collection of videos."""

import dataclasses
import re
from pathlib import Path

from lorentzgnn_hypervd.data.video import MAX_FRAMES, Interval, Video
from lorentzgnn_hypervd.errors import InputError, Problems
from lorentzgnn_hypervd.io.tables import parse_count, parse_number, read_table
from lorentzgnn_hypervd.settings import Timing

_SPLITS = {"": "", "train": "train", "val": "val", "validation": "val", "test": "test"}
_LABELS = {"": None, "0": 0, "false": 0, "normal": 0, "1": 1, "true": 1, "violent": 1}


def read_manifest(path: Path, timing: Timing, problems: Problems) -> list[Video]:
    videos = []
    rows = list(read_table(path, required=["video", "visual"]))
    if not rows:
        raise InputError(f"{path}: lists no videos")
    for place, row in rows:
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
        fps = parse_number(row["fps"], place, "fps")
        if fps <= 0:
            raise InputError(f"{place}: fps must be positive")
        video.timing = dataclasses.replace(timing, fps=fps)
    if row.get("class"):
        video.classes = (row["class"],)

    bounds = [parse_count(word, place, "each bound") for word in row.get("intervals", "").split()]
    if len(bounds) % 2:
        raise InputError(
            f"{place}: intervals must be pairs, `start end`; found {len(bounds)} bounds"
        )
    pairs = zip(bounds[::2], bounds[1::2], strict=True)
    video.intervals = tuple(Interval.checked(start, end, place) for start, end in pairs)
    return video
