"""``scores.csv`` and ``events.csv``."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lorentzgnn.io import (
    InputError,
    has_decimal_commas,
    parse_count,
    parse_number,
    read_table,
    tidy_name,
    write_table,
)
from lorentzgnn_hypervd.data.annotations import name_key
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import Problems

# For each video, a float64 score for each snippet.
Scores = dict[Video, np.ndarray]
_USUAL_FPS = (24, 25, 30)


class Event(NamedTuple):
    video: str
    start_s: float
    end_s: float
    peak_score: float


def write_scores(path: Path, scores: Scores) -> None:
    def rows() -> Iterator[tuple[object, ...]]:
        for video, values in scores.items():
            edges = video.second_edges().tolist()
            for snippet, score in enumerate(values.tolist()):
                yield video.name, snippet, edges[snippet], edges[snippet + 1], score

    write_table(path, ["video", "snippet", "start_s", "end_s", "score"], rows())


class ScoreFile:
    """The scores in a CSV file, whose rows may come in any order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.by_name: dict[str, dict[int, float]] = defaultdict(dict)
        self._first_end: dict[str, float] = {}
        table = read_table(path, ["video", "snippet", "score"])
        rows = [(at, r["video"], r["snippet"], r["score"], r.get("end_s", "")) for at, r in table]
        commas = has_decimal_commas(number for row in rows for number in row[3:])
        spellings: dict[str, str] = {}
        for place, name, position, score, end in rows:
            name = spellings.setdefault(tidy_name(name), name)
            snippet = parse_count(position, place, "snippet")
            if not name:
                raise InputError(f"{place}: video is empty")
            if snippet in self.by_name[name]:
                raise InputError(f"{place}: snippet {snippet} of {name!r} is repeated")
            self.by_name[name][snippet] = parse_number(score, place, "score", decimal_comma=commas)
            if snippet == 0 and end:
                self._first_end[name] = parse_number(end, place, "end_s", decimal_comma=commas)
        if not self.by_name:
            raise InputError(f"{path}: holds no scores")

    def join(self, videos: list[Video], problems: Problems) -> Scores:
        """The scores of these videos. One of unknown length takes its length from the file."""
        scores, spellings = {}, defaultdict(list)
        for name in self.by_name:
            spellings[name_key(name)].append(name)
        for video in videos:
            names = [video.name] if video.name in self.by_name else spellings[name_key(video.name)]
            if len(names) != 1:
                raise InputError(f"{self.path}: has no scores for {video.name!r}")
            values = self.by_name[names[0]]
            video.snippets = video.snippets or len(values)
            if values.keys() != set(range(video.snippets)):
                raise InputError(
                    f"{self.path}: {video.name!r} needs snippets 0 to {video.snippets - 1}, "
                    f"but has {len(values)} from {min(values)} to {max(values)}"
                )
            scores[video] = np.array([values[snippet] for snippet in range(video.snippets)])
            if not (video.frames or video.snippet_s) and names[0] in self._first_end:
                self._check_timing(video, self._first_end[names[0]], problems)
        return scores

    def _check_timing(self, video: Video, seconds: float, problems: Problems) -> None:
        """Scores of snippets of another length would be laid over the wrong frames."""
        frames, fps = video.timing.snippet_frames, video.timing.fps
        rates = [r for r in (fps, *_USUAL_FPS) if math.isclose(seconds * r, frames, rel_tol=0.02)]
        if fps in rates:
            return
        message = (
            f"{self.path}: snippets last {seconds:.3g} s, where --snippet-frames and --fps give "
            f"{frames / fps:.3g} s; pass those that the scores were made with"
        )
        if not rates:
            raise InputError(message)
        if message not in problems.warnings:  # The frame rate alone changes no figure.
            problems.warnings.append(message)


def find_events(video: Video, scores: np.ndarray, threshold: float) -> list[Event]:
    """An event is a run of snippets whose scores reach the threshold."""
    changes = np.flatnonzero(np.diff(scores >= threshold, prepend=False, append=False))
    edges = video.second_edges().tolist()
    return [
        Event(video.name, edges[start], edges[end], float(scores[start:end].max()))
        for start, end in changes.reshape(-1, 2)
    ]


def write_events(path: Path, scores: Scores, threshold: float) -> int:
    events = [event for item in scores.items() for event in find_events(*item, threshold)]
    write_table(path, Event._fields, events)
    return len(events)
