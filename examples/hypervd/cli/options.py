"""Arguments that several commands share."""

import argparse
from pathlib import Path

from lorentzgnn_hypervd.fields import choices
from lorentzgnn_hypervd.settings import Timing, user_fields

_DATA = "the XD-Violence folder, a manifest CSV or a folder that `hypervd extract` wrote"


def add_command(
    commands: argparse._SubParsersAction, name: str, summary: str
) -> argparse.ArgumentParser:
    return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)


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


def add_data(
    parser: argparse.ArgumentParser,
    *,
    optional: bool = False,
    annotations: bool = True,
    footage: bool = False,
) -> None:
    text = f"a video file, a folder of them, {_DATA}" if footage else _DATA
    parser.add_argument(
        "data", type=Path, nargs="?" if optional else None, metavar="DATA", help=text
    )
    if annotations:
        parser.add_argument(
            "--annotations", type=Path, help="the test intervals (default: DATA/annotations.txt)"
        )
    parser.add_argument(
        "--any-scale", action="store_true", help="accept features on another scale than in training"
    )
    add_settings(parser, Timing)


def add_threshold(parser: argparse.ArgumentParser) -> None:
    threshold = parser.add_mutually_exclusive_group()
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


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if one works)")


def add_runtime(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument(
        "--workers", type=count, help="processes that read features (default: 2 for large data)"
    )


def add_settings(parser: argparse._ActionsContainer, section: type, only: str = "") -> None:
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
