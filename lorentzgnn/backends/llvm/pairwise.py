"""Distances from differences: for all pairs of rows, or along edges."""

import torch
from torch import Tensor

from .compiler import made_once
from .language import F64, LANES, REGISTERS, Kernel, Variable, chunks, inner_product, sum_lanes
from .launch import Compiled
from .memory import empty, panels
from .sort import LOOK_AHEAD

PANEL = LANES * REGISTERS // 8  # columns of a distance matrix that are computed together
STRIP = 64  # its rows in one unit of work


def scaled_cdist(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    (batch, count, width), others = x.shape, panels(y, PANEL)
    strips, across = -(-count // STRIP), others.size(1)
    out = empty((batch, count, across * PANEL), x, dtype)
    cost = min(count, STRIP) * PANEL * width // 8
    _all_pairs(dtype)(
        batch * strips * across, cost, x.contiguous(), others, out, count, width, strips, across
    )
    return out[..., : y.size(1)].contiguous()


def scaled_edge_distance(edge_index: Tensor, x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    out, width = x.new_empty(edge_index.size(1), dtype=dtype), x.size(1)
    _along_edges(dtype, width)(
        len(out), width + 8, *edge_index, x.contiguous(), y.contiguous(), out
    )
    return out


@made_once
def _all_pairs(dtype: torch.dtype) -> Compiled:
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


@made_once
def _along_edges(dtype: torch.dtype, width: int) -> Compiled:
    """out[e] = x[0] y[0] |x[1:] - y[1:]| for the float64 rows at the ends of edge e. No CSR."""
    kernel = Kernel()
    source, target = kernel.array(torch.int32), kernel.array(torch.int32)
    x, y, out = kernel.array(torch.float64), kernel.array(torch.float64), kernel.array(dtype)
    with kernel.rows() as e:
        ahead = (e + LOOK_AHEAD).minimum(kernel.stop - 1)
        (x + source[ahead] * width).prefetch(width)
        (y + target[ahead] * width).prefetch(width)
        a, b = x + source[e] * width, y + target[e] * width
        gaps = [a.load(1 + at, n) - b.load(1 + at, n) for at, n in chunks(width - 1)]
        out[e] = sum_lanes([inner_product(gaps, gaps)])[0].intrinsic("sqrt") * (a[0] * b[0])
    return kernel.compile()
