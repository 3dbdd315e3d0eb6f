"""The options of the edge list's reader, as flags."""

import argparse
import re
from typing import Any

_SWITCHES = {
    "header": "the first row names the columns",
    "bipartite": "sources and targets are different things, even if their names agree",
    "comments": "lines that start with # or %% are comments",
}


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how the edge list is read (by default, worked out)")
    group.add_argument("--delimiter", help="between the columns")
    group.add_argument(
        "--columns", nargs=2, metavar="COLUMN", help="of the two ends, by name or by place from 0"
    )
    group.add_argument(
        "--numbering",
        choices=["from_0", "from_1", "compact", "names"],
        help="how numbers count the nodes; with 'names', any text is a name",
    )
    for name, question in _SWITCHES.items():
        group.add_argument(
            f"--{name}", action=argparse.BooleanOptionalAction, help=f"whether {question}"
        )


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of ``read_edge_list`` that were given."""
    options = {name: vars(args)[name] for name in ("delimiter", "numbering", *_SWITCHES)}
    options["columns"] = args.columns and [int(c) if c.isdecimal() else c for c in args.columns]
    if options["delimiter"] == r"\t":
        options["delimiter"] = "\t"
    return {name: value for name, value in options.items() if value is not None}


def in_terms_of_flags(message: str) -> str:
    """The reader's messages name Python arguments."""
    switches = "|".join(_SWITCHES)
    message = re.sub(rf"\b({switches})=True", r"--\1", message)
    message = re.sub(rf"\b({switches})=False", r"--no-\1", message)
    return re.sub(r"\b(numbering|delimiter|columns|manifold)=", r"--\1 ", message)
