"""Running a model over whole videos."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from tqdm import tqdm

from lorentzgnn_hypervd.data.loader import Sample, load_batches, sample_length, whole_crops
from lorentzgnn_hypervd.data.video import Faults, Video
from lorentzgnn_hypervd.evaluation.scores import Scores
from lorentzgnn_hypervd.models.detector import Detector
from lorentzgnn_hypervd.runtime import Runtime

# A CPU is fastest on batches that fit its cache; a GPU wants few launches.
BATCH_ROWS = {"cpu": 4096, "cuda": 32768}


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
    model: Detector,
    videos: Sequence[Video],
    samples: Sequence[Sample],
    runtime: Runtime,
    *,
    keep_faulty: bool = False,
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
    if not keep_faulty:
        for sample, values in zip(samples, logits, strict=True):
            if not np.isfinite(values).all():
                raise FloatingPointError(_not_finite(videos[sample[0].video]))
    return logits


def _not_finite(video: Video) -> str:
    return f"the model's output for {video.name!r} is not finite"


def crop_logits(
    model: Detector, videos: Sequence[Video], runtime: Runtime, *, keep_faulty: bool = False
) -> dict[Video, np.ndarray]:
    """For each video, its logits ``[crops, T]``."""
    samples = whole_crops(videos)
    logits = iter(sample_logits(model, videos, samples, runtime, keep_faulty=keep_faulty))
    return {video: np.stack([next(logits) for _ in video.crops]) for video in videos}


def score_videos(model: Detector, videos: Sequence[Video], runtime: Runtime) -> Scores:
    logits = crop_logits(model, videos, runtime)
    return {video: model.calibration.scores(z) for video, z in logits.items()}


def score_good_videos(
    model: Detector, videos: Sequence[Video], runtime: Runtime
) -> tuple[Scores, Faults]:
    scores, faults = {}, {}
    for video, logits in crop_logits(model, videos, runtime, keep_faulty=True).items():
        if not np.isfinite(logits).all():  # perhaps only through another video in its batch
            logits = crop_logits(model, [video], runtime, keep_faulty=True)[video]
        if np.isfinite(logits).all():
            scores[video] = model.calibration.scores(logits)
        else:
            faults[video] = [_not_finite(video)]
    return scores, faults
