"""Packs pieces of videos into batches, through torch's ``DataLoader``."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info

from lorentzgnn.ops import shared_empty
from lorentzgnn_hypervd.data.checks import is_small
from lorentzgnn_hypervd.data.features import Stream
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import InputError

DEFAULT_WORKERS = 2
_SHARED_MEMORY = Path("/dev/shm")
_BATCHES_IN_FLIGHT = 3 * DEFAULT_WORKERS


class Clip(NamedTuple):
    """``length`` snippets of one crop, spread evenly from ``start`` up to ``stop``."""

    video: int
    crop: int
    start: int
    stop: int
    length: int

    def rows(self) -> slice | np.ndarray:
        if self.length == self.stop - self.start:
            return slice(self.start, self.stop)
        return np.linspace(self.start, self.stop - 1, self.length).astype(np.int64)


# The model sees a sample as one video: mostly a single clip, but several where they are spliced.
Sample = tuple[Clip, ...]


def whole_crops(videos: Sequence[Video], max_snippets: int | None = None) -> list[Sample]:
    return [
        (Clip(index, crop, 0, video.snippets, min(video.snippets, max_snippets or video.snippets)),)
        for index, video in enumerate(videos)
        for crop in range(len(video.crops))
    ]


def sample_length(sample: Sample) -> int:
    return sum(clip.length for clip in sample)


class Batch(NamedTuple):
    visual: Tensor
    audio: Tensor | None
    ptr: Tensor

    def to(self, device: torch.device) -> Batch:
        """``ptr`` stays on the CPU, where checking it costs the GPU nothing."""
        audio = None if self.audio is None else self.audio.to(device, non_blocking=True)
        return Batch(self.visual.to(device, non_blocking=True), audio, self.ptr)


class PackedSamples(Dataset):
    """Indexed by a list of samples, which it reads straight into one buffer a stream."""

    def __init__(self, videos: Sequence[Video], audio: bool) -> None:
        self.videos = videos
        self.audio = audio

    def __getitem__(self, samples: Sequence[Sample]) -> Batch | InputError:
        clips = [clip for sample in samples for clip in sample]
        crops = [self.videos[clip.video].crops[clip.crop] for clip in clips]
        tracks = [track for clip in clips if (track := self.videos[clip.video].audio)]
        ptr = torch.tensor([0, *map(sample_length, samples)]).cumsum(0)
        try:
            return Batch(_pack(crops, clips), _pack(tracks, clips) if self.audio else None, ptr)
        except InputError as error:
            return error  # raised in a worker, it would gain a traceback in its message


def _pack(streams: list[Stream], clips: list[Clip]) -> Tensor:
    lengths = [clip.length for clip in clips]
    shape = sum(lengths), streams[0].width
    allocate = shared_empty if get_worker_info() else torch.empty
    packed = allocate(*shape, dtype=torch.float32)
    for stream, clip, target in zip(streams, clips, packed.split(lengths), strict=True):
        with np.errstate(over="ignore"):
            target.numpy()[:] = stream.map()[clip.rows()]
    if not packed.sum().isfinite():
        for stream in streams:
            stream.require_finite()
    return packed


def _workers_fit(videos: Sequence[Video], batches: Sequence[Sequence[Sample]]) -> bool:
    """Workers pass batches through shared memory, of which a container may have only 64 MB."""
    if not _SHARED_MEMORY.is_dir():
        return True
    rows = sorted(sum(map(sample_length, batch)) for batch in batches)[-_BATCHES_IN_FLIGHT:]
    width = videos[0].crops[0].width + (videos[0].audio.width if videos[0].audio else 0)
    return 4 * width * sum(rows) < shutil.disk_usage(_SHARED_MEMORY).free


def load_batches(
    videos: Sequence[Video],
    batches: Sequence[Sequence[Sample]],
    *,
    audio: bool,
    device: torch.device,
    workers: int | None,
) -> Iterator[Batch]:
    """Yield the batches in order. By default only large data gets worker processes."""
    if workers is None:
        workers = 0 if is_small(videos) or not _workers_fit(videos, batches) else DEFAULT_WORKERS
    loader = DataLoader(
        PackedSamples(videos, audio),
        batch_size=None,
        sampler=batches,
        num_workers=workers,
        # Workers only read files. Started any other way, each imports torch anew at every epoch.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),  # leaves the global random state alone
    )
    for batch in loader:
        if isinstance(batch, InputError):
            raise batch
        yield batch.to(device)
