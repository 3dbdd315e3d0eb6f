"""One self-contained HTML page about a checkpoint on some videos."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from lorentzgnn.io import read_json, write_atomically
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.evaluation.metrics import METRIC_NAMES, Frames, ap_per_class
from lorentzgnn_hypervd.evaluation.scores import Scores
from lorentzgnn_hypervd.models.detector import Detector
from lorentzgnn_hypervd.reporting import plots
from lorentzgnn_hypervd.reporting.embeddings import SnippetSample
from lorentzgnn_hypervd.reporting.events import MOST_EVENTS, ranked_events, thumbnails
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.settings import MODEL_NAMES, Settings
from lorentzgnn_hypervd.training.run import Run
from lorentzgnn_hypervd.training.trainer import before_training

_MISTAKES = 6
_CURVES, _RANKED_VIDEOS = 12, 100


class Subject(NamedTuple):
    title: str
    scores: Scores
    threshold: float
    skipped: list[tuple[str, str]]
    annotated: bool  # whether every frame's label is known


class Mistake(NamedTuple):
    video: Video
    start_s: float
    end_s: float
    score: float


def worst_misses(scores: Scores) -> list[Mistake]:
    """The events with the lowest peak score, at most one from each video."""
    misses = []
    for video, values in scores.items():
        edges, fps = video.frame_edges(), video.timing.fps
        events = []
        for start, end, _ in video.intervals:
            touched = values[(edges[:-1] < end) & (edges[1:] > start)]
            if len(touched):
                events.append(Mistake(video, start / fps, min(end, edges[-1]) / fps, touched.max()))
        misses += sorted(events, key=lambda event: event.score)[:1]
    return sorted(misses, key=lambda miss: miss.score)[:_MISTAKES]


def worst_false_alarms(scores: Scores) -> list[Mistake]:
    """The highest-scored snippets that hold no violent frame, at most one from each video."""
    alarms = []
    for video, values in scores.items():
        normal, edges = np.flatnonzero(video.violent_frames() == 0), video.second_edges()
        if len(normal):
            peak = normal[values[normal].argmax()]
            alarms.append(Mistake(video, edges[peak], edges[peak + 1], values[peak]))
    return sorted(alarms, key=lambda alarm: -alarm.score)[:_MISTAKES]


def _data_url(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(plots.png(figure)).decode()


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def write_report(
    path: Path, model: Detector, checkpoint: Path, subject: Subject, runtime: Runtime
) -> None:
    run, figures = Run(checkpoint.parent), {}
    in_run = checkpoint in (run.best_file, run.last_file) and run.record_file.exists()
    settings = run.settings() if in_run else None
    if settings and run.history_file.exists():
        chosen = read_json(run.result_file)["chosen"]["epoch"] if run.result_file.exists() else None
        figures["training"] = plots.training_curves(run.history(), chosen)
    if subject.annotated:
        facts, drawn = _accuracy(model, subject.scores, settings, runtime)
    else:
        facts, drawn = _ranking(subject)

    events = ranked_events(subject.scores, subject.threshold)
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.filters["clock"] = _clock
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        **subject._asdict(),
        **facts,
        model=MODEL_NAMES[model.settings.model],
        checkpoint=checkpoint,
        event_count=len(events),
        events=events[:MOST_EVENTS],
        thumbnails=thumbnails(events[:MOST_EVENTS]),
        settings=settings.values() if settings else vars(model.settings),
        figures={name: _data_url(figure) for name, figure in (figures | drawn).items()},
    )
    with write_atomically(path) as file:
        file.write(page)


def _ranking(subject: Subject) -> tuple[dict[str, Any], dict[str, Figure]]:
    """What can be said without annotations."""
    scores = subject.scores
    peaks = {video: float(values.max()) for video, values in scores.items()}
    ranked = sorted(peaks, key=lambda video: -peaks[video])
    judged = [video for video in ranked if video.split == "test" and video.label is not None]
    labels = [video.label for video in judged]
    facts = {
        "seconds": sum(video.second_edges()[-1] for video in scores),
        "peaks": {video: peaks[video] for video in ranked[:_RANKED_VIDEOS]},
        "video_auc": roc_auc_score(labels, [peaks[video] for video in judged])
        if len(set(labels)) == 2
        else None,
    }
    curves = plots.score_curves(scores, ranked[:_CURVES], threshold=subject.threshold)
    return facts, {"curves": curves}


def _accuracy(
    model: Detector, scores: Scores, settings: Settings | None, runtime: Runtime
) -> tuple[dict[str, Any], dict[str, Figure]]:
    videos, frames = list(scores), Frames.of(scores)
    mistakes = {"misses": worst_misses(scores), "alarms": worst_false_alarms(scores)}
    figures = {
        "pr": plots.pr_curve(frames),
        "curves": plots.score_curves(scores, plots.spread(videos, violent=9, normal=3)),
    }
    for name, worst in mistakes.items():
        if worst:
            figures[name] = plots.score_curves(scores, [mistake.video for mistake in worst])

    untrained = before_training(model, settings.train.seed if settings else 0)
    models = {"before training": untrained, "after training": model}
    sample = SnippetSample(videos, runtime)
    figures |= {"tsne": sample.tsne(models), "cosne": sample.cosne(models)}

    facts = {
        "frames": int(frames.counts.sum()),
        "violent_frames": int(frames.counts @ frames.labels),
        "metrics": {METRIC_NAMES[key]: value for key, value in frames.metrics().items()},
        "classes": ap_per_class(scores),
        "points": len(sample.rows),
    }
    return facts | mistakes, figures
