"""Kernels over a graph in CSR form: ``ptr``, then per slot a ``column`` and its ``edge`` number."""

from functools import cache

import torch

from .compiler import Compiled
from .language import (
    CACHE_LINE,
    F64,
    STORED_AS,
    Array,
    Kernel,
    Value,
    Variable,
    chunks,
    inner_product,
    sum_lanes,
)

LOOK_AHEAD = 12  # slots; ``column`` and ``edge`` are padded by this many zeros
_ACCUMULATORS = 24  # of 32 registers


def _csr(kernel: Kernel) -> tuple[Array, Array, Array]:
    return kernel.array(torch.int32), kernel.array(torch.int32), kernel.array(torch.int32)


@cache
def counting_sort() -> Compiled:
    """Fill a CSR, stably. ``ptr`` comes zeroed, with two more entries than there are rows."""
    kernel = Kernel()
    ptr, column, edge = _csr(kernel)
    row_of, column_of = kernel.array(torch.int32), kernel.array(torch.int32)
    rows, edges = kernel.integer(), kernel.integer()
    with kernel.loop(0, edges) as e:
        ptr[row_of[e] + 2] += 1
    with kernel.loop(0, rows) as row:
        ptr[row + 2] += ptr[row + 1]
    with kernel.loop(0, edges) as e:
        cursor = row_of[e] + 1
        slot = ptr[cursor]
        ptr[cursor], column[slot], edge[slot] = slot + 1, column_of[e], e
    return kernel.compile()


@cache
def spmm(
    dtype: torch.dtype, heads: int, width: int, weighted: bool, loops: bool, exact: bool
) -> Compiled:
    """out[i] = Σ weight[edge] x[column], plus x[i] with ``loops``; ``exact`` sums in float64."""
    kernel = Kernel()
    ptr, column, edge = _csr(kernel)
    x, weight, out = (kernel.array(dtype) for _ in range(3))
    element = F64 if exact else STORED_AS[dtype]
    lanes = CACHE_LINE // (8 if exact else dtype.itemsize)
    stride = heads * width
    pieces = [(h, h * width + at, n) for h in range(heads) for at, n in chunks(width, lanes)]
    sweeps = -(-len(pieces) // _ACCUMULATORS)
    with kernel.rows() as i:
        for first, count in chunks(len(pieces), -(-len(pieces) // sweeps)):
            part = pieces[first : first + count]
            own = [(x + i * stride).load(at, n).to(element) for _, at, n in part] if loops else []
            sums = [Variable(v) for v in own or (kernel.constant(0, element, n) for *_, n in part)]
            with kernel.loop(ptr[i], ptr[i + 1]) as slot:
                start, stop = part[0][1], part[-1][1] + part[-1][2]
                (x + column[slot + LOOK_AHEAD] * stride + start).prefetch(stop - start)
                if weighted:
                    (weight + edge[slot + LOOK_AHEAD] * heads).prefetch(1)
                row, weights = x + column[slot] * stride, weight + edge[slot] * heads
                for accumulator, (h, at, n) in zip(sums, part, strict=True):
                    term = row.load(at, n).to(element)
                    accumulator.add(term * weights[h].to(element) if weighted else term)
            for accumulator, (_, at, _) in zip(sums, part, strict=True):
                (out + i * stride)[at] = accumulator.get()
    return kernel.compile()


@cache
def sddmm(dtype: torch.dtype, heads: int, width: int) -> Compiled:
    """out[edge] = a[i] · b[column], for each head."""
    kernel = Kernel()
    ptr, column, edge = _csr(kernel)
    a, b, out = (kernel.array(dtype) for _ in range(3))
    stride, pieces = heads * width, chunks(width, CACHE_LINE // dtype.itemsize)

    def load(row: Array) -> list[list[Value]]:
        return [[row.load(h * width + at, n) for at, n in pieces] for h in range(heads)]

    with kernel.rows() as i:
        own = load(a + i * stride)
        with kernel.loop(ptr[i], ptr[i + 1]) as slot:
            (b + column[slot + LOOK_AHEAD] * stride).prefetch(stride)
            (out + edge[slot + LOOK_AHEAD] * heads).prefetch(1)
            products = list(map(inner_product, own, load(b + column[slot] * stride)))
            # Summing several heads' registers together shares the shuffles.
            together = min(heads & -heads, products[0].lanes or 1)
            for h in range(0, heads, together):
                (out + edge[slot] * heads)[h] = sum_lanes(products[h : h + together])
    return kernel.compile()


@cache
def scaled_distances(dtype: torch.dtype, width: int) -> Compiled:
    """out[e] = x[0] y[0] |x[1:] - y[1:]| for the float64 rows at the ends of edge e. No CSR."""
    kernel = Kernel()
    source, target = kernel.array(torch.int32), kernel.array(torch.int32)
    x, y, out = kernel.array(torch.float64), kernel.array(torch.float64), kernel.array(dtype)
    with kernel.rows() as e:
        ahead = (e + LOOK_AHEAD).minimum(kernel.count - 1)
        (x + source[ahead] * width).prefetch(width)
        (y + target[ahead] * width).prefetch(width)
        a, b = x + source[e] * width, y + target[e] * width
        gaps = [a.load(1 + at, n) - b.load(1 + at, n) for at, n in chunks(width - 1)]
        out[e] = sum_lanes([inner_product(gaps, gaps)])[0].intrinsic("sqrt") * (a[0] * b[0])
    return kernel.compile()


@cache
def peaks(dtype: torch.dtype, heads: int) -> Compiled:
    """out[edge] = the highest score in that edge's row."""
    kernel = Kernel()
    ptr, _, edge = _csr(kernel)
    score, out = kernel.array(dtype), kernel.array(dtype)
    with kernel.rows() as i:
        top = Variable(kernel.constant(float("-inf"), STORED_AS[dtype], heads))
        with kernel.loop(ptr[i], ptr[i + 1]) as slot:
            for array in (score, out):
                (array + edge[slot + LOOK_AHEAD] * heads).prefetch(1)
            top.set(top.get().maximum(score.load(edge[slot] * heads, heads)))
        with kernel.loop(ptr[i], ptr[i + 1]) as slot:
            out[edge[slot] * heads] = top.get()
    return kernel.compile()
