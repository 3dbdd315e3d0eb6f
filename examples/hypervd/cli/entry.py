"""The ``hypervd`` command: its arguments, and how it ends."""

import argparse
import errno
import io
import logging
import os
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from lorentzgnn_hypervd.errors import InputError, logger
from lorentzgnn_hypervd.fields import choices
from lorentzgnn_hypervd.reporting.paper import TABLES
from lorentzgnn_hypervd.settings import RECIPES, ModelSettings, Timing, TrainSettings, user_fields

_DATA = "the XD-Violence folder, or a manifest CSV"
_CHECKPOINT = "a run folder, one of its .pt files, or the authors' pretrained.pkl"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_HOW_TO_GO_ON = {"train": "; go on with --resume", "ablate": "; run it again to go on"}


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # video names need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # In bf16, oneDNN keeps kernels for 1,024 shapes. Nearly every packed batch has a new one, so
    # over an epoch they would take more than a gigabyte.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    previous_hook, threading.excepthook = threading.excepthook, _report_thread_error
    go_on = _HOW_TO_GO_ON.get(args.command, "")
    try:
        # Imported only now: torch takes seconds to load, and --help should not.
        return getattr(import_module("lorentzgnn_hypervd.cli.commands"), args.command)(args) or 0
    except (InputError, FloatingPointError) as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        if error.errno in _NO_ROOM and getattr(args, "out", None):
            message = f"{args.out}: {error.strerror}, but all that was finished is kept{go_on}"
    except KeyboardInterrupt:
        print(f"hypervd: interrupted{go_on}", file=sys.stderr)
        return 130
    finally:
        threading.excepthook = previous_hook
    print("hypervd: error:", *message.splitlines(), file=sys.stderr)
    return 1


def _report_thread_error(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread passes a full disk on to the main one, which reports it."""
    if getattr(failure.exc_value, "errno", None) not in _NO_ROOM:
        threading.__excepthook__(failure)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hypervd", description="Find violence in videos, learning from one label a video."
    )
    parser.add_argument("--version", action="version", version=version("lorentzgnn"))
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    demo = add_command("demo", "train and evaluate on a small synthetic data set")
    demo.add_argument(
        "--out", type=Path, help="a new folder (default: runs/demo, numbered if taken)"
    )
    _add_runtime(demo)

    check = add_command("check", "list every problem in the data")
    _add_data(check)
    check.add_argument("--checkpoint", type=Path, help="also check that the features fit this")

    train = add_command("train", "train a model, and score the test set once")
    _add_data(train)
    train.add_argument("--out", type=Path, required=True, help="the run's folder")
    train.add_argument("--resume", action="store_true", help="go on with the run in --out")
    train.add_argument("--tensorboard", action="store_true", help="also log to TensorBoard")
    train.add_argument("--no-test", action="store_true", help="leave the test set unscored")
    _add_training(train)

    predict = add_command("predict", "write scores.csv and events.csv")
    _add_data(predict, annotations=False)
    predict.add_argument("--checkpoint", type=Path, required=True, help=_CHECKPOINT)
    predict.add_argument("--out", type=Path, required=True, help="the folder to write to")
    predict.add_argument("--split", choices=["train", "val", "test"], help="(default: all videos)")
    predict.add_argument(
        "--skip-bad", action="store_true", help="score the good videos, and list the others"
    )
    threshold = predict.add_mutually_exclusive_group()
    threshold.add_argument(
        "--event-threshold",
        type=fraction,
        metavar="X",
        help="least score of an event (default: the run's)",
    )
    threshold.add_argument(
        "--false-alarms-per-hour",
        type=rate,
        metavar="X",
        help="set the threshold so that normal videos raise this many events",
    )
    predict.add_argument(
        "--normal-videos",
        type=Path,
        metavar="DATA",
        help="on which to count false alarms (default: the run's validation videos)",
    )

    evaluate = add_command("evaluate", "print AP, PR area and ROC AUC on the test split")
    _add_data(evaluate, optional=True)
    source = evaluate.add_mutually_exclusive_group(required=True)
    source.add_argument("--checkpoint", type=Path, help=_CHECKPOINT)
    source.add_argument("--scores", type=Path, help="a scores.csv")
    evaluate.add_argument("--json", action="store_true", help="print one object, as fractions")

    report = add_command("report", "write an HTML page about a checkpoint on the test split")
    _add_data(report)
    report.add_argument("--checkpoint", type=Path, required=True, help=_CHECKPOINT)
    report.add_argument(
        "--out", type=Path, default=Path("report.html"), help="the page (default: report.html)"
    )

    for command in (predict, evaluate, report):
        _add_settings(command, TrainSettings, only="precision")
        _add_runtime(command)

    ablate = add_command("ablate", "run the paper's tables; run it again to resume")
    _add_data(ablate)
    ablate.add_argument("--out", type=Path, required=True, help="for runs, tables and figures")
    ablate.add_argument(
        "--seeds", type=count, nargs="+", default=[0, 1, 2], help="(default: 0 1 2)"
    )
    ablate.add_argument(
        "--tables", nargs="+", choices=list(TABLES), default=list(TABLES), help="(default: all)"
    )
    _add_training(ablate)

    for command in (check, predict, evaluate, report):
        _add_settings(command, TrainSettings, only="axes")
    for command, what in (
        (train, "with --resume, replace test results that came from other data"),
        (predict, "replace the files of an earlier predict"),
        (report, "replace the page"),
        (ablate, "replace results that came from other data, or whose runs are gone"),
    ):
        command.add_argument("--overwrite", action="store_true", help=what)
    return parser


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ValueError(text)
    return float(text)


def rate(text: str) -> float:
    if not 0 <= float(text) <= 1e6:
        raise ValueError(text)
    return float(text)


def _add_data(
    parser: argparse.ArgumentParser, *, optional: bool = False, annotations: bool = True
) -> None:
    parser.add_argument(
        "data", type=Path, nargs="?" if optional else None, metavar="DATA", help=_DATA
    )
    if annotations:
        parser.add_argument(
            "--annotations", type=Path, help="the test intervals (default: DATA/annotations.txt)"
        )
    parser.add_argument(
        "--any-scale", action="store_true", help="accept features on another scale than in training"
    )
    _add_settings(parser, Timing)


def _add_runtime(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if one works)")
    parser.add_argument(
        "--workers", type=count, help="processes that read features (default: 2 for large data)"
    )


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", choices=list(RECIPES), help="(default: released)")
    parser.add_argument("--config", type=Path, help="settings in a TOML file, or a run's run.json")
    _add_runtime(parser)
    _add_settings(
        parser.add_argument_group("training (defaults of the released recipe)"), TrainSettings
    )
    _add_settings(
        parser.add_argument_group("model (defaults of the released recipe)"), ModelSettings
    )


def _add_settings(parser: argparse._ActionsContainer, section: type, only: str = "") -> None:
    """Flags stay None unless given, so that recipes, files and resumed runs can fill them in."""
    for field in user_fields(section):
        if only not in ("", field.name):
            continue
        flag, text = "--" + field.name.replace("_", "-"), field.metadata["help"]
        if field.default is not None:
            text += f" (default: {field.default:{'g' if field.type is float else ''}})"
        if field.type is bool:
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        elif choices(field):
            parser.add_argument(flag, choices=choices(field), help=text)
        elif field.type is int:
            parser.add_argument(flag, type=int, metavar="N", help=text)
        else:
            parser.add_argument(flag, type=float, metavar="X", help=text)
