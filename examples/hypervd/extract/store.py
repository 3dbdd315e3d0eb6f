"""A folder of features, to which videos are added one snippet at a time."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

import numpy as np
import xxhash
from numpy.lib import format as npy

from lorentzgnn.io import PARTIAL_SUFFIX, write_atomically, write_json
from lorentzgnn_hypervd.data.provenance import RECORD_NAME, Record, mismatch, read_record
from lorentzgnn_hypervd.data.video import STREAMS, Video
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.extract.decode import SNIPPET_S, Snippet, file_snippets, frame_rate
from lorentzgnn_hypervd.extract.extractor import Extractor
from lorentzgnn_hypervd.settings import Timing

_SAMPLES, _SAMPLE_BYTES = 16, 2**16  # of a file, to tell if it was replaced
_BLOCK_ROWS = 256


def claim(folder: Path, record: Record) -> None:
    """Note the extractor in a new folder, or check that it is the one that began it."""
    path = folder / RECORD_NAME
    if not path.exists():
        write_json(path, record)
        return
    stored = read_record(path)
    cause = mismatch(record, stored, "this folder")
    if (stored["crops"], bool(stored["audio"])) != (record["crops"], bool(record["audio"])):
        sound = "" if stored["audio"] else " --no-audio"
        cause = cause or f"it was begun with --crops {stored['crops']}{sound}"
    if cause:
        raise InputError(f"{folder}: {cause}; go on alike, or choose another --out")


def add_video(
    video: Video, folder: Path, extractor: Extractor, progress: Callable[[int], object]
) -> None:
    """Extract whatever is missing of its features, and note in ``video`` where they are."""
    assert video.footage
    stem = _stem(video.name, video.footage)
    paths = {name: folder / f"{stem}.{name}.npy" for name in STREAMS[: 1 + extractor.hears]}
    fps = frame_rate(video.footage)
    if not all(path.exists() for path in paths.values()):
        with closing(file_snippets(video.footage, audio=extractor.hears)) as snippets:
            _extract(snippets, paths, extractor, progress, video.footage)
    video.visual_files, video.audio_file = (paths["visual"],), paths.get("audio")
    video.timing, video.snippet_s = Timing(fps=fps), SNIPPET_S


def _stem(name: str, footage: Path) -> str:
    """Safe on any file system. It changes if the video does, but not if that is only moved."""
    try:
        size = footage.stat().st_size
        digest = xxhash.xxh3_64(f"{name} {size}".encode())
        with open(footage, "rb") as file:
            for place in np.linspace(0, max(size - _SAMPLE_BYTES, 0), _SAMPLES):
                file.seek(int(place))
                digest.update(file.read(_SAMPLE_BYTES))
    except OSError as error:
        raise InputError(f"{footage}: {error.strerror}") from None
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[-60:]}-{digest.hexdigest()}"


def _extract(
    snippets: Iterator[Snippet],
    paths: dict[str, Path],
    extractor: Extractor,
    progress: Callable[[int], object],
    footage: Path,
) -> None:
    """Rows go to a log first, so an interrupted video needs only decoding up to there."""
    log_path = paths["visual"].with_suffix(PARTIAL_SUFFIX)
    first = next(snippets)
    features = extractor(first)
    fields = [(name, np.float32, values.shape) for name, values in features.items()]
    row_type = np.dtype([*fields, ("digest", np.uint64)])
    with open(log_path, "a+b") as log:
        done = _keep_whole_rows(log, row_type)
        for index, snippet in enumerate(itertools.chain([first], snippets)):
            if index >= done:
                features = extractor(snippet) if index else features
                if not all(np.isfinite(values).all() for values in features.values()):
                    raise InputError(f"{footage}: NaN or infinite features in snippet {index}")
                data = b"".join(values.tobytes() for values in features.values())
                log.write(data + xxhash.xxh3_64_digest(data))
                log.flush()
            progress(1)
        _publish(log, row_type, index + 1, paths)
    log_path.unlink()


def _keep_whole_rows(log: IO[bytes], row_type: np.dtype) -> int:
    """A crash may leave half a row, or zeros where rows had not reached the disk."""
    log.seek(0)
    count = 0
    while (row := log.read(row_type.itemsize))[-8:] == xxhash.xxh3_64_digest(row[:-8]):
        count += 1
    log.seek(log.truncate(count * row_type.itemsize))
    return count


def _publish(log: IO[bytes], row_type: np.dtype, count: int, paths: dict[str, Path]) -> None:
    for name, path in paths.items():
        shape = row_type[name].shape
        shape = shape[-1:] if math.prod(shape) == shape[-1] else shape  # one crop needs no axis
        header = {"descr": row_type[name].base.str, "fortran_order": False}
        log.seek(0)
        with write_atomically(path, "wb") as file:
            npy.write_array_header_1_0(file, header | {"shape": (count, *shape)})
            while block := log.read(_BLOCK_ROWS * row_type.itemsize):
                file.write(np.frombuffer(block, row_type)[name].tobytes())
