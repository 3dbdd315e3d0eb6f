"""Noticing arrays whose axes may be in another order than ``[T, crops, D]``."""

from collections import defaultdict
from collections.abc import Sequence

from lorentzgnn_hypervd.data.features import MAX_CROPS, Stream
from lorentzgnn_hypervd.data.video import Video

_MULTI_CROPS = (5, 10)
_USUAL_CROPS = (1, 2, 3, *_MULTI_CROPS)
_USUAL_WIDTHS = (512, 768, 1024, 2048, 4096)


def crop_axis_doubts(videos: Sequence[Video], trained_crops: int) -> dict[Video, str]:
    """The videos whose file may be ``[crops, T, D]``.

    Videos differ in length and agree in their crops, so the other files are the best evidence,
    with the crops of the training videos. Then comes the audio's length, and last the usual counts.
    """
    stacked = [video for video in videos if video.crops and video.crops[0].crop is not None]
    firsts, seconds = defaultdict(set), defaultdict(set)
    for video in stacked:
        first, second, _ = video.crops[0].shape
        firsts[second].add(first)
        seconds[first].add(second)
    known_crops = {trained_crops, *(second for second in firsts if len(firsts[second]) > 1)}

    def is_doubtful(video: Video) -> bool:
        first, second, _ = video.crops[0].shape
        if second in known_crops or first > MAX_CROPS:
            return False
        if video.audio and first != second:
            return abs(len(video.audio) - second) <= min(1, abs(len(video.audio) - first))
        if first in known_crops or first in _MULTI_CROPS or len(seconds[first]) > 1:
            return True
        return second not in _USUAL_CROPS and first <= second

    doubtful = [video for video in stacked if is_doubtful(video)]
    if doubtful and len(seconds) == 1:  # all begin alike, so the rest only happen to look right
        doubtful = stacked
    return {video: _crop_question(video.crops[0]) for video in doubtful}


def _crop_question(stream: Stream) -> str:
    first, second, _ = stream.shape
    return (
        f"{stream.path}: the axes of {list(stream.shape)} may be [crops, T, D], with {second} "
        f"snippets, or [T, crops, D], with {first}; pass --axes crops-first or snippets-first, "
        "which holds for all files"
    )


def width_axis_doubts(
    streams: Sequence[Stream], trained_width: int, usual_width: int, *, guess: bool
) -> dict[Stream, str]:
    """The streams that seem to be ``[D, T]``. With ``guess``, the usual widths are evidence too."""
    lengths, width = {len(stream) for stream in streams}, trained_width or usual_width
    cure = "save it transposed"
    if not trained_width and len(lengths) == 1:
        (length,) = lengths
        if len({stream.width for stream in streams}) > 2:
            width = length
        elif guess and length in _USUAL_WIDTHS and usual_width < min(_USUAL_WIDTHS):
            width, cure = length, f"{cure}, or pass --axes snippets-first if it is [T, D]"
    return {
        stream: f"{stream.path}: the axes of {list(stream.shape)} seem to be [D, T]; {cure}"
        for stream in streams
        if len(stream) == width != stream.width
    }
