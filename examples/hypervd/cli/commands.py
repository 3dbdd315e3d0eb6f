"""What each command does. Heavy modules load where they are used, after the input is checked."""

import dataclasses
import itertools
import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lorentzgnn_hypervd.data.annotations import annotate
from lorentzgnn_hypervd.data.catalog import Catalog, find_annotations
from lorentzgnn_hypervd.data.checks import check_splits, inspect_features, require_measurable
from lorentzgnn_hypervd.data.xd_violence import video_from_name
from lorentzgnn_hypervd.errors import InputError, Problems, logger
from lorentzgnn_hypervd.evaluation.scores import ScoreFile, Scores, write_events, write_scores
from lorentzgnn_hypervd.io.files import require_unused
from lorentzgnn_hypervd.settings import (
    ModelSettings,
    Settings,
    Timing,
    TrainSettings,
    pick,
    read_settings,
)
from lorentzgnn_hypervd.training.run import Run

if TYPE_CHECKING:
    from lorentzgnn_hypervd.models.model import HyperVD
    from lorentzgnn_hypervd.runtime import Runtime

_DEMO_SETTINGS = {"recipe": "tuned", "width": 64, "batch_size": 32, "lr": 2e-3}


def check(args: Namespace) -> int:
    problems = Problems()
    catalog = _read_catalog(args, _timing(args, Timing()), problems)
    inspect_features(catalog, problems, all_values=True)
    check_splits(catalog, problems)
    found = problems.errors + problems.warnings
    print(*found, f"{_describe(catalog)}: {len(found) or 'no'} problem(s)", sep="\n")
    return int(bool(found))


def train(args: Namespace) -> None:
    from lorentzgnn_hypervd.runtime import start_runtime
    from lorentzgnn_hypervd.training.experiment import run_experiment, settings_for

    run = Run(args.out)
    with start_runtime(args.device, args.workers) as runtime:
        settings = settings_for(run, _asked_settings(args), resume=args.resume)
        catalog = _training_catalog(args, settings)
        result = run_experiment(
            run, catalog, settings, runtime, test=not args.no_test, tensorboard=args.tensorboard
        )
        if runtime.is_main:
            _print_result(run, catalog, result)


def predict(args: Namespace) -> None:
    if args.out.exists() and not args.out.is_dir():
        raise InputError(f"{args.out}: is a file, but --out must be a folder")
    with _scored(args, split=args.split, measurable=False) as scored:
        if scored.runtime.is_main:
            write_scores(args.out / "scores.csv", scored.scores)
            events = write_events(args.out / "events.csv", scored.scores, args.event_threshold)
            print(f"{_describe(scored.catalog)}: wrote scores and {events} events to {args.out}")


def evaluate(args: Namespace) -> None:
    from lorentzgnn_hypervd.evaluation.metrics import Frames, format_metrics

    if args.scores:
        catalog, scores = _read_scores(args)
    elif args.data:
        with _scored(args, split="test", measurable=True) as scored:
            if not scored.runtime.is_main:
                return
            catalog, scores = scored.catalog, scored.scores
    else:
        raise InputError("--checkpoint needs DATA to score")
    metrics = Frames.of(scores).metrics()
    logger.info("%s: %d test videos", catalog.title, len(scores))
    print(json.dumps(metrics) if args.json else format_metrics(metrics))


def report(args: Namespace) -> None:
    from lorentzgnn_hypervd.reporting.report import write_report

    page = args.out if args.out.suffix.lower() in (".html", ".htm") else args.out / "report.html"
    with _scored(args, split="test", measurable=True) as scored:
        if scored.runtime.is_main:
            data = scored.catalog.title
            write_report(page, scored.model, scored.checkpoint, data, scored.scores, scored.runtime)
            print(f"wrote {page}")


def ablate(args: Namespace) -> None:
    from lorentzgnn_hypervd.reporting.ablation import Ablation
    from lorentzgnn_hypervd.runtime import start_runtime

    base = _asked_settings(args)
    seeds = args.seeds if args.seed is None else [args.seed]
    with start_runtime(args.device, args.workers) as runtime:
        catalog = _training_catalog(args, Settings.of(base))
        require_measurable(catalog.narrow("test").videos, catalog.source, Problems())
        print(Ablation(args.out, catalog, base, seeds, runtime).run(args.tables), end="")


def demo(args: Namespace) -> None:
    from lorentzgnn_hypervd.data import synthetic
    from lorentzgnn_hypervd.reporting import plots
    from lorentzgnn_hypervd.runtime import start_runtime
    from lorentzgnn_hypervd.training.experiment import run_experiment

    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    out = args.out or next(path for name in names if not (path := Path("runs", name)).exists())
    require_unused(out)
    run, settings, picture = Run(out / "run"), Settings.of(_DEMO_SETTINGS), out / "scores.png"
    with start_runtime(args.device, args.workers) as runtime:
        logger.info("generating synthetic data in %s", out / "data")
        synthetic.generate(out / "data")
        catalog = _training_catalog(Namespace(data=out / "data", annotations=None), settings)
        _print_result(run, catalog, run_experiment(run, catalog, settings, runtime))
    videos = catalog.split("test")
    scores = ScoreFile(run.scores_file).join(videos, Problems())
    title = "HyperVD on synthetic data, trained from video labels alone"
    plots.save(
        plots.score_curves(scores, plots.spread(videos, violent=9, normal=3), title), picture
    )
    print(f"score curves over the ground truth: {picture}")


def _given(args: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if value is not None}


def _timing(args: Namespace, default: Timing) -> Timing:
    return dataclasses.replace(default, **pick(Timing, _given(args)))


def _asked_settings(args: Namespace) -> dict[str, Any]:
    """The settings file, with the flags laid over it."""
    asked = read_settings(args.config) if args.config else {}
    for section in (ModelSettings, TrainSettings, Timing):
        asked |= pick(section, _given(args))
    return asked | ({"recipe": args.recipe} if args.recipe else {})


def _read_catalog(args: Namespace, timing: Timing, problems: Problems) -> Catalog:
    annotations = find_annotations(args.data, args.annotations) if "annotations" in args else None
    return Catalog.read(args.data, annotations, timing, problems)


def _training_catalog(args: Namespace, settings: Settings) -> Catalog:
    problems = Problems()
    catalog = _read_catalog(args, settings.timing, problems)
    if not settings.train.audio:
        catalog.drop_audio()
    inspect_features(catalog, problems)
    check_splits(catalog, problems)
    problems.settle()
    logger.info("%s", _describe(catalog))
    return catalog


class _Scored(NamedTuple):
    model: "HyperVD"
    checkpoint: Path
    catalog: Catalog
    scores: Scores
    runtime: "Runtime"


@contextmanager
def _scored(args: Namespace, *, split: str | None, measurable: bool) -> Iterator[_Scored]:
    """Check the checkpoint and the data, then run the one over the other."""
    from lorentzgnn_hypervd.evaluation.scoring import require_fit, score_videos
    from lorentzgnn_hypervd.models.checkpoint import Checkpoint
    from lorentzgnn_hypervd.models.model import HyperVD
    from lorentzgnn_hypervd.runtime import start_runtime

    with start_runtime(args.device, args.workers) as runtime:
        checkpoint, problems = Checkpoint.read(args.checkpoint), Problems()
        model = HyperVD.from_checkpoint(checkpoint).to(runtime.device)
        catalog = _read_catalog(args, _timing(args, checkpoint.timing), problems)
        if not problems.errors:
            catalog = catalog.narrow(split)
        if not model.settings.audio_dim:
            catalog.drop_audio()
        inspect_features(catalog, problems)
        if measurable:
            require_measurable(catalog.videos, catalog.source, problems)
        else:
            problems.settle()
        require_fit(model, catalog)
        runtime = dataclasses.replace(runtime, precision=args.precision or "float32")
        scores = score_videos(model, catalog.videos, runtime)
        yield _Scored(model, checkpoint.path, catalog, scores, runtime)


def _read_scores(args: Namespace) -> tuple[Catalog, Scores]:
    file, timing, problems = ScoreFile(args.scores), _timing(args, Timing()), Problems()
    if args.data:
        catalog = _read_catalog(args, timing, problems)
        if problems.errors:
            problems.settle()
        catalog = catalog.narrow("test")
        inspect_features(catalog, Problems())  # for the lengths: the features need not be there
    elif args.annotations:
        catalog = Catalog(args.scores, [video_from_name(n, "test", timing) for n in file.by_name])
        annotate(catalog.videos, args.annotations, problems)
    else:
        raise InputError(f"{args.scores}: scores need labels; give --annotations, or a manifest")
    scores = file.join(catalog.videos, problems)
    require_measurable(catalog.videos, catalog.source, problems)
    return catalog, scores


def _describe(catalog: Catalog) -> str:
    splits = [video.split or "other" for video in catalog.videos]
    counts = ", ".join(f"{splits.count(name)} {name}" for name in dict.fromkeys(splits))
    streams = "with" if any(video.audio_file for video in catalog.videos) else "without"
    return f"{catalog.title}, {len(splits)} videos ({counts}) {streams} audio"


def _print_result(run: Run, catalog: Catalog, result: dict[str, Any]) -> None:
    from lorentzgnn_hypervd.evaluation.metrics import format_metrics

    chosen = result["chosen"]
    measures = f"video AP {100 * chosen['val_ap']:.2f}%, blend {100 * chosen['val_blend']:.2f}%"
    print(f"{run.best_file} holds epoch {chosen['epoch']} (validation: {measures})")
    if result["test"]:
        print(f"test set of {catalog.title}: {format_metrics(result['test'])}")
    elif run.scores_file.exists():
        print(f"{run.scores_file} holds the test scores, which were not evaluated")
