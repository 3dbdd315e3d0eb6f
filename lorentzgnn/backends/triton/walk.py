"""How a printed kernel finds each row's neighbours."""

from typing import Any, NamedTuple

from torch import Tensor

from .registers import Place

ROW = Place("row", "valid")
NEIGHBOUR, EDGE = Place("neighbour", "active"), Place("edge", "active")  # within the loop
PIECE, EACH_PIECE = Place("unit", "valid"), Place("each_piece", "active")  # a hub's partial sums
SOURCE, TARGET = Place("source", "valid"), Place("target", "valid")  # where a row is an edge
PROGRAM = Place("tl.program_id(0).to(tl.int64)", "valid")  # the sum over a program's rows


class Form(NamedTuple):
    """Which parts a walk has. A kernel is printed for each form that it meets."""

    start: bool
    stop: bool
    edge: bool
    order: bool
    hubs: bool

    def parameters(self) -> list[str]:
        arrays = zip(("starts", "stops", "edges", "order"), self, strict=False)
        sizes = ["nodes: tl.int64", "piece: tl.int64"] if self.hubs else []
        return ["columns", *(name for name, present in arrays if present), *sizes]

    def of_rows(self, heads: int) -> list[str]:
        """Lines that give each unit its ``row``, ``first`` slot and ``length``."""
        lines = [f"node = unit // {heads}"]
        if self.order:
            lines.append("node = tl.load(order + node, valid, 0).to(tl.int64)")
        lines.append(f"row = node * {heads} + head")
        if not self.start:
            return [*lines, "first = node", "length = valid.to(tl.int32)"]
        lines += self._slots()
        if self.hubs:  # their slots have been summed already, a piece at a time
            lines += [
                "pieces = tl.where(length >= 2 * piece, length // piece, 0)",
                "length = tl.where(pieces > 0, 0, length)",
                "first_piece = first // piece",
            ]
        return lines

    def of_pieces(self, heads: int) -> list[str]:
        """Like :meth:`of_rows`, where a unit is a piece of a hub, if one has its number.

        A hub's pieces have ``piece`` slots each, and the last takes the rest too. The number of a
        piece is its first slot over ``piece``, which no two share, and which needs no table.
        """
        return [
            f"covered = (unit // {heads} + 1) * piece - 1",
            "node = count_up_to(starts, nodes, covered) - 1",
            f"row = node * {heads} + head",
            *self._slots(),
            "part = (covered - first) // piece",
            "pieces = length // piece",
            "valid = valid & (pieces >= 2) & (part < pieces)",
            "first = first + part * piece",
            "length = tl.where(part == pieces - 1, length - part * piece, piece)",
            "length = tl.where(valid, length, 0)",
        ]

    def _slots(self) -> list[str]:
        stops = "stops" if self.stop else "starts + 1"
        return [
            "first = tl.load(starts + node, valid, 0).to(tl.int64)",
            f"length = tl.load({stops} + node, valid, 0) - first",
        ]

    def of_step(self, heads: int) -> list[str]:
        """Lines that give each row its ``neighbour`` and ``edge`` at this step of the loop."""
        lines = ["column = tl.load(columns + first + step, active, 0).to(tl.int64)"]
        if self.stop:
            lines.append("active = active & (column != node)")
        lines.append(f"neighbour = column * {heads} + head")
        if self.edge:
            lines.append(
                f"edge = tl.load(edges + first + step, active, 0).to(tl.int64) * {heads} + head"
            )
        return lines


class Walk(NamedTuple):
    """Node i has the slots from ``start[i]`` up to ``start[i + 1]``, each with a ``column``.

    Attributes:
        start: If ``None``, node i has slot i alone.
        stop: Ends the slots instead. They may then overlap, and a node skips itself among them.
        edge: The edge in each slot.
        order: In which to take the nodes, so that a program's rows have like numbers of slots.
        piece: If not 0, a node with twice as many slots is a hub, and is split across programs.
    """

    column: Tensor
    start: Tensor | None = None
    stop: Tensor | None = None
    edge: Tensor | None = None
    order: Tensor | None = None
    piece: int = 0

    def form(self) -> Form:
        _, start, stop, edge, order, piece = self
        return Form(
            start is not None, stop is not None, edge is not None, order is not None, piece > 0
        )

    def arguments(self, nodes: int) -> list[Any]:
        arrays = [x for x in self[:-1] if x is not None]
        return [*arrays, nodes, self.piece] if self.piece else arrays
