"""Everything that can be wrong with a catalog's files and labels."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lorentzgnn_hypervd.data.axes import crop_axis_doubts, width_axis_doubts
from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.features import Stream, open_streams
from lorentzgnn_hypervd.data.video import STREAMS, Faults, Video
from lorentzgnn_hypervd.errors import InputError, Problems
from lorentzgnn_hypervd.settings import Axes

SMALL_DATA_BYTES = 2**29


def inspect_features(catalog: Catalog, problems: Problems, **options: Any) -> None:
    """:func:`file_faults`, as errors."""
    add_faults(file_faults(catalog, **options), problems)


def add_faults(faults: Faults, problems: Problems) -> None:
    causes = (cause for causes in faults.values() for cause in causes)
    problems.errors[:] = dict.fromkeys([*problems.errors, *causes])


def file_faults(
    catalog: Catalog,
    *,
    all_values: bool = False,
    axes: Axes = "auto",
    widths: tuple[int, int] = (0, 0),
    crops: int = 0,
) -> Faults:
    """Read every header, and fill in each video's streams and length.

    Values are read too if the data is small. Otherwise the loader checks them as it goes.
    ``widths``, visual and audio, and ``crops`` are those that a model was trained on.
    """
    axes = "snippets-first" if catalog.extractor else axes  # as we wrote them
    found = {video: Problems() for video in catalog.videos}
    has_audio = any(video.audio_file for video in catalog.videos)
    for video, problems in found.items():
        files = (_open(path, problems, axes == "crops-first") for path in video.visual_files)
        video.crops = tuple(stream for streams in files for stream in streams)
        if video.audio_file:
            streams = _open(video.audio_file, problems)
            video.audio = streams[0] if streams else None
            if len(streams) > 1:
                problems.errors.append(f"{video.audio_file}: audio must have the shape [T, D]")
        elif has_audio:
            problems.errors.append(f"{catalog.source}: {video.name!r} is missing its audio")

    # First, since swapped axes would otherwise show as wrong lengths and widths.
    doubts = crop_axis_doubts(catalog.videos, crops) if axes == "auto" else {}
    for name, width in zip(STREAMS, widths, strict=True):
        owned = [(video, stream) for video in found for stream in video.streams(name)]
        streams = [stream for _, stream in owned]
        usual = _usual_width(streams, width)
        swapped = width_axis_doubts(streams, width, usual, guess=axes == "auto")
        for video, stream in owned:
            if stream in swapped:
                doubts[video] = swapped[stream]
            elif stream.width != usual:
                cause = f"wrong width, {stream.width}; the other files have {usual}"
                found[video].errors.append(f"{stream.path}: {cause}")
    for video, problems in found.items():
        if video in doubts:
            problems.errors.insert(0, doubts[video])
            continue
        with problems.collect():
            video.snippets = _common_length(video)

    if all_values or is_small(catalog.videos):
        for video in tqdm(catalog.videos, "reading", unit="video", delay=2, disable=None):
            for stream in (stream for name in STREAMS for stream in video.streams(name)):
                with found[video].collect():
                    stream.require_finite()
    # The crops of one file fail alike.
    return {video: list(dict.fromkeys(p.errors)) for video, p in found.items() if p.errors}


def is_small(videos: Iterable[Video]) -> bool:
    values = sum(len(crop) * crop.width for video in videos for crop in video.crops)
    return 4 * values <= SMALL_DATA_BYTES


def _open(path: Path, problems: Problems, crops_first: bool = False) -> list[Stream]:
    with problems.collect():
        return open_streams(path, crops_first=crops_first)
    return []


def _common_length(video: Video) -> int:
    if not video.crops:
        return 0
    first = video.crops[0]
    for stream in (*video.crops, video.audio or first):
        # Extractors round the last snippet differently, so audio may be one row off.
        if abs(len(stream) - len(first)) > (stream is video.audio):
            raise InputError(
                f"{stream.path}: streams of different lengths: "
                f"{len(stream)} snippets here, {len(first)} in {first.path}"
            )
    return min(len(first), len(video.audio or first))


def _usual_width(streams: list[Stream], wanted: int) -> int:
    counts = Counter(stream.width for stream in streams)
    return wanted if wanted in counts else max(counts, key=counts.__getitem__, default=0)


def check_labels(videos: Iterable[Video], source: Path, problems: Problems) -> None:
    problems.errors += [
        f"{source}: unknown label for {video.name!r}; "
        "it needs a manifest's label, or an XD-Violence name such as x_label_A"
        for video in videos
        if video.label is None and not video.intervals
    ]


def check_ground_truth(videos: list[Video], source: Path, problems: Problems) -> None:
    """Every frame's label must be known: a violent video is never counted as normal."""
    check_labels(videos, source, problems)
    for video in videos:
        if video.label == 1 and not video.intervals:
            cause = "is violent but has no annotation; give --annotations, or its intervals"
        elif video.label == 0 and video.intervals:
            cause = "is labelled normal but has violent intervals"
        elif video.intervals and video.snippets and not video.frame_labels().any():
            cause = "ends before its intervals start; check --snippet-frames"
        else:
            continue
        problems.errors.append(f"{source}: {video.name!r} {cause}")


def require_measurable(videos: list[Video], source: Path, problems: Problems) -> None:
    """Raise the first problem so far, or whatever else would keep AP from being computed."""
    check_ground_truth(videos, source, problems)
    if not problems.errors:
        if not has_ground_truth(videos):
            raise InputError(f"{source}: no test video is violent, so AP and ROC AUC are undefined")
        if all(video.frame_labels().all() for video in videos):
            raise InputError(f"{source}: no test frame is normal, so ROC AUC is undefined")
    problems.settle()


def has_ground_truth(videos: list[Video]) -> bool:
    return any(video.intervals for video in videos)


def check_splits(catalog: Catalog, problems: Problems) -> None:
    """Training needs its labels. A test set may have no annotations, but not just some."""
    check_labels(catalog.split("train", "val"), catalog.source, problems)
    test = catalog.split("test")
    if has_ground_truth(test):
        check_ground_truth(test, catalog.source, problems)
    elif unknown := sum(video.label != 0 for video in test):
        problems.warnings.append(
            f"{catalog.source}: {unknown} test videos are violent or of unknown label, "
            "and none has an annotation; give --annotations to evaluate them"
        )
