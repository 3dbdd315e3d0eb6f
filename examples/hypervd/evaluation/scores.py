"""``scores.csv`` and ``events.csv``."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import InputError, Problems
from lorentzgnn_hypervd.io.tables import parse_count, parse_number, read_table, write_table

# For each video, a float64 score for each snippet.
Scores = dict[Video, np.ndarray]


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
        for place, row in read_table(path, required=["video", "snippet", "score"]):
            name, snippet = row["video"], parse_count(row["snippet"], place, "snippet")
            if not name:
                raise InputError(f"{place}: video is empty")
            if snippet in self.by_name[name]:
                raise InputError(f"{place}: snippet {snippet} of {name!r} is repeated")
            self.by_name[name][snippet] = parse_number(row["score"], place, "score")
            if snippet == 0 and row.get("end_s"):
                self._first_end[name] = parse_number(row["end_s"], place, "end_s")
        if not self.by_name:
            raise InputError(f"{path}: holds no scores")

    def join(self, videos: list[Video], problems: Problems) -> Scores:
        """The scores of these videos. One of unknown length takes its length from the file."""
        scores = {}
        for video in videos:
            values = self.by_name.get(video.name)
            if not values:
                raise InputError(f"{self.path}: has no scores for {video.name!r}")
            video.snippets = video.snippets or len(values)
            if values.keys() != set(range(video.snippets)):
                raise InputError(
                    f"{self.path}: {video.name!r} needs snippets 0 to {video.snippets - 1}, "
                    f"but has {len(values)} from {min(values)} to {max(values)}"
                )
            scores[video] = np.array([values[snippet] for snippet in range(video.snippets)])
            expected = video.second_edges()[1]
            found = self._first_end.get(video.name, expected)
            if not video.frames and abs(found - expected) > 0.02 * expected:
                problems.warnings[:1] = [
                    f"{self.path}: snippets last {found:.3g} s, where --snippet-frames and --fps "
                    f"give {expected:.3g} s"
                ]
        return scores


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
