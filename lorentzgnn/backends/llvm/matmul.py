"""Matrix products of a tall matrix and a narrow one, a tile of registers at a time."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .compiler import made_once
from .language import (
    F32,
    F64,
    FLOATS,
    LANES,
    REGISTERS,
    Array,
    Kernel,
    Value,
    Variable,
    chunks,
    sum_of_lanes,
)
from .launch import TILE, Compiled, Stage, tasks_for
from .memory import empty

SQUARE_ROWS = 6
_ACCUMULATORS = REGISTERS * 3 // 4
_ACROSS = _ACCUMULATORS // SQUARE_ROWS  # registers across a tile
_PANEL = _ACROSS * FLOATS
_PREFETCH_UP_TO = 300  # numbers in a row; the processor follows longer ones by itself


def affine(x: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor, adds: bool) -> Stage:
    """Writes ``x @ weight.T + bias`` to ``out``, or ``adds`` it. Both are contiguous."""
    width, depth = weight.shape
    size = -(-width // _PANEL) * _PANEL * (depth + 1)
    packed, blocks = empty((size + depth + 1,), x), -(-width // FLOATS)
    layout = width, depth, *weight.stride(), 0 if bias is None else bias.stride(0), size
    _pack()(blocks, 2 * depth * FLOATS, weight, bias, packed, *layout)
    return _affine(depth, width, adds).stage(_cost(depth, width), x, packed, out)


def outer_sums(grad: Tensor, x: Tensor, of_weight: Tensor, of_bias: Tensor) -> Stage:
    """Writes ``grad.T @ x`` and the sum of ``grad``'s rows. Each task sums its own share."""
    height, width = of_weight.shape
    cost, kernel = _cost(height, width), _outer_sums(height, width)
    tasks = tasks_for(x.numel() // width, cost, 4 * height * width)
    results = of_weight, of_bias
    if tasks == 1:
        stage = kernel.stage(cost, grad, x, *results, True)
        stage.tasks = 1
        return stage
    sums = [empty((tasks, *out.shape), x).zero_() for out in results]
    stage = kernel.stage(cost, grad, x, *sums, False)

    def add_up() -> None:
        for partial, out in zip(sums, results, strict=True):
            torch.sum(partial, 0, out=out)

    stage.tasks, stage.finish = tasks, add_up
    return stage


def square_matmul(adj: Tensor, x: Tensor, backward: bool) -> Tensor:
    """``adj @ x`` summed in float64, or for the ``backward`` pass ``adj.mT @ x`` in float32."""
    (count, width), out = x.shape[-2:], empty(x.shape, x)
    blocks = -(-count // SQUARE_ROWS)
    units = x.numel() // (count * width) * blocks
    kernel = _square(width, backward)
    kernel(units, count * width, adj.contiguous(), x.contiguous(), out, count, blocks)
    return out


def _cost(depth: int, width: int) -> int:
    return depth + width + depth * width // 32


def _odd_one(width: int) -> int:
    """1 if the last column would have a register to itself, as with a time: it goes apart."""
    return int(width > FLOATS and width % FLOATS == 1)


def _height(across: int) -> int:
    """How many rows of so many registers the accumulators hold."""
    return next(rows for rows in (12, 8, 6) if rows * across <= _ACCUMULATORS)


def _tile(
    kernel: Kernel,
    start: Sequence[Sequence[Value]],
    depth: Value | int,
    left: Callable[[int, Value], Value],
    right: Callable[[Value], list[Value]],
) -> list[list[Value]]:
    """start[r] + Σ over k < depth of the number left(r, k) times the registers right(k)."""
    sums = [[Variable(value) for value in row] for row in start]
    with kernel.loop(0, depth) as k:
        registers = right(k)
        for r, accumulators in enumerate(sums):
            factor = left(r, k).splat(FLOATS)
            for accumulator, register in zip(accumulators, registers, strict=True):
                accumulator.add(register * factor.first(register.lanes or 1))
    return [[accumulator.get() for accumulator in row] for row in sums]


@made_once
def _pack() -> Compiled:
    """The weights as ``[panels, depth + 1, _PANEL]``, with the bias last; then their last row."""
    kernel = Kernel()
    w, bias, out = (kernel.array(torch.float32) for _ in range(3))
    width, depth, j_stride, k_stride, bias_stride, size = (kernel.integer() for _ in range(6))
    zero = kernel.constant(0, F32)
    with kernel.rows() as block, kernel.loop(block * FLOATS, block * FLOATS + FLOATS) as j:
        column = out + j / _PANEL * _PANEL * (depth + 1) + (j & (_PANEL - 1))
        row, exists = w + j.minimum(width - 1) * j_stride, j < width
        with kernel.loop(0, depth) as k:
            column[k * _PANEL] = exists.select(row[k * k_stride], zero)
        column[depth * _PANEL] = zero
        with kernel.when(exists & bias.is_given()):
            column[depth * _PANEL] = bias[j * bias_stride]
        with kernel.when(j.equals(width - 1)), kernel.loop(0, depth + 1) as k:
            out[size + k] = column[k * _PANEL]
    return kernel.compile()


@made_once
def _affine(depth: int, width: int, adds: bool) -> Compiled:
    kernel = Kernel()
    x, w, out = (kernel.array(torch.float32) for _ in range(3))

    def write(target: Array, at: int, value: Value) -> None:
        target[at] = value + target.load(at, value.lanes) if adds else value

    def sweep(first: Value, stop: Value, left: Value | int, across: int, height: int) -> None:
        pieces, panel = chunks(across, FLOATS), w + left * (depth + 1)

        def right(k: Value | int) -> list[Value]:
            return [(panel + k * _PANEL).load(at, FLOATS) for at, _ in pieces]

        with kernel.loop(first, stop, height) as row:
            source, target = x + row * depth, out + row * width + left
            if depth <= _PREFETCH_UP_TO and height > 1:
                coming = source + 2 * height * depth
                with kernel.loop(0, height * depth, 32) as ahead:
                    (coming + ahead).prefetch(32, whole=False)
            tile = _tile(
                kernel, [right(depth)] * height, depth, lambda r, k: (source + k)[r * depth], right
            )
            for r, sums in enumerate(tile):
                for value, (at, lanes) in zip(sums, pieces, strict=True):
                    write(target, r * width + at, value.first(lanes))

    with kernel.rows(TILE) as first:
        stop = (first + TILE).minimum(kernel.stop)
        for left, across in kernel.along(width - _odd_one(width), _PANEL, 1):
            height = _height(-(-across // FLOATS))
            rest = first + (stop - first) / height * height
            sweep(first, rest, left, across, height)
            sweep(rest, stop, left, across, 1)
        if _odd_one(width):
            last = w + -(-width // _PANEL) * _PANEL * (depth + 1)
            with kernel.loop(first, stop) as row:
                source, total = x + row * depth, Variable(kernel.constant(0, F32, FLOATS))
                for at, lanes in kernel.along(depth, FLOATS, 8):
                    total.add((source.load(at, lanes) * last.load(at, lanes)).widen(FLOATS))
                write(out + row * width, width - 1, sum_of_lanes(total.get()) + last[depth])
    return kernel.compile()


@made_once
def _outer_sums(height: int, width: int) -> Compiled:
    """sums[task] += g.T @ x, and of_rows[task] += the sum of g's rows."""
    kernel = Kernel()
    g, x, sums, of_rows = (kernel.array(torch.float32) for _ in range(4))
    sums, of_rows = sums + kernel.task * (height * width), of_rows + kernel.task * height
    with kernel.when(kernel.integer().differs(0)):  # this one call has all rows
        kernel.zero(sums, height * width)
        kernel.zero(of_rows, height)
    panel, odd_column = kernel.scratch(TILE * _PANEL), kernel.scratch(height)

    def sweep(first: Value, depth: Value, left: Value | int, across: int) -> None:
        pieces = chunks(across, FLOATS)
        rows, stride = _height(len(pieces)), len(pieces) * FLOATS

        def add_tile(top: Value | int, rows: int) -> None:
            source = g + first * height + top
            # This tile prefetches so many rows of the next block.
            share = -(-TILE // height)
            coming = first + TILE + top * share
            with kernel.loop(coming, coming + share * rows) as k:
                (x + k * width + left).prefetch(across)
            tile = _tile(
                kernel,
                [[kernel.constant(0, F32, FLOATS)] * len(pieces)] * rows,
                depth,
                lambda r, k: (source + k * height)[r],
                lambda k: [(panel + k * stride).load(at, FLOATS) for at, _ in pieces],
            )
            cells = sums + top * width + left
            for r, values in enumerate(tile):
                for value, (at, lanes) in zip(values, pieces, strict=True):
                    cells[r * width + at] = value.first(lanes) + cells.load(r * width + at, lanes)

        with kernel.loop(0, depth) as k:  # an aligned copy, which every tile then reads
            for at, lanes in pieces:
                row = x + (first + k) * width + left
                (panel + k * stride)[at] = row.load(at, lanes).widen(FLOATS)
        whole = height // rows * rows
        if whole:
            with kernel.loop(0, whole, rows) as top:
                add_tile(top, rows)
        if whole < height:
            add_tile(whole, height - whole)

    with kernel.rows(TILE) as first:
        depth = (kernel.stop - first).minimum(TILE)
        for at, lanes in kernel.along(height, 4 * FLOATS, 1):
            plain, weighted = (Variable(kernel.constant(0, F32, lanes)) for _ in range(2))
            with kernel.loop(first, first + depth) as k:
                values = (g + k * height).load(at, lanes)
                plain.add(values)
                weighted.add(values * x[k * width + (width - 1)])
            of_rows[at] = plain.get() + of_rows.load(at, lanes)
            if _odd_one(width):
                odd_column[at] = weighted.get()
        if _odd_one(width):
            with kernel.loop(0, height) as r:
                sums[r * width + (width - 1)] += odd_column[r]
        for left, across in kernel.along(width - _odd_one(width), _PANEL, 1):
            sweep(first, depth, left, across)
    return kernel.compile()


@made_once
def _square(width: int, backward: bool) -> Compiled:
    """out = a @ x in float64, or a.mT @ x in float32, for ``[batch, count, count or width]``."""
    kernel = Kernel()
    a, x, out = (kernel.array(torch.float32) for _ in range(3))
    count, blocks = kernel.integer(), kernel.integer()
    element, lanes = (F32, FLOATS) if backward else (F64, LANES)

    def sweep(batch: Value, rows: list[Value], left: Value | int, across: int) -> None:
        matrix, pieces = a + batch * count * count, chunks(across, lanes)
        source, target = (array + batch * count * width + left for array in (x, out))
        starts = [matrix + (row if backward else row * count) for row in rows]
        tile = _tile(
            kernel,
            [[kernel.constant(0, element, n) for _, n in pieces]] * len(rows),
            count,
            lambda r, k: starts[r][k * count if backward else k].to(element),
            lambda k: [(source + k * width).load(*piece).to(element) for piece in pieces],
        )
        for row, sums in zip(rows, tile, strict=True):
            for value, (at, _) in zip(sums, pieces, strict=True):
                target[row * width + at] = value

    with kernel.rows() as unit:
        batch = unit / blocks
        top = (unit - batch * blocks) * SQUARE_ROWS
        rows = [(top + r).minimum(count - 1) for r in range(SQUARE_ROWS)]
        for left, across in kernel.along(width, _ACROSS * lanes, 1):
            sweep(batch, rows, left, across)
    return kernel.compile()
