"""Judging a model on held-out videos that have only video labels."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.metrics import average_precision_score, roc_auc_score

from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.loader import Clip, Sample
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.evaluation.scoring import sample_logits
from lorentzgnn_hypervd.models.detector import Detector
from lorentzgnn_hypervd.models.loss import video_logits
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.settings import TrainSettings
from lorentzgnn_hypervd.training.run import History

_SPLICED_SHARE = 0.25
_END_SHARE = 1 / 16
_LEAST_SPLICES = 128
_JUDGED_Q = 16  # fixed, so that runs which train with another q stay comparable
_ENOUGH_VIDEOS = 20  # of each label, for their AP to tell epochs apart


def hold_out(catalog: Catalog, settings: TrainSettings) -> tuple[list[Video], list[Video]]:
    """Training and validation videos: the data's own split, or else a share of each label."""
    train, held = (sorted(catalog.split(name), key=lambda v: v.name) for name in ("train", "val"))
    if not held:
        rng = np.random.default_rng(settings.seed)
        for label in (0, 1):
            alike = [video for video in train if video.label == label]
            count = max(1, round(settings.validation_share * len(alike)))
            held += [alike[index] for index in sorted(rng.permutation(len(alike))[:count])]
        train = sorted(set(train) - set(held), key=lambda video: video.name)
    if any({video.label for video in videos} != {0, 1} for videos in (train, held)):
        labels = [video.label for video in train + held]
        raise InputError(
            f"{catalog.source}: training and validation each need a normal and a violent video; "
            f"the train split has {labels.count(0)} normal and {labels.count(1)} violent"
        )
    return train, held


def splice(videos: Sequence[Video], seed: int) -> list[Sample]:
    """Normal videos, each cut open for a stretch of a violent one, which is the middle clip."""
    rng = np.random.default_rng(seed)
    normal, violent = ([i for i, v in enumerate(videos) if v.label == label] for label in (0, 1))
    samples: list[Sample] = []
    for guest in violent * math.ceil(_LEAST_SPLICES / len(violent)):
        host = int(rng.choice(normal))
        total, available = videos[host].snippets, videos[guest].snippets
        length = max(1, int(_SPLICED_SHARE * min(total, available)))
        cut, start = (int(rng.integers(size - length + 1)) for size in (total, available))
        spans = (host, 0, cut), (guest, start, start + length), (host, cut, total)
        samples.append(tuple(Clip(video, 0, a, b, b - a) for video, a, b in spans))
    return samples


def _auc_within(sample: Sample, logits: np.ndarray) -> float:
    """How often a snippet of the inserted clip outranks one of its host."""
    inserted = np.repeat([False, True, False], [clip.length for clip in sample])
    host = np.sort(logits[~inserted])
    below, not_above = (
        host.searchsorted(logits[inserted]),
        host.searchsorted(logits[inserted], "right"),
    )
    return float((below + not_above).mean()) / (2 * len(host))


def inner_auc(violent: Sequence[np.ndarray]) -> float:
    """How often a snippet within a violent video outranks one at the very start or end of any.

    Untrimmed footage starts before its event and ends after it. So its ends are normal snippets
    of the same scenes, and knowing the scene is worth nothing here.
    """
    inner = []
    for logits in violent:
        steps, end = np.arange(len(logits)), math.ceil(_END_SHARE * len(logits))
        inner.append((steps >= end) & (steps < len(logits) - end))
    labels = np.concatenate(inner)
    return float(roc_auc_score(labels, np.concatenate(violent))) if labels.any() else 0.5


def validate(
    model: Detector, held: Mapping[Video, np.ndarray], seed: int, runtime: Runtime
) -> dict[str, float]:
    """Measures that need no frame labels, given the logits of each held-out video's crops.

    ``val_ap`` and ``val_auc`` rank whole videos. ``val_snippet_auc`` ranks snippets by their
    video's label. A model can top all three without telling where the events are, so
    ``val_spliced_auc`` ranks the snippets within each spliced video by where they came from.
    ``val_blend`` is the mean of the three AUCs. The scene alone can still give the splices
    away, but not ``val_inner_auc``; ``val_located`` is the mean of that and ``val_auc``.
    """
    videos, logits = list(held), [z.mean(axis=0) for z in held.values()]
    lengths, labels = [len(z) for z in logits], np.array([video.label for video in videos], float)
    packed = np.concatenate(logits)
    pooled = video_logits(
        torch.from_numpy(packed), torch.tensor([0, *lengths]).cumsum(0), q=_JUDGED_Q
    )

    spliced = splice(videos, seed)
    within = map(_auc_within, spliced, sample_logits(model, videos, spliced, runtime), strict=True)
    aucs = {
        "val_auc": roc_auc_score(labels, pooled),
        "val_snippet_auc": roc_auc_score(np.repeat(labels, lengths), packed),
        "val_spliced_auc": np.mean(list(within)),
    }
    inner = inner_auc([z for z, label in zip(logits, labels, strict=True) if label])
    measures = {
        "val_loss": F.binary_cross_entropy_with_logits(pooled, torch.from_numpy(labels)),
        "val_ap": average_precision_score(labels, pooled),
        **aucs,
        "val_blend": sum(aucs.values()) / len(aucs),
        "val_inner_auc": inner,
        "val_located": (aucs["val_auc"] + inner) / 2,
    }
    return {name: float(value) for name, value in measures.items()}


def choose_epoch(
    history: History, settings: TrainSettings, held: Sequence[Video]
) -> dict[str, float]:
    """The chosen row, which is either the last or the one that was chosen without the last."""
    violent = sum(video.label == 1 for video in held)
    few = min(violent, len(held) - violent) < _ENOUGH_VIDEOS
    select = settings.select
    if select == "auto":
        select = "blend" if few else "ap"
    if few and settings.adapt_to_size:
        # A few videos are often ranked well by luck, before anything has been learnt.
        history = history[settings.epochs // 2 :] or history[-1:]
    measure = "epoch" if select == "last" else f"val_{select}"
    return max(history, key=lambda row: (row[measure], -row["val_loss"]))
