"""One run from start to end: check the data, train, choose, and score the test set once."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from lorentzgnn.io import PARTIAL_SUFFIX
from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.fingerprint import features_digest, listing_digest
from lorentzgnn_hypervd.data.provenance import require_same_extractor
from lorentzgnn_hypervd.errors import InputError, logger
from lorentzgnn_hypervd.models.checkpoint import Checkpoint
from lorentzgnn_hypervd.outputs import require_unused, sole_writer
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.settings import Settings
from lorentzgnn_hypervd.training.extension import extend, lengthened
from lorentzgnn_hypervd.training.fine_tuning import describe_start
from lorentzgnn_hypervd.training.results import Results
from lorentzgnn_hypervd.training.run import Run
from lorentzgnn_hypervd.training.trainer import Trainer
from lorentzgnn_hypervd.training.validation import hold_out


def settings_for(
    run: Run, asked: dict[str, Any], *, resume: bool, may_extend: bool = False
) -> Settings:
    """The settings of a new run, or those of the run to resume, which must not be contradicted."""
    if not (resume and run.record_file.exists()):
        cure = "it holds no run to resume" if resume else "choose another --out, or pass --resume"
        require_unused(run.folder, cure)
        return Settings.of(asked)
    settings = lengthened(run.settings(), asked) if may_extend else run.settings()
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
    start: Checkpoint | None = None,
    resume: bool = False,
    test: bool = True,
    overwrite: bool = False,
    tensorboard: bool = False,
) -> dict[str, Any]:
    """Start a run on a checked catalog, or go on with it. Return what ``result.json`` holds.

    ``start`` has the first weights. If ``settings`` has more epochs than the run, it is extended.
    """
    if tensorboard and not find_spec("tensorboard"):
        raise InputError("--tensorboard needs the package: pip install tensorboard")
    settings = fit_to_data(settings, catalog)
    runtime = dataclasses.replace(runtime, precision=settings.train.precision)
    train_videos, held_videos = hold_out(catalog, settings.train)
    facts = {
        "source": catalog.title,
        "data": _describe_data(catalog, settings),
        "validation": [video.name for video in held_videos],
        "extractor": catalog.extractor or (start and start.extractor),
    }
    if start:
        facts["init"] = describe_start(start)
        if seen := {video.crops[0].digest for video in held_videos} & set(start.normal_digests):
            logger.warning(
                "warning: %s learnt from %d of the validation videos, so validation will flatter",
                start.path,
                len(seen),
            )
    with runtime.on_main(_claim(run, catalog, settings, facts, resume)):
        trainer = Trainer(run, settings, train_videos, held_videos, runtime)
        trainer.fit(tensorboard=tensorboard)
        model, chosen = trainer.model, trainer.best()
        if chosen["val_auc"] <= 0.5:
            logger.warning(
                "warning: the model does no better than chance on the %d validation videos, "
                "so its events mean little; try --recipe tuned, or more videos",
                len(held_videos),
            )
        if shortfall := model.calibration.shortfall():
            logger.warning("warning: %s", shortfall)
        summary = {"chosen": chosen, "event_threshold": model.event_threshold, "test": None}
        if not test:
            return summary  # no result.json, so that --resume can still score the test set
        return Results(run, catalog, model, runtime).settle(summary, overwrite=overwrite)


def _describe_data(catalog: Catalog, settings: Settings) -> dict[str, Any]:
    videos, model = catalog.split("train", "val"), settings.model
    return {
        "fingerprint": listing_digest(videos),
        "visual_dim": model.visual_dim,
        "audio_dim": model.audio_dim,
        "features": features_digest(videos, audio=model.audio_dim > 0),  # not in format 1
    }


@contextmanager
def _claim(
    run: Run, catalog: Catalog, settings: Settings, facts: dict[str, Any], resume: bool
) -> Iterator[None]:
    """Lock the folder, and see that it holds this run or none."""
    with sole_writer(run.folder):
        # Again, since a run may have begun meanwhile.
        settings_for(run, settings.values(), resume=resume, may_extend=True)
        if not run.record_file.exists():
            run.write_record(settings, **facts)
        else:
            _require_same_origin(run, catalog, facts)
            if settings.train.epochs > run.settings().train.epochs:
                extend(run, settings)
        for leftover in run.folder.glob(f".*{PARTIAL_SUFFIX}"):
            if leftover.is_file():
                leftover.unlink()
        yield


def _require_same_origin(run: Run, catalog: Catalog, facts: dict[str, Any]) -> None:
    record = run.record()
    require_same_extractor(catalog, record.get("extractor"), str(run.folder))
    if any(facts["data"].get(key) != value for key, value in record["data"].items()):
        raise InputError(f"{run.folder}: was started on other training data than {catalog.source}")
    if "init" in facts and facts["init"]["weights"] != record.get("init", {}).get("weights"):
        raise InputError(f"{run.folder}: was not started from {facts['init']['path']}")
