"""What each command does. Heavy modules load where they are used, after the input is checked."""

import itertools
import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from lorentzgnn.io import write_table
from lorentzgnn_hypervd.cli.inputs import (
    asked_settings,
    asked_timing,
    check_for_model,
    check_for_training,
    describe,
    read_catalog,
    read_scores,
    training_catalog,
)
from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.checks import check_splits, require_measurable
from lorentzgnn_hypervd.errors import InputError, Problems, logger
from lorentzgnn_hypervd.evaluation.scores import ScoreFile, write_events, write_scores
from lorentzgnn_hypervd.outputs import (
    require_absent,
    require_folder,
    require_unused,
    write_together,
)
from lorentzgnn_hypervd.settings import Settings, Timing
from lorentzgnn_hypervd.training.run import Run

_DEMO_SETTINGS = {"recipe": "tuned", "width": 64, "batch_size": 32, "lr": 2e-3}
_SCORES, _EVENTS, _SKIPPED = "scores.csv", "events.csv", "skipped.csv"


def check(args: Namespace) -> int:
    problems = Problems()
    if args.checkpoint:
        from lorentzgnn_hypervd.models.checkpoint import Checkpoint

        checkpoint = Checkpoint.read(args.checkpoint)
        catalog = read_catalog(args, asked_timing(args, checkpoint.timing), problems)
        check_for_model(catalog, checkpoint, args, problems, all_values=True)
        check_splits(catalog, problems)
    else:
        catalog = read_catalog(args, asked_timing(args, Timing()), problems)
        check_for_training(catalog, args, problems, all_values=True, axes=args.axes or "auto")
    found = problems.errors + problems.warnings
    print(*found, f"{describe(catalog)}: {len(found) or 'no'} problem(s)", sep="\n")
    return int(bool(found))


def train(args: Namespace) -> None:
    from lorentzgnn_hypervd.runtime import start_runtime
    from lorentzgnn_hypervd.training.experiment import run_experiment, settings_for

    run = Run(args.out)
    with start_runtime(args.device, args.workers) as runtime:
        settings = settings_for(run, asked_settings(args), resume=args.resume)
        if not run.record_file.exists():
            settings.require_falling_rate()
        catalog = training_catalog(args, settings)
        result = run_experiment(
            run,
            catalog,
            settings,
            runtime,
            resume=args.resume,
            test=not args.no_test,
            overwrite=args.overwrite,
            tensorboard=args.tensorboard,
        )
        if runtime.is_main:
            _print_result(run, catalog, result, tested=not args.no_test)


def predict(args: Namespace) -> None:
    require_folder(args.out)
    if not args.overwrite:
        require_absent(args.out / name for name in (_SCORES, _EVENTS, _SKIPPED))
    from lorentzgnn_hypervd.cli.scoring import start_scorer

    with start_scorer(args) as scorer:
        catalog, scores, threshold, skipped = scorer.predict()
    if not scorer.runtime.is_main:
        return
    with write_together(args.out, overwrite=args.overwrite) as folder:
        write_scores(folder / _SCORES, scores)
        events = write_events(folder / _EVENTS, scores, threshold)
        if args.skip_bad:
            write_table(folder / _SKIPPED, ["video", "cause"], skipped)
    if args.overwrite and not args.skip_bad:
        (args.out / _SKIPPED).unlink(missing_ok=True)
    for name, cause in skipped:
        logger.warning("skipped %s: %s", repr(name) if name else "a row", cause)
    print(f"{describe(catalog)}: wrote scores and {events} events to {args.out}")
    print(f"an event is a run of scores of at least {threshold:.6g}")
    if skipped:
        print(f"{args.out / _SKIPPED} lists {len(skipped)} problem(s) of the videos left out")


def evaluate(args: Namespace) -> None:
    from lorentzgnn_hypervd.evaluation.metrics import Frames, format_metrics

    if args.scores:
        catalog, scores = read_scores(args)
    elif args.data:
        from lorentzgnn_hypervd.cli.scoring import start_scorer

        with start_scorer(args) as scorer:
            catalog, scores = scorer.score_test_split()
        if not scorer.runtime.is_main:
            return
    else:
        raise InputError("--checkpoint needs DATA to score")
    metrics = Frames.of(scores).metrics()
    logger.info("%s: %d test videos", catalog.title, len(scores))
    print(json.dumps(metrics) if args.json else format_metrics(metrics))


def report(args: Namespace) -> None:
    page = args.out if args.out.suffix.lower() in (".html", ".htm") else args.out / "report.html"
    require_folder(page.parent)
    if not args.overwrite:
        require_absent([page])
    from lorentzgnn_hypervd.cli.scoring import start_scorer
    from lorentzgnn_hypervd.reporting.report import write_report

    with start_scorer(args) as scorer:
        catalog, scores = scorer.score_test_split()
    if scorer.runtime.is_main:
        with write_together(page.parent, overwrite=args.overwrite) as folder:
            model, checkpoint, runtime = scorer.model, scorer.checkpoint.path, scorer.runtime
            write_report(folder / page.name, model, checkpoint, catalog.title, scores, runtime)
        print(f"wrote {page}")


def ablate(args: Namespace) -> None:
    from lorentzgnn_hypervd.reporting.ablation import Ablation, base_settings
    from lorentzgnn_hypervd.runtime import start_runtime

    require_folder(args.out)
    base = base_settings(args.out, asked_settings(args))
    seeds = args.seeds if args.seed is None else [args.seed]
    with start_runtime(args.device, args.workers) as runtime:
        catalog = training_catalog(args, Settings.of(base))
        require_measurable(catalog.narrow("test").videos, catalog.source, Problems())
        ablation = Ablation(args.out, catalog, base, runtime, overwrite=args.overwrite)
        print(ablation.run(args.tables, seeds), end="")


def demo(args: Namespace) -> None:
    from lorentzgnn_hypervd.data import synthetic
    from lorentzgnn_hypervd.reporting import plots
    from lorentzgnn_hypervd.runtime import start_runtime
    from lorentzgnn_hypervd.training.experiment import run_experiment

    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    args.out = args.out or next(path for name in names if not (path := Path("runs", name)).exists())
    require_unused(args.out)
    run, data, picture = Run(args.out / "run"), args.out / "data", args.out / "scores.png"
    settings = Settings.of(_DEMO_SETTINGS)
    with start_runtime(args.device, args.workers) as runtime:
        logger.info("generating synthetic data in %s", data)
        synthetic.generate(data)
        options = Namespace(data=data, annotations=None, any_scale=False)
        catalog = training_catalog(options, settings)
        _print_result(run, catalog, run_experiment(run, catalog, settings, runtime))
    videos = catalog.split("test")
    scores = ScoreFile(run.scores_file).join(videos, Problems())
    title = "HyperVD on synthetic data, trained from video labels alone"
    plots.save(
        plots.score_curves(scores, plots.spread(videos, violent=9, normal=3), title), picture
    )
    print(f"score curves over the ground truth: {picture}")


def _print_result(run: Run, catalog: Catalog, result: dict[str, Any], tested: bool = True) -> None:
    from lorentzgnn_hypervd.evaluation.metrics import format_metrics

    chosen = result["chosen"]
    measures = f"video AP {100 * chosen['val_ap']:.2f}%, blend {100 * chosen['val_blend']:.2f}%"
    print(f"{run.best_file} holds epoch {chosen['epoch']} (validation: {measures})")
    if result["test"]:
        print(f"test set of {catalog.title}: {format_metrics(result['test'])}")
    elif tested and run.scores_file.exists():
        print(f"{run.scores_file} holds the test scores, which were not evaluated")
