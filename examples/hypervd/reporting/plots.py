"""Figures. They use no pyplot, so they need no display and leave no global state."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from lorentzgnn.io import write_atomically
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.evaluation.metrics import Frames
from lorentzgnn_hypervd.evaluation.scores import Scores
from lorentzgnn_hypervd.training.run import History

BLUE, RED = "#2166ac", "#d6604d"
_TRUTH: dict[str, Any] = {"color": RED, "alpha": 0.25, "linewidth": 0}
_WIDTH = 10.5
_VALIDATION_CURVES = {
    "val_ap": "video AP",
    "val_auc": "video ROC AUC",
    "val_spliced_auc": "spliced ROC AUC",
}


def grid(count: int, columns: int, height: float, title: str = "") -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(_WIDTH, rows * height + 0.6), layout="constrained")
    if title:
        figure.suptitle(title, parse_math=False)
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def save(figure: Figure, path: Path) -> None:
    with write_atomically(path, "wb") as file:
        file.write(png(figure))


def spread(videos: Sequence[Video], violent: int, normal: int = 0) -> list[Video]:
    """Videos taken at even steps through the list, whatever their scores."""
    chosen = []
    for has_events, count in ((True, violent), (False, normal)):
        alike = [video for video in videos if bool(video.intervals) == has_events]
        steps = np.linspace(0, len(alike) - 1, min(count, len(alike)))
        chosen += [alike[round(step)] for step in steps]
    return chosen


def _draw_curve(ax: Axes, video: Video, scores: np.ndarray, *, named: bool = True) -> None:
    edges = video.second_edges()
    for interval in video.intervals:
        ax.axvspan(interval.start / video.timing.fps, interval.end / video.timing.fps, **_TRUTH)
    ax.stairs(scores, edges, baseline=None, color=BLUE, linewidth=1.4)
    ax.set(xlim=(0, edges[-1]), ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
    ax.tick_params(labelsize=8)
    if named:
        name = textwrap.fill(video.name, 44, max_lines=2)
        ax.set_title(name, fontsize=8, parse_math=False)


def _label_curves(figure: Figure, other: Artist | None = None) -> Figure:
    figure.supxlabel("seconds", fontsize=9)
    handles = [Patch(color=BLUE, label="score"), other or Patch(label="ground truth", **_TRUTH)]
    figure.legend(
        handles=handles, loc="lower right", ncols=2, frameon=False, fontsize=9, borderaxespad=0
    )
    return figure


def score_curves(
    scores: Scores, videos: Sequence[Video], title: str = "", threshold: float | None = None
) -> Figure:
    figure, axes = grid(len(videos), 3, 1.6, title)
    line = None
    for ax, video in zip(axes, videos, strict=True):
        _draw_curve(ax, video, scores[video])
        if threshold is not None:
            line = ax.axhline(threshold, color="0.5", linestyle=":", label="threshold")
    return _label_curves(figure, line)


def stacked_curves(scores: Mapping[str, Scores], videos: Sequence[Video], title: str) -> Figure:
    """A row for each model and a column for each video."""
    figure, axes = grid(len(scores) * len(videos), len(videos), 1.5, title)
    for row, (name, model_scores) in enumerate(scores.items()):
        axes[row * len(videos)].set_ylabel(name)
        for column, video in enumerate(videos):
            _draw_curve(axes[row * len(videos) + column], video, model_scores[video], named=not row)
    return _label_curves(figure)


def pr_curve(frames: Frames) -> Figure:
    figure, (ax,) = grid(1, 1, 3.2)
    figure.set_figwidth(_WIDTH / 2)
    ax.step(*frames.pr_curve(), where="post", color=BLUE, label="model")
    chance = np.average(frames.labels, weights=frames.counts)
    ax.axhline(chance, color="0.5", linestyle=":", label="chance")
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.03))
    ax.legend(frameon=False)
    return figure


def _column(history: History, name: str) -> list[float]:
    return [row[name] for row in history]


def _label_epochs(ax: Axes, ylabel: str) -> None:
    ax.set(xlabel="epoch", ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)


def training_curves(history: History, chosen_epoch: float | None) -> Figure:
    figure, axes = grid(2, 2, 2.8)
    panels = {"loss": {"loss": "training", "val_loss": "validation"}}
    panels["validation"] = _VALIDATION_CURVES
    for ax, (ylabel, curves) in zip(axes, panels.items(), strict=True):
        for name, label in curves.items():
            ax.plot(_column(history, "epoch"), _column(history, name), ".-", label=label)
        if chosen_epoch:
            ax.axvline(chosen_epoch, color="0.5", linestyle=":", label="chosen")
        _label_epochs(ax, ylabel)
    return figure


def ap_by_epoch(histories: Mapping[str, Sequence[History]], title: str) -> Figure:
    """For each model, the mean over its seeds, within the band that they span."""
    figure, (ax,) = grid(1, 1, 3.4, title)
    for name, runs in histories.items():
        epochs = _column(runs[0], "epoch")
        values = np.array([_column(history, "val_ap") for history in runs])
        ax.plot(epochs, values.mean(axis=0), label=name)
        ax.fill_between(epochs, values.min(axis=0), values.max(axis=0), alpha=0.15)
    _label_epochs(ax, "video AP on validation")
    return figure
