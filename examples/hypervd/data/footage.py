"""Video files, and the labels that their folders, their names or a table give them."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from lorentzgnn.io import InputError, read_table
from lorentzgnn_hypervd.data.manifest import LABEL_COLUMNS, SPLITS, read_labels, unify_classes
from lorentzgnn_hypervd.data.provenance import RECORD_NAME
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.data.xd_violence import video_from_name
from lorentzgnn_hypervd.errors import logger
from lorentzgnn_hypervd.settings import Timing

_KINDS = """3g2 3gp 264 asf avi dav divx dv f4v flv gif h264 h265 hevc m2ts m2v m4v mjpeg mkv mov
mp4 mpeg mpg mts mxf nut ogv ts vob webm wmv y4m"""
SUFFIXES = frozenset(f".{kind}" for kind in _KINDS.split())
_VIOLENT = "violen(t|ce)|fight(s|ing)?"
_LABEL_WORDS = {
    0: re.compile(f"(normal|negative|(no|non|not)({_VIOLENT}))(videos?)?"),
    1: re.compile(f"(abnormal|anomal(y|ies|ous)|positive|{_VIOLENT})(videos?)?"),
}


def is_footage(source: Path) -> bool:
    """Whether this is a video file or a folder of them, and not features."""
    if not source.is_dir():
        return source.suffix.lower() in SUFFIXES
    if (source / "manifest.csv").exists():
        return False
    found = False
    for path in _walk(source):
        if path.suffix == ".npy":
            return False
        found = found or path.suffix.lower() in SUFFIXES
    return found


def find_footage(
    source: Path,
    table: Path | None = None,
    *,
    normal: Sequence[str] = (),
    violent: Sequence[str] = (),
) -> list[Video]:
    """A video's name is its path in ``source``, with its suffix only if that tells two apart.

    ``normal`` and ``violent`` are further names of folders that give a label.
    """
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    root, paths = source.parent, [source]
    if source.is_dir():
        files = _walk(source, lambda error: logger.warning("warning: left out: %s", error))
        root, paths = source, sorted(path for path in files if path.suffix.lower() in SUFFIXES)
    if not paths:
        raise InputError(f"{source}: holds no video files, such as .mp4, .mkv, .avi or .mov")
    places = [PurePosixPath(_printable(path.relative_to(root).as_posix())) for path in paths]
    named = dict.fromkeys(map(_word, normal), 0) | dict.fromkeys(map(_word, violent), 1)
    folders = {_word(folder) for place in places for folder in place.parts[:-1]}
    if unknown := [name for name in (*normal, *violent) if _word(name) not in folders]:
        raise InputError(f"{source}: holds no videos in a folder named {unknown[0]!r}")

    videos, stems = [], Counter(place.with_suffix("") for place in places)
    for path, place in zip(paths, places, strict=True):
        video = video_from_name(place.stem, "", Timing())
        video.name = str(place if stems[place.with_suffix("")] > 1 else place.with_suffix(""))
        video.footage = path
        for folder in place.parts[:-1]:
            _label_by_folder(video, folder, named)
        videos.append(video)
    if table:
        _label_by_table(dict(zip(places, videos, strict=True)), table)
    return videos


def _walk(folder: Path, on_error: Callable[[OSError], object] | None = None) -> Iterator[Path]:
    """Links are followed, but not round a loop. Hidden files and our own features are left."""
    seen = set()
    for parent, folders, files in folder.walk(on_error=on_error, follow_symlinks=True):
        if RECORD_NAME in files:
            continue
        seen.add(parent.resolve())
        visible = (name for name in sorted(folders) if not name.startswith("."))
        folders[:] = [name for name in visible if (parent / name).resolve() not in seen]
        yield from (parent / name for name in files if not name.startswith("."))


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _label_by_folder(video: Video, folder: str, named: dict[str, int]) -> None:
    word = _word(folder)
    if word in named:
        video.label, video.classes = named[word], (folder,) * named[word]
    elif split := SPLITS.get(word.removesuffix("ing")):
        video.split = split
    elif (label := _meaning(folder)) is not None:
        video.label = label


def _meaning(name: str) -> int | None:
    return next(
        (label for label, words in _LABEL_WORDS.items() if words.fullmatch(_word(name))), None
    )


def _label_by_table(videos: dict[PurePosixPath, Video], table: Path) -> None:
    """A row may name its video by its path or its last parts, with or without the suffix."""
    exact, partial = defaultdict(list), defaultdict(list)
    for place, video in videos.items():
        for spelling in (place, place.with_suffix("")):
            exact[_key(str(spelling))].append(video)
            for start in range(1, len(spelling.parts)):
                partial[_key("/".join(spelling.parts[start:]))].append(video)
    rows = list(read_table(table, ["video"], LABEL_COLUMNS))
    if not rows or LABEL_COLUMNS.keys().isdisjoint(rows[0][1]):
        raise InputError(f"{table}: needs rows with a video and its label")
    unify_classes(row for _, row in rows)
    listed: dict[Video, dict[str, str]] = {}
    strangers = []
    for at, row in rows:
        name = row.pop("video")
        if (label := _meaning(row.get("label", ""))) is not None:
            row["label"] = str(label)
        parts = _key(name).split("/")
        whole, *tails = ("/".join(parts[start:]) for start in range(len(parts)))
        matches = exact.get(whole), partial.get(whole), *map(exact.get, tails)
        found = next(filter(None, matches), [])
        if len(found) > 1:
            raise InputError(f"{at}: {name!r} may be {found[0].name!r} or {found[1].name!r}")
        if not found:
            strangers.append(f"{at}: there is no video {name!r}")
        elif listed.setdefault(found[0], row) != row:
            raise InputError(f"{at}: {name!r} is listed twice, with different values")
        else:
            read_labels(found[0], row, at)
    if not listed:
        raise InputError(strangers[0])
    if strangers:
        logger.warning("warning: %s (%d such rows)", strangers[0], len(strangers))


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").strip().casefold()
