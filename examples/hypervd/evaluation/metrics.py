"""Frame-level measures of snippet scores."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_auc_score

from lorentzgnn_hypervd.evaluation.scores import Scores

METRIC_NAMES = {"ap": "AP", "pr_auc": "PR area (trapezoid)", "roc_auc": "ROC AUC"}


class Frames(NamedTuple):
    """Frames of one snippet and label are tied, so they enter as one row with a count."""

    labels: np.ndarray
    scores: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, scores: Scores, kind: str | None = None) -> Frames:
        """With ``kind``, the violent frames of other classes are left out."""
        violent = np.concatenate([video.violent_frames(kind) for video in scores])
        normal = np.concatenate([np.diff(v.frame_edges()) - v.violent_frames() for v in scores])
        counts = np.concatenate([normal, violent])
        labels = np.repeat([0, 1], len(normal))
        values = np.tile(np.concatenate(list(scores.values())), 2)
        return cls(labels[counts > 0], values[counts > 0], counts[counts > 0])

    def has_both_labels(self) -> bool:
        return 0 < self.labels.sum() < len(self.labels)

    def pr_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision."""
        precision, recall, _ = precision_recall_curve(
            self.labels, self.scores, sample_weight=self.counts
        )
        return recall, precision

    def ap(self) -> float:
        return float(average_precision_score(self.labels, self.scores, sample_weight=self.counts))

    def metrics(self) -> dict[str, float]:
        return {
            "ap": self.ap(),
            "pr_auc": float(auc(*self.pr_curve())),
            "roc_auc": float(roc_auc_score(self.labels, self.scores, sample_weight=self.counts)),
        }


def ap_per_class(scores: Scores) -> dict[str, tuple[int, float]]:
    """For each class: its number of videos, and the AP on those and all the normal videos."""
    results = {}
    for kind in sorted({kind for video in scores if video.intervals for kind in video.classes}):
        chosen = {v: s for v, s in scores.items() if kind in v.classes or not v.intervals}
        frames = Frames.of(chosen, kind)
        if frames.has_both_labels():
            results[kind] = sum(bool(video.intervals) for video in chosen), frames.ap()
    return results


def format_metrics(metrics: dict[str, float]) -> str:
    return "   ".join(f"{name} {100 * metrics[key]:.2f}%" for key, name in METRIC_NAMES.items())
