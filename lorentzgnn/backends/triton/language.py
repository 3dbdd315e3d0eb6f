"""What a printed kernel is written with: loads, row formulas, folds over neighbours, and stores."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..trace import TracedRow, in_order
from .bisect import count_up_to
from .compiler import block_rows, kernel_from_source, launch
from .registers import Array, Layout, Place, Printer, operands
from .walk import EACH_PIECE, EDGE, PIECE, PROGRAM, ROW, SOURCE, TARGET, Form, Walk

Combine = Callable[[Sequence[TracedRow], Sequence[TracedRow]], list[TracedRow]]

# How many chunks of a row a thread may hold. The first that fits its registers is taken.
_CHUNKS = 8, 4, 2, 1
_REGISTERS = 128  # of 255, which leaves the compiler room for divisions and addresses
# A program that loops over neighbours is smaller, as all its threads wait for its longest row.
_THREADS, _THREADS_IN_LOOP = 128, 64


def add(a: Sequence[TracedRow], b: Sequence[TracedRow]) -> list[TracedRow]:
    return [new.accumulate(total) for total, new in zip(a, b, strict=True)]


class _Fold(NamedTuple):
    states: list[TracedRow]
    messages: Sequence[TracedRow]
    combine: Combine
    starts: Sequence[float]


class _Store(NamedTuple):
    array: Array
    place: Place
    row: TracedRow


class _Launchable(NamedTuple):
    function: Any
    lanes: int
    threads: int

    def block(self, count: int) -> int:
        return block_rows(count, self.threads // self.lanes, self.lanes)

    def __call__(self, like: Tensor, count: int, *args: Any) -> None:
        block = self.block(count)
        launch(self.function, like, -(-count // block), self.threads, count, *args, BLOCK=block)


class Kernel:
    """A kernel being written. Declare its arguments in the order in which they are passed.

    Each program takes a block of rows. Node i has ``heads`` rows, numbered from ``i * heads``, and
    each hears from the same head of the node's neighbours.
    """

    def __init__(self, name: str, heads: int = 1) -> None:
        self.name, self.heads = name, heads
        self.stores: list[_Store] = []
        self._parameters: list[str] = []
        self._folds: list[_Fold] = []
        self._print = cache(self._printed)

    def array(self, dtype: torch.dtype, width: int, stride: int | None = None) -> Array:
        self._parameters.append(f"a{len(self._parameters)}")
        return Array(self._parameters[-1], dtype, width, width if stride is None else stride)

    def number(self, double: bool) -> TracedRow:
        """The next argument is a Python float."""
        name = f"a{len(self._parameters)}"
        self._parameters.append(f"{name}: tl.float64")
        return TracedRow("input", (), 1, double, name)

    def edges(self) -> None:
        """Each node is an edge, and the next argument the ``edge_index`` that has its ends."""
        self._parameters.append("ends")

    @staticmethod
    def load(array: Array, place: Place, double: bool = False) -> TracedRow:
        is_double = double or array.dtype == torch.float64
        return TracedRow("input", (), array.width, is_double, (array, place))

    def store(self, row: TracedRow, dtype: torch.dtype, place: Place = ROW) -> None:
        """Write ``row`` to the next argument."""
        self.stores.append(_Store(self.array(dtype, row.width), place, row))

    def fold(
        self,
        messages: Sequence[TracedRow],
        combine: Combine = add,
        starts: Sequence[float] = (0.0,),
    ) -> list[TracedRow]:
        """The ``messages`` of each row's neighbours, combined in a fixed order."""
        states = [TracedRow("input", (), x.width, x.is_double) for x in messages]
        self._folds.append(_Fold(states, messages, combine, starts))
        return states

    @cached_property
    def has_loop(self) -> bool:
        """Whether anything that the finished kernel stores comes from the neighbours."""
        return bool(self._needed_folds()) or any(store.place == EDGE for store in self.stores)

    def _needed_folds(self) -> list[_Fold]:
        needed = set(in_order(store.row for store in self.stores))
        return [fold for fold in self._folds if needed.intersection(fold.states)]

    def __call__(self, nodes: int, walk: Walk | None, *args: Any) -> None:
        """Run over ``nodes``. The last argument is a tensor, and all tensors are contiguous."""
        form = None if walk is None else walk.form()
        (whole, pieces, partials), like = self._print(form), args[-1]
        if walk is not None:
            args = (*args, *walk.arguments(nodes))
        if walk is not None and pieces is not None:
            count = len(walk.column) // walk.piece * self.heads
            args = (*args, *(like.new_empty((count, x.width), dtype=x.dtype) for x in partials))
            pieces(like, count, *args)
        whole(like, nodes * self.heads, *args)

    def programs(self, rows: int) -> int:
        """How many programs run over so many rows, where there is no walk."""
        return -(-rows // self._print(None)[0].block(rows))

    def _printed(self, form: Form | None) -> tuple[_Launchable, _Launchable | None, list[Array]]:
        """The kernel, the one that comes first if there are hubs, and the arrays between them."""
        folds = self._needed_folds()
        states = [state for fold in folds for state in fold.states] if form and form.hubs else []
        partials = {
            state: Array(f"p{k}", _dtype(state), state.width, state.width)
            for k, state in enumerate(states)
        }
        parameters = [*self._parameters, *(form.parameters() if form else ())]
        parameters += [array.name for array in partials.values()]
        program = _Program(self.heads, form, folds, self.stores, partials, parameters)
        pieces = program.compile(f"{self.name}_of_hubs", True) if form and form.hubs else None
        return program.compile(self.name, False), pieces, list(partials.values())


def _dtype(row: TracedRow) -> torch.dtype:
    return torch.float64 if row.is_double else torch.float32


class _Program(NamedTuple):
    """A kernel's parts in order: what precedes the loop over neighbours, the loop, the rest."""

    heads: int
    form: Form | None
    folds: list[_Fold]
    stores: list[_Store]
    partials: dict[TracedRow, Array]
    parameters: list[str]

    def compile(self, name: str, of_pieces: bool) -> _Launchable:
        results = [x for fold in self.folds for x in (*fold.states, *fold.messages)]
        steps = in_order([*results, *(store.row for store in self.stores)])
        alike = [pair for x in self.folds for pair in zip(x.states, x.messages, strict=True)]
        for chunks in _CHUNKS:
            printer = Printer(Layout(steps, alike, chunks))
            self._write(printer, of_pieces)
            if printer.registers() <= _REGISTERS:
                break
        parameters = ", ".join(["count: tl.int64", *self.parameters, "BLOCK: tl.constexpr"])
        source = "\n    ".join([f"def {name}({parameters}):", *printer.lines]) + "\n"
        lanes = printer.layout.lanes
        threads = max(_THREADS if self.form is None else _THREADS_IN_LOOP, lanes)
        return _Launchable(
            kernel_from_source(name, source, count_up_to=count_up_to), lanes, threads
        )

    def _write(self, printer: Printer, of_pieces: bool) -> None:
        printer.write(
            "unit = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]",
            "valid = unit < count",
        )
        last = [store for store in self.stores if store.place != EDGE]
        if self.form is None:
            printer.write("row = unit", *(self._ends() if "ends" in self.parameters else ()))
        else:
            lines = (self.form.of_pieces if of_pieces else self.form.of_rows)(self.heads)
            printer.write(f"head = unit % {self.heads}", *lines)
            self._fold_neighbours(printer, self.form)
        if of_pieces:
            last = [_Store(array, PIECE, state) for state, array in self.partials.items()]
        elif self.partials:
            self._fold_pieces(printer)
        for store in last:
            printer.evaluate([store.row])
            (printer.store_sum if store.place == PROGRAM else printer.store)(*store)

    def _ends(self) -> list[str]:
        heads = self.heads
        return [
            f"{end.row} = tl.load(ends + ({side} * count + unit) // {heads}, valid, 0)"
            f".to(tl.int64) * {heads} + unit % {heads}"
            for side, end in enumerate((SOURCE, TARGET))
        ]

    def _fold_neighbours(self, printer: Printer, form: Form) -> None:
        updates = [fold.combine(fold.states, fold.messages) for fold in self.folds]
        stores = [store for store in self.stores if store.place == EDGE]
        results = [*(x for update in updates for x in update), *(store.row for store in stores)]
        printer.evaluate(self._same_for_all_neighbours(results))
        for fold in self.folds:
            for state, start in zip(fold.states, fold.starts, strict=True):
                printer.start(state, start)
        with printer.loop("length"):
            printer.write(*form.of_step(self.heads))
            printer.evaluate(results)
            for store in stores:
                printer.store(*store)
            for fold, update in zip(self.folds, updates, strict=True):
                printer.update(fold.states, update)

    def _same_for_all_neighbours(self, results: list[TracedRow]) -> list[TracedRow]:
        varying = {state for fold in self.folds for state in fold.states}
        steps = in_order(results, (), operands)
        for step in steps:
            is_gathered = isinstance(step.value, tuple) and step.value[1] != ROW
            if is_gathered or varying.intersection(operands(step)):
                varying.add(step)
        return [step for step in steps if step not in varying]

    def _fold_pieces(self, printer: Printer) -> None:
        with printer.loop("pieces"):
            printer.write(f"each_piece = (first_piece + step) * {self.heads} + head")
            for fold in self.folds:
                parts = [Kernel.load(self.partials[state], EACH_PIECE) for state in fold.states]
                for part, state in zip(parts, fold.states, strict=True):
                    printer.layout.spans[part] = printer.layout.spans[state]
                update = fold.combine(fold.states, parts)
                printer.evaluate(update)
                printer.update(fold.states, update)
