"""Searching rows: for close pairs within packed segments, and for a large first number."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .compiler import made_once
from .language import F32, F64, FLOATS, Kernel, Variable, chunks, inner_product, sum_lanes
from .launch import Compiled
from .memory import panels

SKETCH_WIDTH = 8


def close_pairs(x: Tensor, end: Tensor, radius: float, capacity: int) -> tuple[Tensor, Tensor]:
    with torch.autocast("cpu", enabled=False):
        sketch = panels(x @ _projection(x), FLOATS)
    found, counts = end.new_empty((len(x), capacity)), torch.empty_like(end)
    _close_pairs(x.size(1))(
        len(x), 512, x, sketch, end.contiguous(), found, counts, capacity, radius * radius
    )
    crowded = counts == capacity
    rows = (counts * ~crowded).nonzero().squeeze(1)
    listed, slot = (torch.arange(capacity) < counts[rows, None]).nonzero(as_tuple=True)
    return torch.stack([rows[listed], found[rows[listed], slot]]), crowded.nonzero().squeeze(1)


def any_head_above(x: Tensor, limit: float) -> bool:
    """Whether the first number of any row is above ``limit``."""
    x = x if x.dim() == 2 else x.reshape(-1, x.size(-1))
    return _any_head_above(x.dtype).answer(x.size(0), 4, x, x.stride(0), limit) > 0


@made_once
def _any_head_above(dtype: torch.dtype) -> Compiled:
    kernel = Kernel()
    x, stride, limit, flag = kernel.array(dtype), kernel.integer(), kernel.real(), kernel.answer()
    with kernel.rows() as i, kernel.when(x[i * stride].to(F64) > limit):
        flag[0] = i.like(1)
    return kernel.compile()


def _projection(x: Tensor) -> Tensor:
    """Onto orthonormal directions, which can only shorten a distance, along which the rows vary."""
    first = torch.arange(SKETCH_WIDTH) * len(x) // SKETCH_WIDTH
    second = (first + min(len(x) // SKETCH_WIDTH, 50)).clamp(max=len(x) - 1)
    basis = torch.linalg.qr((x[first] - x[second]).nan_to_num(0, 0, 0).T.double()).Q.float()
    return F.pad(basis, (0, SKETCH_WIDTH - basis.size(1)))


@made_once
def _close_pairs(width: int) -> Compiled:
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
