"""Running a model over whole videos."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.special import expit
from tqdm import tqdm

from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.loader import Sample, load_batches, sample_length, whole_crops
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.evaluation.scores import Scores
from lorentzgnn_hypervd.models.model import HyperVD
from lorentzgnn_hypervd.runtime import Runtime

# A CPU is fastest on batches that fit its cache; a GPU wants few launches.
BATCH_ROWS = {"cpu": 4096, "cuda": 32768}


def require_fit(model: HyperVD, catalog: Catalog) -> None:
    found, wanted = catalog.widths(), (model.settings.visual_dim, model.settings.audio_dim)
    if wanted[1] and not found[1]:
        raise InputError(f"{catalog.source}: has no audio, which this checkpoint needs")
    if found[0] != wanted[0] or wanted[1] not in (0, found[1]):
        raise InputError(
            f"{catalog.source}: wrong widths: the features have visual {found[0]} and audio "
            f"{found[1]}, but the checkpoint takes {wanted[0]} and {wanted[1]}"
        )


def group_by_rows(samples: Sequence[Sample], rows: int) -> Iterator[list[Sample]]:
    """Batches of up to so many rows. A longer sample goes alone."""
    batch: list[Sample] = []
    total = 0
    for sample in samples:
        if batch and total + sample_length(sample) > rows:
            yield batch
            batch, total = [], 0
        batch.append(sample)
        total += sample_length(sample)
    if batch:
        yield batch


def sample_logits(
    model: HyperVD, videos: Sequence[Video], samples: Sequence[Sample], runtime: Runtime
) -> list[np.ndarray]:
    """Float64 logits for each sample. The processes share the work, and all get the result."""
    model.eval()
    batches = list(group_by_rows(samples, BATCH_ROWS[runtime.device.type]))
    own = batches[runtime.rank :: runtime.processes]
    audio = model.settings.audio_dim > 0
    loaded = load_batches(videos, own, audio=audio, device=runtime.device, workers=runtime.workers)
    hidden = None if runtime.is_main else True
    packed = []
    for batch in tqdm(loaded, "scoring", len(own), leave=False, delay=2, disable=hidden):
        with torch.no_grad(), runtime.autocast():
            packed.append(model(*batch).cpu().numpy())
        del batch  # or two long videos would be in memory at once

    by_rank = [iter(results) for results in runtime.gather(packed)]
    logits = []
    for index, members in enumerate(batches):
        values = next(by_rank[index % runtime.processes]).astype(np.float64)
        logits += np.split(values, np.cumsum([sample_length(sample) for sample in members[:-1]]))
    for sample, values in zip(samples, logits, strict=True):
        if not np.isfinite(values).all():
            name = videos[sample[0].video].name
            raise FloatingPointError(f"the model's output for {name!r} is not finite")
    return logits


def crop_logits(model: HyperVD, videos: Sequence[Video], runtime: Runtime) -> list[np.ndarray]:
    """For each video, its logits ``[crops, T]``."""
    logits = iter(sample_logits(model, videos, whole_crops(videos), runtime))
    return [np.stack([next(logits) for _ in video.crops]) for video in videos]


def score_videos(model: HyperVD, videos: Sequence[Video], runtime: Runtime) -> Scores:
    """The mean over crops of the sigmoid, in float64, where far fewer scores saturate."""
    logits = crop_logits(model, videos, runtime)
    return {video: expit(z).mean(axis=0) for video, z in zip(videos, logits, strict=True)}
