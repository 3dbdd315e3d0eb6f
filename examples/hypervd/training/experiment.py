"""One run from start to end: check the data, train, choose, and score the test set once."""

import dataclasses
from importlib.util import find_spec
from typing import Any

from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.checks import (
    has_ground_truth,
)
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.evaluation.metrics import Frames
from lorentzgnn_hypervd.evaluation.scores import write_scores
from lorentzgnn_hypervd.evaluation.scoring import score_videos
from lorentzgnn_hypervd.io.files import PARTIAL_SUFFIX, read_json, require_unused, write_json
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.settings import Settings
from lorentzgnn_hypervd.training.run import Run
from lorentzgnn_hypervd.training.trainer import Trainer
from lorentzgnn_hypervd.training.validation import hold_out


def settings_for(run: Run, asked: dict[str, Any], *, resume: bool) -> Settings:
    """The settings of a new run, or those of the run to resume, which must not be contradicted."""
    if not (resume and run.record_file.exists()):
        cure = "it holds no run to resume" if resume else "choose another --out, or pass --resume"
        require_unused(run.folder, cure)
        return Settings.of(asked)
    settings = run.settings()
    for name, value in settings.values().items():
        if asked.get(name, value) != value:
            raise InputError(f"{run.folder}: was started with {name} {value}, not {asked[name]}")
    return settings


def fit_to_data(settings: Settings, catalog: Catalog) -> Settings:
    visual_dim, audio_dim = catalog.widths()
    audio_dim *= settings.train.audio
    model = dataclasses.replace(settings.model, visual_dim=visual_dim, audio_dim=audio_dim)
    return dataclasses.replace(settings, model=model)


def run_experiment(
    run: Run,
    catalog: Catalog,
    settings: Settings,
    runtime: Runtime,
    *,
    test: bool = True,
    tensorboard: bool = False,
) -> dict[str, Any]:
    """Start a run on a checked catalog, or go on with it. Return what ``result.json`` holds."""
    if tensorboard and not find_spec("tensorboard"):
        raise InputError("--tensorboard needs the package: pip install tensorboard")
    settings = fit_to_data(settings, catalog)
    runtime = dataclasses.replace(runtime, precision=settings.train.precision)
    train_videos, held_videos = hold_out(catalog, settings.train)
    data = {"fingerprint": catalog.fingerprint(), "visual_dim": settings.model.visual_dim}
    data["audio_dim"] = settings.model.audio_dim
    started = run.record_file.exists()
    if started and run.record()["data"] != data:
        raise InputError(f"{run.folder}: was started on other training data than {catalog.source}")
    if run.result_file.exists():
        return read_json(run.result_file)

    # Every process looks for an older run before any writes files of this one.
    runtime.wait_for_all()
    if runtime.is_main:
        for leftover in run.folder.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        if not started:
            held_names = [video.name for video in held_videos]
            run.write_record(settings, source=catalog.title, data=data, validation=held_names)
    trainer = Trainer(run, settings, train_videos, held_videos, runtime)
    trainer.fit(tensorboard=tensorboard)

    result: dict[str, Any] = {"chosen": trainer.best(), "test": None}
    if not test:
        return result  # no result.json, so that --resume can still score the test set
    if videos := catalog.split("test"):
        scores = score_videos(trainer.model, videos, runtime)
        if runtime.is_main:
            write_scores(run.scores_file, scores)
        if has_ground_truth(videos) and (frames := Frames.of(scores)).has_both_labels():
            result["test"] = frames.metrics()
    if runtime.is_main:
        write_json(run.result_file, result)
    return result
