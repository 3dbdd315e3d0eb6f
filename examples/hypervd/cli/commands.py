"""The commands that read a run. Heavy modules load after the input is checked."""

import json
from argparse import Namespace

from lorentzgnn.io import write_table
from lorentzgnn_hypervd.cli.inputs import (
    asked_timing,
    check_for_model,
    check_for_training,
    describe,
    read_catalog,
    read_scores,
)
from lorentzgnn_hypervd.data.checks import check_splits
from lorentzgnn_hypervd.errors import InputError, Problems, logger
from lorentzgnn_hypervd.evaluation.scores import write_events, write_scores
from lorentzgnn_hypervd.outputs import (
    require_absent,
    require_folder,
    write_together,
)
from lorentzgnn_hypervd.settings import Timing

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


def predict(args: Namespace) -> int:
    require_folder(args.out)
    if not args.overwrite:
        require_absent(args.out / name for name in (_SCORES, _EVENTS, _SKIPPED))
    from lorentzgnn_hypervd.cli.scoring import start_scorer

    with start_scorer(args) as scorer:
        catalog, scores, threshold, skipped = scorer.predict()
    if not scorer.runtime.is_main:
        return 0
    with write_together(args.out, overwrite=args.overwrite) as folder:
        write_scores(folder / _SCORES, scores)
        events = write_events(folder / _EVENTS, scores, threshold)
        if args.skip_bad or skipped:
            write_table(folder / _SKIPPED, ["video", "cause"], skipped)
    if args.overwrite and not (args.skip_bad or skipped):
        (args.out / _SKIPPED).unlink(missing_ok=True)
    status = _note_skipped(skipped, args)
    print(f"{describe(catalog)}: wrote scores and {events} events to {args.out}")
    print(f"an event is a run of scores of at least {threshold:.6g}")
    if skipped:
        print(f"{args.out / _SKIPPED} lists {len(skipped)} problem(s) of the videos left out")
    return status


def _note_skipped(skipped: list[tuple[str, str]], args: Namespace) -> int:
    for name, cause in skipped:
        logger.warning("skipped %s: %s", repr(name) if name else "a row", cause)
    return int(bool(skipped) and not args.skip_bad)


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


def report(args: Namespace) -> int:
    page = args.out if args.out.suffix.lower() in (".html", ".htm") else args.out / "report.html"
    require_folder(page.parent)
    if not args.overwrite:
        require_absent([page])
    from lorentzgnn_hypervd.cli.scoring import start_scorer
    from lorentzgnn_hypervd.reporting.report import Subject, write_report

    with start_scorer(args) as scorer:
        (catalog, scores, threshold, skipped), annotated = scorer.survey()
        if scorer.runtime.is_main:
            subject = Subject(catalog.title, scores, threshold, skipped, annotated)
            with write_together(page.parent, overwrite=args.overwrite) as folder:
                model, checkpoint = scorer.model, scorer.checkpoint.path
                write_report(folder / page.name, model, checkpoint, subject, scorer.runtime)
    if not scorer.runtime.is_main:
        return 0
    status = _note_skipped(skipped, args)
    print(f"wrote {page}" + ("" if annotated else ", a ranked list of events: none is annotated"))
    return status
