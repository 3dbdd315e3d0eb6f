"""The steps of a formula's record, on a tile of consecutive rows.

The work alternates. A sweep goes along each row, and ends in its sums. Then the scalar maths that
follows from them is done in float64 for the whole tile, with a lane for each row. So neither kind
of work leaves lanes empty, and a kernel's size does not grow with the width.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..trace import TracedRow, in_order, in_parts
from .elementary import exp, log
from .language import F32, F64, FLOATS, LANES, Array, Kernel, Value, Variable, sum_of_lanes

_FOR_EACH_COORDINATE: dict[str, Callable[..., Value]] = {
    "add": Value.__add__,
    "sub": Value.__sub__,
    "mul": Value.__mul__,
    "div": Value.__truediv__,
    "lt": Value.__lt__,
    "le": Value.__le__,
    "gt": Value.__gt__,
    "eq": Value.equals,
    "ne": Value.differs,
    "accumulate": Value.accumulate,
    "where": Value.select,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "exp": exp,
    "log": log,
    "same": lambda x: x,
}
_SHARED = -1  # the round of a value that is the same for all rows, and is computed before them


class Place(NamedTuple):
    """Where a row lies.

    Attributes:
        address: Of the row with this number.
        is_shared: All rows have the same address.
        adds: What is written here is added to what it holds.
        streams: The rows follow one another, so later ones can be fetched early.
    """

    address: Callable[[Value], Array]
    is_shared: bool = False
    adds: bool = False
    streams: bool = False


class _Store(NamedTuple):
    place: Place
    offset: int
    part: TracedRow


def _operands_along_row(step: TracedRow) -> Sequence[TracedRow]:
    return step.args if step.width > 1 else ()


def _like(value: Value, step: TracedRow) -> Value:
    """A number in the precision of ``step``; a condition as it is."""
    return value.to(F64 if step.is_double else F32) if value.is_real else value


class Tiles:
    """Writes ``outputs``, from ``given`` numbers and rows, into a kernel."""

    def __init__(
        self,
        kernel: Kernel,
        given: Mapping[TracedRow, Place | Value],
        outputs: Sequence[tuple[Place, TracedRow]],
    ) -> None:
        self.kernel, self.given = kernel, given
        parts = in_parts([row for _, row in outputs])
        self.stores = [
            _Store(place, offset, part)
            for (place, _), row in zip(outputs, parts, strict=True)
            for offset, part in row
        ]
        self.steps = in_order(store.part for store in self.stores)
        self.size = 16 if max(step.width for step in self.steps) <= 128 else 8
        self.round: dict[TracedRow, int] = {}  # in which a column is computed, or a body can be
        self.shared: dict[TracedRow, Value] = {}
        self.columns: dict[TracedRow, Array] = {}  # those that outlive their round, for each row
        self._schedule()

    def _schedule(self) -> None:
        for step in self.steps:
            if step.op == "input":
                source = self.given[step.value[0]]
                is_shared = isinstance(source, Value) or source.is_shared
                self.round[step] = _SHARED if is_shared else 0
            else:
                when = self._readable_from if step.width > 1 else self.round.__getitem__
                self.round[step] = max(map(when, step.args), default=_SHARED)
        kept = [store.part for store in self.stores if store.part.op != "input"]
        for step in self.steps:
            if step.width > 1:
                kept += (x for x in step.args if x.op != "input")
            else:
                kept += (
                    x
                    for x in step.args
                    if x.op in ("input", "sum") or self.round[x] < self.round[step]
                )
        for step in dict.fromkeys(kept):
            if step.width == 1 and self.round[step] != _SHARED:
                self.columns[step] = self.kernel.scratch(self.size, F64)

    def _readable_from(self, step: TracedRow) -> int:
        """The first sweep that can use this value."""
        is_computed = step.width == 1 and step.op != "input" and self.round[step] != _SHARED
        return self.round[step] + is_computed

    def write(self, start: Value, stop: Value) -> None:
        """For the rows from ``start`` up to ``stop``."""
        kernel, rounds = self.kernel, defaultdict(list)
        for step in self.steps:
            if step.width == 1:
                rounds[self.round[step]].append(step)
        with kernel.when(start < stop):
            for step in rounds[_SHARED]:
                self.shared[step] = self._shared_column(step, start)
            last = max(0, *(self._readable_from(store.part) for store in self.stores))
            with kernel.loop(start, stop, self.size) as first:
                count = (stop - first).minimum(self.size)
                for number in range(last):
                    self._round(rounds[number], first, count)
                with kernel.loop(0, count) as r:
                    self._store_row(first + r, r)

    def _shared_column(self, step: TracedRow, row: Value) -> Value:
        if step.op == "constant":
            return self.kernel.constant(step.value)
        if step.op == "input":
            source = self.given[step.value[0]]
            return source if isinstance(source, Value) else self._input(step, row)[0].to(F64)
        if step.op == "sum":
            return self._sums([step], row, row)[step]
        return _FOR_EACH_COORDINATE[step.op](*(self.shared[x] for x in step.args))

    def _round(self, steps: list[TracedRow], first: Value, count: Value) -> None:
        sums = [step for step in steps if step.op == "sum"]
        read = [step for step in steps if step.op == "input" and step in self.columns]
        with self.kernel.loop(0, count) as r:
            found = {step: self._input(step, first + r)[0] for step in read}
            for step, value in (found | self._sums(sums, first + r, r)).items():
                self.columns[step][r] = value
        # Lanes beyond the last row compute on stale numbers, which nothing reads.
        with self.kernel.loop(0, count, LANES) as r:
            values: dict[TracedRow, Value] = {}
            for step in steps:
                if step.op in _FOR_EACH_COORDINATE:
                    values |= {x: self._column(x, r, LANES) for x in step.args if x not in values}
                    values[step] = _FOR_EACH_COORDINATE[step.op](*(values[x] for x in step.args))
                    if step in self.columns:
                        ones = self.kernel.constant(1, F64, LANES)
                        value = values[step]
                        self.columns[step][r] = (
                            value.select(ones, 0) if step.is_condition else value
                        )

    def _input(self, step: TracedRow, row: Value) -> Array:
        source, offset = step.value
        place = self.given[source]
        assert isinstance(place, Place)
        return place.address(row) + offset

    def _column(self, step: TracedRow, r: Value, lanes: int | None = None) -> Value:
        if step in self.shared:
            return self.shared[step].splat(lanes) if lanes else self.shared[step]
        value = self.columns[step].load(r, lanes)
        return value > 0.0 if step.is_condition else value

    def _scalar(self, step: TracedRow, row: Value, r: Value) -> Value:
        if step.op == "input" and step not in self.shared:
            return self._input(step, row)[0].to(F64)
        return self._column(step, r)

    def _sweep(
        self, bodies: Sequence[TracedRow], row: Value, r: Value
    ) -> Iterator[tuple[Mapping[TracedRow, Value], Value | int]]:
        """Go along one row: each stretch of these ``bodies``, all of one width, and its offset."""
        steps = in_order(bodies, (), _operands_along_row)
        columns = {x: self._scalar(x, row, r) for x in steps if x.width == 1}
        wide = [x for x in steps if x.width > 1]
        arrays = {x: self._input(x, row) for x in wide if x.op == "input"}
        spread = {
            (x, step.is_double): _like(columns[x], step).splat(FLOATS)
            for step in wide
            for x in step.args
            if x in columns
        }
        for at, lanes in self.kernel.along(bodies[0].width):
            values = {x: _like(array.load(at, lanes), x) for x, array in arrays.items()}
            for step in wide:
                if step not in arrays:
                    operands = (
                        spread[x, step.is_double].first(lanes)
                        if x in columns
                        else _like(values[x], step)
                        for x in step.args
                    )
                    values[step] = _FOR_EACH_COORDINATE[step.op](*operands)
            yield values, at

    def _sums(self, sums: Sequence[TracedRow], row: Value, r: Value) -> dict[TracedRow, Value]:
        found: dict[TracedRow, Value] = {}
        for width in sorted({step.args[0].width for step in sums}):
            found |= self._sums_of_width([x for x in sums if x.args[0].width == width], row, r)
        return found

    def _sums_of_width(self, sums: list[TracedRow], row: Value, r: Value) -> dict[TracedRow, Value]:
        bodies = [step.args[0] for step in sums]
        lanes = min(1 << (bodies[0].width - 1).bit_length(), FLOATS)
        totals = [Variable(_like(self.kernel.constant(0, F64, lanes), x)) for x in bodies]
        for values, _ in self._sweep(bodies, row, r):
            for total, body in zip(totals, bodies, strict=True):
                total.add(values[body].widen(lanes))
        return {x: sum_of_lanes(t.get()).to(F64) for x, t in zip(sums, totals, strict=True)}

    def _store_row(self, row: Value, r: Value) -> None:
        def write(store: _Store, target: Array, at: Value | int, value: Value) -> None:
            target[at] = target.load(at, value.lanes) + value.to(F64) if store.place.adds else value

        # Memory would stand idle during the scalar maths, so ask for the next tile now.
        parts = [(self.given[x.value[0]], x.value[1], x) for x in self.steps if x.op == "input"]
        for place, width in {
            place: at + x.width for place, at, x in (*parts, *self.stores)
        }.items():
            if isinstance(place, Place) and place.streams:
                place.address(row + self.size).prefetch(width, whole=False)
        by_width = defaultdict(list)
        for store in self.stores:
            by_width[store.part.width].append((store, store.place.address(row) + store.offset))
        # Columns are read first and written last, so that a result may replace its input.
        columns = [(s, to, self._scalar(s.part, row, r)) for s, to in by_width.pop(1, ())]
        for targets in by_width.values():
            for values, at in self._sweep([store.part for store, _ in targets], row, r):
                for store, target in targets:
                    write(store, target, at, values[store.part])
        for store, target, value in columns:
            write(store, target, 0, value)
