"""The commands that train. Heavy modules load where they are used, after the input is checked."""

import itertools
from argparse import Namespace
from pathlib import Path
from typing import Any

from lorentzgnn_hypervd.cli.inputs import (
    asked_settings,
    check_for_model,
    training_catalog,
)
from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.checks import require_measurable
from lorentzgnn_hypervd.errors import InputError, Problems, logger
from lorentzgnn_hypervd.evaluation.scores import ScoreFile
from lorentzgnn_hypervd.outputs import (
    require_folder,
    require_unused,
)
from lorentzgnn_hypervd.settings import MODEL_NAMES, Settings
from lorentzgnn_hypervd.training.run import Run

_DEMO_SETTINGS = {"recipe": "tuned", "width": 64, "batch_size": 32, "lr": 2e-3}


def train(args: Namespace) -> None:
    from lorentzgnn_hypervd.models.checkpoint import Checkpoint
    from lorentzgnn_hypervd.runtime import start_runtime
    from lorentzgnn_hypervd.training.experiment import run_experiment, settings_for
    from lorentzgnn_hypervd.training.fine_tuning import inherit_settings

    run = Run(args.out)
    with start_runtime(args.device, args.workers) as runtime:
        asked, is_new = asked_settings(args), not run.record_file.exists()
        start = Checkpoint.read(args.init) if args.init else None
        if start and is_new:
            asked = inherit_settings(start, asked)
        settings = settings_for(run, asked, resume=args.resume, may_extend=True)
        if is_new:
            settings.require_falling_rate()
            _require_use_for_window(args, settings)
        catalog = training_catalog(args, settings)
        if start:
            problems = Problems()
            options = Namespace(**vars(args) | {"axes": settings.train.axes})
            check_for_model(catalog, start, options, problems)
            if problems.errors:
                problems.settle()
        result = run_experiment(
            run,
            catalog,
            settings,
            runtime,
            start=start,
            resume=args.resume,
            test=not args.no_test,
            overwrite=args.overwrite,
            tensorboard=args.tensorboard,
        )
        if runtime.is_main:
            _print_result(run, catalog, result, tested=not args.no_test)


def ablate(args: Namespace) -> None:
    from lorentzgnn_hypervd.reporting.ablation import Ablation, base_settings
    from lorentzgnn_hypervd.runtime import start_runtime

    require_folder(args.out)
    base = base_settings(args.out, asked_settings(args))
    _require_use_for_window(args, Settings.of(base))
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
    settings = Settings.of(_DEMO_SETTINGS | {"model": args.model or "hypervd"})
    with start_runtime(args.device, args.workers) as runtime:
        logger.info("generating synthetic data in %s", data)
        synthetic.generate(data)
        options = Namespace(data=data, annotations=None, any_scale=False)
        catalog = training_catalog(options, settings)
        _print_result(run, catalog, run_experiment(run, catalog, settings, runtime))
    videos = catalog.split("test")
    scores = ScoreFile(run.scores_file).join(videos, Problems())
    title = (
        f"{MODEL_NAMES[settings.model.model]} on synthetic data, trained from video labels alone"
    )
    plots.save(
        plots.score_curves(scores, plots.spread(videos, violent=9, normal=3), title), picture
    )
    print(f"score curves over the ground truth: {picture}")


def _require_use_for_window(args: Namespace, settings: Settings) -> None:
    if args.window and not settings.model.live:
        raise InputError("--window needs --live")


def _print_result(run: Run, catalog: Catalog, result: dict[str, Any], tested: bool = True) -> None:
    from lorentzgnn_hypervd.evaluation.metrics import format_metrics

    chosen = result["chosen"]
    names = {"val_ap": "video AP", "val_blend": "blend", "val_located": "located"}
    measures = ", ".join(f"{names[k]} {100 * chosen[k]:.2f}%" for k in names if k in chosen)
    print(f"{run.best_file} holds epoch {chosen['epoch']} (validation: {measures})")
    if result["test"]:
        print(f"test set of {catalog.title}: {format_metrics(result['test'])}")
    elif tested and run.scores_file.exists():
        print(f"{run.scores_file} holds the test scores, which were not evaluated")
