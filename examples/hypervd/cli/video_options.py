"""The arguments of the commands that read video files."""

import argparse
from pathlib import Path

from lorentzgnn_hypervd.cli.options import add_command, add_device, add_threshold, rate

DEFAULT_EXTRACTOR = "microsoft/xclip-base-patch32"


def add_extractor(parser: argparse.ArgumentParser, default: str = "the run's") -> None:
    group = parser.add_argument_group("the extractor, for video files")
    group.add_argument(
        "--extractor",
        metavar="NAME",
        help=f"i3d, a model on the Hugging Face hub, or a folder with one (default: {default})",
    )
    group.add_argument("--i3d-weights", type=Path, metavar="FILE", help="such as rgb_imagenet.pt")
    group.add_argument(
        "--vggish-weights", type=Path, metavar="FILE", help="such as vggish-10086976.pth"
    )
    group.add_argument("--crops", type=int, choices=[1, 5], help="5 adds the four corners")


def add_extract(commands: argparse._SubParsersAction) -> None:
    extract = add_command(commands, "extract", "turn video files into features and a manifest")
    extract.add_argument("videos", type=Path, metavar="VIDEOS", help="a folder, or one file")
    extract.add_argument("--out", type=Path, required=True, help="the folder to write to")
    extract.add_argument("--no-audio", action="store_true", help="leave the sound out")
    extract.add_argument(
        "--labels", type=Path, metavar="TABLE", help="with the columns video and label"
    )
    for label in ("violent", "normal"):
        extract.add_argument(
            f"--{label}",
            nargs="+",
            action="extend",
            default=[],
            metavar="FOLDER",
            help=f"further names of folders that hold {label} videos",
        )
    extract.add_argument(
        "--overwrite", action="store_true", help="replace a manifest that was edited by hand"
    )
    add_extractor(extract, DEFAULT_EXTRACTOR)
    add_device(extract)


def add_watch(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    watch = add_command(commands, "watch", "print events as JSON lines while a video arrives")
    watch.add_argument(
        "source",
        metavar="SOURCE",
        help="a file, a stream's URL, a camera such as /dev/video0, or - for standard input",
    )
    watch.add_argument("--checkpoint", type=Path, required=True, help="a run trained with --live")
    watch.add_argument("--format", help="FFmpeg's name for the source's format or kind of device")
    watch.add_argument("--scores", action="store_true", help="also print every snippet's score")
    watch.add_argument(
        "--stall-seconds",
        type=rate,
        default=10.0,
        metavar="X",
        help="a stream that sends nothing for so long is lost (default: 10)",
    )
    watch.add_argument(
        "--retry-seconds",
        type=rate,
        default=60.0,
        metavar="X",
        help="how long to try to get a lost stream back (default: 60)",
    )
    add_threshold(watch)
    add_extractor(watch)
    add_device(watch)
    return watch
