"""Kernels over dense rows: distances, close pairs, a decaying scan, dropout."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from .compiler import Compiled
from .language import F32, F64, I32, LANES, Kernel, Variable, chunks, inner_product, sum_lanes

PANEL = 32  # columns of a distance matrix that are computed together
STRIP = 64  # its rows in one unit of work
FLOATS = 16  # in the widest register
SKETCH_WIDTH = 8


def panels(x: Tensor, size: int) -> Tensor:
    """``[..., rows, width]`` as ``[..., panels, width, size]``, padded with zeros."""
    padded = F.pad(x, (0, 0, 0, -x.size(-2) % size))
    return padded.unflatten(-2, (padded.size(-2) // size, size)).transpose(-1, -2).contiguous()


@cache
def scaled_distances(dtype: torch.dtype) -> Compiled:
    """out[i, j] = x[i, 0] y[j, 0] |x[i, 1:] - y[j, 1:]|, from differences, in float64.

    ``y`` comes as ``[batch, panels, width, PANEL]``, and ``out`` is padded to whole panels.
    """
    kernel = Kernel()
    x, y, out = kernel.array(torch.float64), kernel.array(torch.float64), kernel.array(dtype)
    count, width, strips, panels = (kernel.integer() for _ in range(4))
    block, columns = 4, range(0, PANEL, LANES)
    with kernel.rows() as unit:
        panel, strip = unit - unit / panels * panels, unit / panels
        batch = strip / strips
        start = (strip - batch * strips) * STRIP
        others = y + (batch * panels + panel) * width * PANEL
        with kernel.loop(start, (start + STRIP).minimum(count), block) as first:
            rows = [batch * count + (first + k).minimum(count - 1) for k in range(block)]
            sums = [[Variable(kernel.constant(0, F64, LANES)) for _ in columns] for _ in rows]
            with kernel.loop(1, width) as d:
                theirs = [others.load(d * PANEL + at, LANES) for at in columns]
                for row, accumulators in zip(rows, sums, strict=True):
                    for accumulator, coordinate in zip(accumulators, theirs, strict=True):
                        difference = coordinate - x[row * width + d]
                        accumulator.add(difference * difference)
            for row, accumulators in zip(rows, sums, strict=True):
                for accumulator, at in zip(accumulators, columns, strict=True):
                    scale = others.load(at, LANES) * x[row * width]
                    target = (row * panels + panel) * PANEL + at
                    out[target] = accumulator.get().intrinsic("sqrt") * scale
    return kernel.compile()


@cache
def close_pairs(width: int) -> Compiled:
    """For each row, list the later rows before ``end[i]`` that lie within a radius.

    A narrow ``sketch`` of the rows, ``[panels, SKETCH_WIDTH, FLOATS]``, rules out nearly all pairs.
    A row stops searching once its list is full.
    """
    kernel = Kernel()
    x, sketch = kernel.array(torch.float32), kernel.array(torch.float32)
    end, found, counts = (kernel.array(torch.int64) for _ in range(3))
    capacity, squared_radius = kernel.integer(), kernel.real().to(F32)
    pieces = chunks(width, FLOATS)
    with kernel.rows() as i:
        own_panel = sketch + i / FLOATS * (FLOATS * SKETCH_WIDTH) + (i & (FLOATS - 1))
        own = [own_panel[d * FLOATS] for d in range(SKETCH_WIDTH)]
        count = Variable(i.like(0))
        with kernel.loop((i + 1) & -FLOATS, end[i], FLOATS) as first:
            panel = sketch + first * SKETCH_WIDTH
            gaps = [panel.load(d * FLOATS, FLOATS) - own[d] for d in range(SKETCH_WIDTH)]
            hits = (inner_product(gaps, gaps) <= squared_radius).bits()
            with (
                kernel.when((hits > 0) & (count.get() < capacity)),
                kernel.loop(first.maximum(i + 1), (first + FLOATS).minimum(end[i])) as j,
                kernel.when((((hits >> (j - first)) & 1) > 0) & (count.get() < capacity)),
            ):
                gaps = [x.load(i * width + at, n) - x.load(j * width + at, n) for at, n in pieces]
                with kernel.when(sum_lanes([inner_product(gaps, gaps)])[0] <= squared_radius):
                    found[i * capacity + count.get()] = j
                    count.set(count.get() + 1)
        counts[i] = count.get()
    return kernel.compile()


@cache
def scan(dtype: torch.dtype, width: int, reverse: bool) -> Compiled:
    """out[i] = x[i] + decay out[i - 1] within each segment of ``ptr``, or from the other end."""
    kernel = Kernel()
    ptr, x, out = kernel.array(torch.int64), kernel.array(dtype), kernel.array(dtype)
    decay = kernel.real()
    with kernel.rows() as segment:
        start, stop = ptr[segment], ptr[segment + 1]
        states = [(at, Variable(kernel.constant(0, F64, n))) for at, n in chunks(width)]
        with kernel.loop(start, stop) as step:
            row = (start + stop - 1 - step if reverse else step) * width
            for at, state in states:
                carried = state.get() * decay
                state.set(carried.accumulate(x.load(row + at, carried.lanes).to(F64)))
                out[row + at] = state.get()
    return kernel.compile()


@cache
def dropout(dtype: torch.dtype) -> Compiled:
    """out = x, times one of two factors by the sign of ``sign``, or times 0 where it is dropped.

    The mask is a keyed hash of the position, so the backward pass makes it again instead of
    storing it. There are at least ``FLOATS`` elements, and fewer than 2³¹.
    """
    kernel = Kernel()
    x, sign, out = (kernel.array(dtype) for _ in range(3))
    size, key, threshold = (kernel.integer() for _ in range(3))
    positive, negative = kernel.real(), kernel.real()
    with kernel.rows() as block:
        at = (block * FLOATS).minimum(size - FLOATS)
        noise = kernel.ramp(FLOATS) + at.to(I32) + key.to(I32)
        noise = ((noise ^ (noise >> 16)) * 0x7FEB352D) ^ (key >> 32).to(I32)
        noise = (noise ^ (noise >> 15)) * 0x2C1B3C6D
        noise = (noise ^ (noise >> 16)) * 0x297A2D39
        values = x.load(at, FLOATS)
        up, down = (values.like(factor.to(values.element)) for factor in (positive, negative))
        factor = (sign.load(at, FLOATS) > 0.0).select(up, down)
        out[at] = values * ((noise >> 1) >= threshold.to(I32)).select(factor, 0.0)
    return kernel.compile()
