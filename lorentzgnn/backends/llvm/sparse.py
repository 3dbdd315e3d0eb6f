"""Products over a graph in CSR form."""

import torch
from torch import Tensor

from ..reference import Edges
from .compiler import made_once
from .language import (
    F64,
    FLOATS,
    LANES,
    REGISTERS,
    STORED_AS,
    Array,
    Kernel,
    Value,
    Variable,
    chunks,
    inner_product,
    sum_lanes,
)
from .launch import Compiled, Stage, run
from .memory import empty
from .sort import LOOK_AHEAD, declare_csr, sort_edges

Piece = tuple[int, int, int]  # of a row: its head, offset and lanes

_ACCUMULATORS = REGISTERS - 2


def spmm(
    graph: Edges, x: Tensor, weight: Tensor | None, loops: bool, transpose: bool, exact: bool
) -> Tensor:
    out, stage = spmm_stage(graph, x, weight, loops, transpose, int(exact))
    run(out.size(0), stage)
    return out


def spmm_stage(
    graph: Edges, x: Tensor, weight: Tensor | None, loops: bool, transpose: bool, runs: int
) -> tuple[Tensor, Stage]:
    """Terms are added in their own dtype in ``runs`` of so many, and those in float64; 0 is all."""
    csr, rows = graph.sorted_by(sort_edges, transpose), graph.num_rows(transpose)
    dtype, heads, width = _layout(x)
    out = empty((rows, heads, width) if x.dim() == 3 else (rows, width), x)
    kernel = _spmm(
        dtype, heads, width, weight is not None, loops, runs if dtype == torch.float32 else 0
    )
    weight = weight if weight is None else weight.contiguous()
    return out, kernel.stage(_row_cost(graph, rows, x), csr, x.contiguous(), weight, out)


def sddmm(graph: Edges, a: Tensor, b: Tensor) -> Tensor:
    csr, rows = graph.sorted_by(sort_edges), graph.num_rows()
    out = empty((graph.num_edges, *a.shape[1:-1]), a)
    _sddmm(*_layout(a))(rows, _row_cost(graph, rows, a), csr, a.contiguous(), b.contiguous(), out)
    return out


def peaks(graph: Edges, score: Tensor) -> Tensor:
    csr, rows = graph.sorted_by(sort_edges), graph.num_rows()
    out, kernel = empty(score.shape, score), _peaks(score.dtype, score.size(1))
    kernel(rows, 2 * _row_cost(graph, rows, score), csr, score.contiguous(), out)
    return out


def _layout(x: Tensor) -> tuple[torch.dtype, int, int]:
    return x.dtype, x.size(1) if x.dim() == 3 else 1, x.size(-1)


def _row_cost(graph: Edges, rows: int, x: Tensor) -> int:
    """Roughly the numbers that one row touches, which decides how many threads share the work."""
    return (graph.num_edges // (rows or 1) + 2) * (x.numel() // (x.size(0) or 1) + 8) // 2


@made_once
def _spmm(
    dtype: torch.dtype, heads: int, width: int, weighted: bool, loops: bool, runs: int
) -> Compiled:
    """out[i] = Σ weight[edge] x[column], plus x[i] with ``loops``."""
    kernel = Kernel()
    ptr, column, edge = declare_csr(kernel)
    x, weight, out = (kernel.array(dtype) for _ in range(3))
    element, stride = F64 if runs == 1 else STORED_AS[dtype], heads * width
    lanes = LANES if element == F64 else FLOATS
    pieces = [(h, h * width + at, n) for h in range(heads) for at, n in chunks(width, lanes)]

    def add_up(sums: list[Variable], part: list[Piece], start: Value, stop: Value) -> None:
        with kernel.loop(start, stop) as slot:
            left, right = part[0][1], part[-1][1] + part[-1][2]
            (x + column[slot + LOOK_AHEAD] * stride + left).prefetch(right - left)
            if weighted:
                (weight + edge[slot + LOOK_AHEAD] * heads).prefetch(1)
            row, weights = x + column[slot] * stride, weight + edge[slot] * heads
            for accumulator, (h, at, n) in zip(sums, part, strict=True):
                term = row.load(at, n).to(element)
                accumulator.add(term * weights[h].to(element) if weighted else term)

    def zeros(part: list[Piece]) -> list[Variable]:
        return [Variable(kernel.constant(0, element, n)) for *_, n in part]

    def store(i: Value, part: list[Piece], sums: list[Variable]) -> None:
        for accumulator, (_, at, _) in zip(sums, part, strict=True):
            (out + i * stride)[at] = accumulator.get()

    sweeps = -(-len(pieces) // _ACCUMULATORS)
    with kernel.rows() as i:
        start, stop = ptr[i], ptr[i + 1]
        first_stop = stop.minimum(start + runs) if runs > 1 else stop
        for first, count in chunks(len(pieces), -(-len(pieces) // sweeps)):
            part = pieces[first : first + count]
            own = [(x + i * stride).load(at, n).to(element) for _, at, n in part] if loops else []
            sums = list(map(Variable, own)) or zeros(part)
            add_up(sums, part, start, first_stop)
            if runs > 1:
                with kernel.when(first_stop < stop):
                    totals = [Variable(accumulator.get().to(F64)) for accumulator in sums]
                    with kernel.loop(first_stop, stop, runs) as slot:
                        add_up(more := zeros(part), part, slot, stop.minimum(slot + runs))
                        for total, accumulator in zip(totals, more, strict=True):
                            total.add(accumulator.get().to(F64))
                    for total, accumulator in zip(totals, sums, strict=True):
                        accumulator.set(total.get().to(element))
            store(i, part, sums)
    return kernel.compile()


@made_once
def _sddmm(dtype: torch.dtype, heads: int, width: int) -> Compiled:
    """out[edge] = a[i] · b[column], for each head."""
    kernel = Kernel()
    ptr, column, edge = declare_csr(kernel)
    a, b, out = (kernel.array(dtype) for _ in range(3))
    stride, pieces = heads * width, chunks(width, 8 * LANES // dtype.itemsize)

    def load(row: Array) -> list[list[Value]]:
        return [[row.load(h * width + at, n) for at, n in pieces] for h in range(heads)]

    with kernel.rows() as i:
        own = load(a + i * stride)
        with kernel.loop(ptr[i], ptr[i + 1]) as slot:
            (b + column[slot + LOOK_AHEAD] * stride).prefetch(stride)
            (out + edge[slot + LOOK_AHEAD] * heads).prefetch(1)
            products = list(map(inner_product, own, load(b + column[slot] * stride), strict=True))
            # Reducing several heads' vectors at once takes fewer shuffles.
            together = min(heads & -heads, products[0].lanes or 1)
            for h in range(0, heads, together):
                (out + edge[slot] * heads)[h] = sum_lanes(products[h : h + together])
    return kernel.compile()


@made_once
def _peaks(dtype: torch.dtype, heads: int) -> Compiled:
    """out[edge] = the highest score in that edge's row."""
    kernel = Kernel()
    ptr, _, edge = declare_csr(kernel)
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
