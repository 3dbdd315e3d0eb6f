"""Noticing features on another scale than those that a model learnt from.

A file's scale is the median norm of a few of its rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from lorentzgnn_hypervd.data.features import Stream
from lorentzgnn_hypervd.data.video import STREAMS, Faults, Video

# How many times a scale may lie beyond the range of the training files.
_FILE_SLACK, _COLLECTION_SLACK = 4, 2
_LEAST_COLLECTION = 5  # videos
_TRAINING_SLACK = 10  # for a training file, from the median of them all


class Scale(NamedTuple):
    """The least, the median and the greatest scale among some files."""

    low: float
    typical: float
    high: float


Scales = Mapping[str, Scale]  # by the stream's name


def measure_scales(videos: Sequence[Video]) -> dict[str, Scale]:
    scales = {}
    for name in STREAMS:
        if found := [median_low(stream.row_norms) for _, stream in _measurable(videos, name)]:
            scales[name] = Scale(min(found), median_low(found), max(found))
    return scales


def odd_training_files(videos: Sequence[Video]) -> Faults:
    typical = {name: scale.typical for name, scale in measure_scales(videos).items()}
    points = {name: Scale(value, value, value) for name, value in typical.items()}
    return odd_files(videos, points, slack=_TRAINING_SLACK)


def odd_files(videos: Sequence[Video], trained: Scales, slack: float = _FILE_SLACK) -> Faults:
    """A file is odd only if all its sampled rows are, since an event may change some."""
    faults: Faults = defaultdict(list)
    for name, scale in trained.items():
        for video, stream in _measurable(videos, name):
            norms = stream.row_norms
            if norms[-1] < scale.low / slack or norms[0] > scale.high * slack:
                cause = _mismatch(name, median_low(norms), scale)
                faults[video].append(f"{stream.path}: {cause}")
    return dict(faults)


def odd_collection(videos: Sequence[Video], trained: Scales) -> list[str]:
    """The median of many videos varies less than one video, so it shows a smaller change."""
    found = measure_scales(videos) if len(videos) >= _LEAST_COLLECTION else {}
    return [
        _mismatch(name, found[name].typical, scale)
        for name, scale in trained.items()
        if name in found
        and not scale.low / _COLLECTION_SLACK
        <= found[name].typical
        <= scale.high * _COLLECTION_SLACK
    ]


def _measurable(videos: Sequence[Video], name: str) -> Iterator[tuple[Video, Stream]]:
    """Zeros, as for a video with no sound, have no scale."""
    return ((v, stream) for v in videos for stream in v.streams(name) if stream.row_norms)


def _mismatch(name: str, found: float, trained: Scale) -> str:
    return (
        f"the {name} features are on another scale: rows have a norm near {found:.3g}, against "
        f"{trained.typical:.3g} in training; extract them alike, or pass --any-scale"
    )
