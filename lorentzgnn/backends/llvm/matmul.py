"""Matrix products of a tall matrix and a narrow one, a tile of registers at a time."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from .compiler import Compiled
from .language import F32, F64, FLOATS, MAX_WIDTH, Array, Kernel, Value, Variable, chunks
from .memory import empty

Piece = tuple[int, int]

SQUARE_ROWS = 6
UNIT_ROWS = 96  # of the tall matrix, which stay in cache while the narrow one passes over them
_ACCUMULATORS = 25  # of 32 registers

# torch sends float32 products to MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses
# it, but compiles and keeps a kernel for every new number of rows, which graph batches always have.
_HAS_WIDE_REGISTERS = torch.backends.cpu.get_cpu_capability() == "AVX512"
_KERNEL_FROM = 1 << 21  # multiplications; below this, setting up costs more than it saves
_MAX_WEIGHTS = 1 << 20  # beyond this they leave the cache, and need a BLAS's blocking


def beats_blas(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    return (
        _HAS_WIDE_REGISTERS
        and x.numel() * weight.size(0) >= _KERNEL_FROM
        and x.dtype == weight.dtype == torch.float32
        and x.shape[-1:] == weight.shape[1:]
        and x.numel() >= 4 * UNIT_ROWS * x.size(-1)
        and weight.numel() <= _MAX_WEIGHTS
        and max(weight.shape) <= MAX_WIDTH
        and not torch.is_autocast_enabled("cpu")
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    (width, depth), out = weight.shape, empty((*x.shape[:-1], weight.size(0)), x)
    packed, rows = weight.new_zeros(depth + 1, _padded_width(width)), x.numel() // depth
    layout = width, depth, *weight.stride(), packed.size(1)
    _copy_transposed()(-(-depth // FLOATS), width * FLOATS, weight, packed, *layout)
    if bias is not None:
        packed[depth, :width] = bias
    kernel = _affine(depth, width)
    kernel(-(-rows // UNIT_ROWS), 4 * weight.numel(), x.contiguous(), packed, out, rows)
    return out


def weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """``grad.T @ x``. Each thread sums its own share of the rows."""
    (rows, height), width = grad.shape, x.size(1)
    parts = torch.get_num_threads()
    span, sums = -(-rows // parts), x.new_zeros(parts, height, _padded_width(width))
    kernel = _outer_sums(height, width)
    kernel(parts, span * height * width // 32, grad.contiguous(), x.contiguous(), sums, rows, span)
    return sums[..., :width].sum(0)


def square_matmul(adj: Tensor, x: Tensor, backward: bool) -> Tensor:
    """``adj @ x`` summed in float64, or for the ``backward`` pass ``adj.mT @ x`` in float32."""
    (count, width), out = x.shape[-2:], empty(x.shape, x)
    blocks = -(-count // SQUARE_ROWS)
    units = x.numel() // (count * width) * blocks
    kernel = _square(width, backward)
    kernel(units, count * width, adj.contiguous(), x.contiguous(), out, count, blocks)
    return out


def _groups(pieces: list[Piece], most: int) -> list[list[Piece]]:
    """Split a row's registers evenly into groups of at most ``most``."""
    size = -(-len(pieces) // -(-len(pieces) // most))
    return [pieces[first : first + size] for first in range(0, len(pieces), size)]


def _tile_shapes(width: int) -> list[tuple[list[Piece], int]]:
    """Each group of a float32 row's registers, and how many such rows the accumulators hold."""
    pieces = chunks(width, FLOATS)
    groups = _groups(pieces, 5 if len(pieces) == 5 else 4)
    return [(group, min(_ACCUMULATORS // len(group), 12)) for group in groups]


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
                accumulator.add(register * factor.shuffle(range(register.lanes or 1)))
    return [[accumulator.get() for accumulator in row] for row in sums]


def _padded_width(width: int) -> int:
    """An odd number of whole registers, so that a column's entries spread over the cache."""
    return (-(-width // FLOATS) | 1) * FLOATS


@cache
def _copy_transposed() -> Compiled:
    """out[k, j] = w[j, k], for any strides. A unit of work is one cache line of k."""
    kernel = Kernel()
    w, out = kernel.array(torch.float32), kernel.array(torch.float32)
    width, depth, j_stride, k_stride, out_stride = (kernel.integer() for _ in range(5))
    with kernel.rows() as line, kernel.loop(0, width) as j:
        for offset in range(FLOATS):
            k = (line * FLOATS + offset).minimum(depth - 1)
            out[k * out_stride + j] = w[j * j_stride + k * k_stride]
    return kernel.compile()


@cache
def _affine(depth: int, width: int) -> Compiled:
    """out = x @ w[:-1] + w[-1]. ``w`` has the padded width, and ``x`` at least UNIT_ROWS rows."""
    kernel = Kernel()
    x, w, out = (kernel.array(torch.float32) for _ in range(3))
    count, stride = kernel.integer(), _padded_width(width)

    def sweep(top: Value, group: list[Piece], height: int) -> None:
        def right(k: Value | int) -> list[Value]:
            return [(w + k * stride).load(at, FLOATS) for at, _ in group]

        with kernel.loop(top, (top + UNIT_ROWS).minimum(count), height) as row:
            row = row.minimum(count - height)  # the last tile overlaps, and writes the same again
            source, target = x + row * depth, out + row * width
            tile = _tile(
                kernel, [right(depth)] * height, depth, lambda r, k: (source + k)[r * depth], right
            )
            for r, sums in enumerate(tile):
                for value, (at, lanes) in zip(sums, group, strict=True):
                    target[r * width + at] = value.shuffle(range(lanes))

    with kernel.rows() as unit:
        for group, height in _tile_shapes(width):
            sweep(unit * UNIT_ROWS, group, height)
    return kernel.compile()


@cache
def _outer_sums(height: int, width: int) -> Compiled:
    """out[part] += g.T @ x over that part's ``span`` rows; ``out`` has the padded width."""
    kernel = Kernel()
    g, x, out = (kernel.array(torch.float32) for _ in range(3))
    count, span = kernel.integer(), kernel.integer()
    stride = _padded_width(width)
    panel = kernel.scratch(UNIT_ROWS * 5 * FLOATS)

    def sweep(first: Value, depth: Value, total: Array, group: list[Piece], rows: int) -> None:
        def slots(k: Value) -> list[Array]:
            return [panel + k * (len(group) * FLOATS) + j * FLOATS for j in range(len(group))]

        def add_tile(top: Value | int, rows: int) -> None:
            source = g + first * height + top
            # This tile prefetches so many rows of the next block.
            share = -(-UNIT_ROWS // height) * rows
            coming = first + UNIT_ROWS + top * (share // rows)
            with kernel.loop(coming, coming + share) as k:
                (x + k * width + group[0][0]).prefetch(len(group) * FLOATS)
                if group[0][0] == 0:
                    (g + k * height).prefetch(height)
            cells = [[total + (top + r) * stride + at for at, _ in group] for r in range(rows)]
            tile = _tile(
                kernel,
                [[cell.load(0, FLOATS) for cell in row] for row in cells],
                depth,
                lambda r, k: (source + k * height)[r],
                lambda k: [slot.load(0, FLOATS) for slot in slots(k)],
            )
            for row, sums in zip(cells, tile, strict=True):
                for cell, value in zip(row, sums, strict=True):
                    cell[0] = value

        with kernel.loop(0, depth) as k:  # an aligned copy, which every tile then reads
            for slot, piece in zip(slots(k), group, strict=True):
                slot[0] = (x + (first + k) * width).load(*piece).widen(FLOATS)
        whole = height // rows * rows
        with kernel.loop(0, whole, rows) as top:
            add_tile(top, rows)
        if whole < height:
            add_tile(whole, height - whole)

    with kernel.rows() as part:
        stop = (part * span + span).minimum(count)
        with kernel.loop(part * span, stop, UNIT_ROWS) as first:
            for group, rows in _tile_shapes(width):
                sweep(
                    first,
                    (stop - first).minimum(UNIT_ROWS),
                    out + part * (height * stride),
                    group,
                    rows,
                )
    return kernel.compile()


@cache
def _square(width: int, backward: bool) -> Compiled:
    """out = a @ x in float64, or a.mT @ x in float32, for ``[batch, count, count or width]``."""
    kernel = Kernel()
    a, x, out = (kernel.array(torch.float32) for _ in range(3))
    count, blocks = kernel.integer(), kernel.integer()
    element, pieces = (F32, chunks(width, FLOATS)) if backward else (F64, chunks(width))

    def sweep(batch: Value, rows: list[Value], group: list[Piece]) -> None:
        matrix, source, target = (
            a + batch * count * count,
            x + batch * count * width,
            out + batch * count * width,
        )
        tile = _tile(
            kernel,
            [[kernel.constant(0, element, lanes) for _, lanes in group]] * len(rows),
            count,
            lambda r, k: matrix[k * count + rows[r] if backward else rows[r] * count + k].to(
                element
            ),
            lambda k: [(source + k * width).load(*piece).to(element) for piece in group],
        )
        for row, sums in zip(rows, tile, strict=True):
            for value, (at, _) in zip(sums, group, strict=True):
                target[row * width + at] = value

    with kernel.rows() as unit:
        batch = unit / blocks
        top = (unit - batch * blocks) * SQUARE_ROWS
        for group in _groups(pieces, 4):
            sweep(batch, [(top + r).minimum(count - 1) for r in range(SQUARE_ROWS)], group)
    return kernel.compile()
