"""What is known of a video, and where its snippets lie in time."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lorentzgnn_hypervd.data.features import Stream
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.settings import Timing

MAX_FRAMES = 10**8
STREAMS = ("visual", "audio")


class Interval(NamedTuple):
    """The violent frames from ``start`` up to but not including ``end``, counted from 0."""

    start: int
    end: int
    kind: str = ""

    @classmethod
    def checked(cls, start: int, end: int, place: str, kind: str = "") -> Interval:
        if end <= start:
            raise InputError(f"{place}: the interval {start} {end} must end after it starts")
        return cls(start, end, kind)


@dataclass(eq=False)
class Video:
    name: str
    split: str = ""
    label: int | None = None
    visual_files: tuple[Path, ...] = ()
    audio_file: Path | None = None
    frames: int | None = None
    intervals: tuple[Interval, ...] = ()
    classes: tuple[str, ...] = ()
    timing: Timing = Timing()
    snippet_s: float | None = None  # if snippets were cut by time, and not by frames
    footage: Path | None = None  # the video file itself

    # Known once the files' headers have been read.
    snippets: int = 0
    crops: tuple[Stream, ...] = ()
    audio: Stream | None = None

    def streams(self, name: str) -> tuple[Stream, ...]:
        """The crops, for ``"visual"``; for ``"audio"``, its one stream if there is any."""
        if name == "visual":
            return self.crops
        return (self.audio,) if self.audio else ()

    def frame_edges(self) -> np.ndarray:
        """Snippet ``i`` holds the frames from ``edges[i]`` up to ``edges[i + 1]``."""
        if self.snippet_s:
            return np.ceil((self.second_edges() * self.timing.fps).round(6)).astype(np.int64)
        frames = self.frames or self.snippets * self.timing.snippet_frames
        return -(-np.arange(self.snippets + 1) * frames // self.snippets)

    def second_edges(self) -> np.ndarray:
        if self.snippet_s:
            return np.arange(self.snippets + 1) * self.snippet_s
        return self.frame_edges() / self.timing.fps

    def frame_labels(self, kind: str | None = None) -> np.ndarray:
        """True for each violent frame. An interval with no class of its own counts for any."""
        labels = np.zeros(self.frame_edges()[-1], dtype=bool)
        for interval in self.intervals:
            if kind is None or interval.kind in (kind, ""):
                labels[interval.start : interval.end] = True
        return labels

    def violent_frames(self, kind: str | None = None) -> np.ndarray:
        """How many frames of each snippet are violent."""
        return np.diff(np.searchsorted(np.flatnonzero(self.frame_labels(kind)), self.frame_edges()))


# For each video that cannot be used, why not.
Faults = dict[Video, list[str]]
