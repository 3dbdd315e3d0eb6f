"""The command's arguments, and how it ends."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from lorentzgnn import __version__
from lorentzgnn.cli import commands
from lorentzgnn.cli.reading import add_reading, in_terms_of_flags
from lorentzgnn.io import InputError


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # names need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", ".*torch.jit.script")  # PyG's import gives it
    try:
        getattr(commands, args.command)(args)
    except (InputError, FloatingPointError) as error:
        message = in_terms_of_flags(str(error))
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        go_on = "; run it again to go on" if args.command == "compare" else ""
        print(f"lorentzgnn: interrupted{go_on}", file=sys.stderr)
        return 130
    else:
        return 0
    print("lorentzgnn: error:", commands.printable(message), file=sys.stderr)
    return 1


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lorentzgnn", description="Embed a hierarchy, and compare geometries on a graph."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    embed = add_command("embed", "fit a point for each node, and write a report")
    neighbors = add_command("neighbors", "list the nodes nearest to one, in an embedding")
    compare = add_command("compare", "find out whether hyperbolic space helps on a graph")
    for command in (embed, compare):
        command.add_argument("edges", type=Path, metavar="EDGES", help="a file with an edge a line")
        command.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
        add_reading(command)

    embed.add_argument("--hierarchy", action="store_true", help="each row is child,parent")
    embed.add_argument("--width", type=int, default=10, help="from 2 to 256 (default: 10)")
    embed.add_argument(
        "--manifold",
        choices=["lorentz", "poincare", "euclidean", "sphere"],
        default="lorentz",
        help="(default: lorentz)",
    )
    embed.add_argument("--seed", type=int, default=0, help="(default: 0)")
    embed.add_argument(
        "--holdout",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="of a hierarchy's pairs, to test a second fit on; 0 for none (default: 0.05)",
    )

    neighbors.add_argument("folder", type=Path, metavar="DIR", help="what `embed` wrote")
    neighbors.add_argument("name", metavar="NAME")
    neighbors.add_argument("-k", type=int, default=10, help="how many (default: 10)")

    for name in ("features", "labels"):
        compare.add_argument(
            f"--{name}",
            type=Path,
            metavar="FILE",
            help="a table with the nodes' names in its first column, or a .npy file in node order",
        )
    compare.add_argument("--width", type=int, help="an even number (default: 16)")
    compare.add_argument("--trials", type=int, help="to tune each model (default: 4)")
    compare.add_argument("--seeds", type=int, help="to score each model (default: 5)")
    compare.add_argument("--length", type=float, help="of training (default: 0.4; benchmark: 1)")
    compare.add_argument("--jobs", type=int, help="models trained at once (default: one a core)")
    compare.add_argument(
        "--tasks",
        nargs="+",
        choices=["distortion", "link", "node"],
        help="(default: all that the files allow)",
    )
    return parser
