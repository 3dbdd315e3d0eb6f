"""From the nodes' names in a file to their indices."""

from typing import Any, Literal

from lorentzgnn.datasets.edge_table import MISSING
from lorentzgnn.datasets.generators import MAX_NODES
from lorentzgnn.io import InputError, tidy_name
from lorentzgnn.io.numbers import GROUPED, whole_number

Numbering = Literal["from_0", "from_1", "compact", "names"]


class NodeError(InputError):
    """A fault in one node's name. The caller knows on which line it stands."""

    def __init__(self, cell: str, cause: str) -> None:
        super().__init__(cause)
        self.cell = cell


def index_nodes(
    cells: list[str], numbering: Numbering | None, num_nodes: int | None
) -> tuple[list[int], list[str]]:
    """The index of each cell's node, and the name of the node at each index."""
    spellings = dict.fromkeys(cells)
    numbers = {cell: n for cell in spellings if (n := whole_number(cell)) is not None}
    words = [cell for cell in spellings if cell not in numbers]
    if numbering != "names":
        _check_words(words, len(numbers), numbering)
    if not words:
        numbering = numbering or _infer_numbering(numbers, num_nodes)

    if words or numbering in ("compact", "names"):
        keys: dict[str, Any] = (
            numbers if not words else {cell: tidy_name(cell) for cell in spellings}
        )
        position = {key: k for k, key in enumerate(sorted(set(keys.values())))}
        index, names = {cell: position[key] for cell, key in keys.items()}, list(map(str, position))
        if num_nodes not in (None, len(names)):
            raise InputError(f"it names {len(names):,} nodes, but num_nodes is {num_nodes:,}")
    else:
        base = int(numbering == "from_1")
        limit = MAX_NODES if num_nodes is None else num_nodes
        index = {cell: number - base for cell, number in numbers.items()}
        for cell, k in index.items():
            if not 0 <= k < limit:
                raise NodeError(cell, f"but nodes run from {base} to at most {limit - 1 + base:,}")
        names = list(map(str, range(base, base + (num_nodes or max(index.values()) + 1))))
    return [index[cell] for cell in cells], names


def _check_words(words: list[str], numbers: int, numbering: Numbering | None) -> None:
    cure = "mend it, or pass numbering='names' to accept it as a name"
    grouped = bool(numbers) and all(map(GROUPED.fullmatch, words))
    for word in words:
        if numbering in ("from_0", "from_1") or grouped or 2 * len(words) <= numbers:
            raise NodeError(word, f"among numbered nodes; {cure}")
        if MISSING.fullmatch(word):
            raise NodeError(word, f"which may stand for a missing node; {cure}")


def _infer_numbering(numbers: dict[str, int], num_nodes: int | None) -> Numbering:
    used = set(numbers.values())
    low, high = min(used), max(used)
    if num_nodes is not None and high < num_nodes:
        return "from_0"
    if low == 1 and high == (num_nodes or len(used)):
        return "from_1"
    if high >= MAX_NODES or (num_nodes == len(used) and high > num_nodes):
        return "compact"
    sparse = high >= max(10 * len(used), 100)
    if num_nodes is not None or (low == 0 and not sparse):
        return "from_0"
    if low > 0 and sparse:  # identifiers, such as those of papers or accounts
        return "compact"
    raise NodeError(
        max(numbers, key=numbers.__getitem__),
        f"but only {len(used):,} numbers are used; pass numbering='from_0' or 'from_1' if they are "
        "the rows of a table of nodes, or numbering='compact' to leave out the unused ones",
    )
