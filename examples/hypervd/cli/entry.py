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

from lorentzgnn_hypervd.cli.options import (
    add_command,
    add_data,
    add_runtime,
    add_settings,
    add_threshold,
)
from lorentzgnn_hypervd.cli.training_options import add_training_commands
from lorentzgnn_hypervd.cli.video_options import add_extract, add_extractor, add_watch
from lorentzgnn_hypervd.errors import InputError, logger
from lorentzgnn_hypervd.settings import ModelSettings, TrainSettings

_CHECKPOINT = "a run folder, one of its .pt files, or the authors' pretrained.pkl"
_MODULES = dict.fromkeys(["train", "ablate", "demo"], "training")
_MODULES |= {"extract": "extraction", "watch": "watching"}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_HOW_TO_GO_ON = {"train": "; go on with --resume"}
_HOW_TO_GO_ON |= dict.fromkeys(["ablate", "extract"], "; run it again to go on")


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
        module = import_module(f"lorentzgnn_hypervd.cli.{_MODULES.get(args.command, 'commands')}")
        return getattr(module, args.command)(args) or 0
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

    add_extract(commands)
    add_training_commands(commands)

    check = add_command(commands, "check", "list every problem in the data")
    add_data(check)
    check.add_argument("--checkpoint", type=Path, help="also check that the features fit this")

    predict = add_command(commands, "predict", "write scores.csv and events.csv")
    add_data(predict, annotations=False, footage=True)
    predict.add_argument("--checkpoint", type=Path, required=True, help=_CHECKPOINT)
    predict.add_argument("--out", type=Path, required=True, help="the folder to write to")

    evaluate = add_command(commands, "evaluate", "print AP, PR area and ROC AUC on the test split")
    add_data(evaluate, optional=True)
    source = evaluate.add_mutually_exclusive_group(required=True)
    source.add_argument("--checkpoint", type=Path, help=_CHECKPOINT)
    source.add_argument("--scores", type=Path, help="a scores.csv")
    evaluate.add_argument("--json", action="store_true", help="print one object, as fractions")

    report = add_command(
        commands, "report", "write an HTML page of events, and of accuracy if they are annotated"
    )
    add_data(report, footage=True)
    report.add_argument("--checkpoint", type=Path, required=True, help=_CHECKPOINT)
    report.add_argument(
        "--out", type=Path, default=Path("report.html"), help="the page (default: report.html)"
    )

    for command in (predict, report):
        command.add_argument(
            "--split",
            choices=["train", "val", "test"],
            help="(default: all videos; for a report, the test split if there is one)",
        )
        command.add_argument(
            "--skip-bad", action="store_true", help="score the good videos, and list the others"
        )
        add_threshold(command)
        command.add_argument(
            "--normal-videos",
            type=Path,
            metavar="DATA",
            help="on which to count false alarms (default: the run's validation videos)",
        )

    for command in (predict, evaluate, report):
        add_settings(command, TrainSettings, only="precision")
        add_runtime(command)

    for command in (check, predict, evaluate, report):
        add_settings(command, TrainSettings, only="axes")
    for command in (check, predict, evaluate, report, add_watch(commands)):
        add_settings(command, ModelSettings, only="model")
    for command, what in (
        (predict, "replace the files of an earlier predict"),
        (report, "replace the page"),
    ):
        command.add_argument("--overwrite", action="store_true", help=what)
        add_extractor(command)
    return parser
