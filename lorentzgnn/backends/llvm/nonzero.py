"""The entries of dense adjacencies that are not zero, as edges."""

import torch
from torch import Tensor

from .compiler import made_once
from .language import Kernel, Variable
from .launch import Compiled
from .memory import empty


def nonzero_edges(adj: Tensor, real: Tensor | None, most: int) -> tuple[Tensor, Tensor] | None:
    """The edges of ``[..., n, n]`` matrices, with nodes numbered throughout, and their weights.

    ``None`` if there are more than ``most``. A source whose ``real`` is 0 has none.
    """
    adj, size = adj.contiguous(), adj.size(-1)
    places = empty((most + size,), adj, torch.int32)
    count = _find(real is not None).answer(0, 0, adj, real, places, adj.numel(), size, most)
    if count > most:
        return None
    edges, weight = empty((2, count), places), empty((count,), adj)
    _expand()(count, 8, adj, places, edges, weight, count, size)
    return edges, weight


@made_once
def _find(is_masked: bool) -> Compiled:
    """Each entry's place is written, and kept only if it counts: a branch would often miss."""
    kernel = Kernel()
    adj, real = kernel.array(torch.float32), kernel.array(torch.float32)
    places, (entries, size, most) = kernel.array(torch.int32), (kernel.integer() for _ in range(3))
    answer, count = kernel.answer(), Variable(size.like(0))
    with kernel.loop(0, entries / size) as row, kernel.when(count.get() <= most):
        sources = real + row / size * size
        with kernel.loop(0, size) as column:
            place = row * size + column
            counts = adj[place].differs(0.0)
            places[count.get()] = place
            counts = counts & (sources[column] > 0.0) if is_masked else counts
            count.add(counts.to(size.element))
    answer[0] = count.get()
    return kernel.compile()


@made_once
def _expand() -> Compiled:
    kernel = Kernel()
    adj, places = kernel.array(torch.float32), kernel.array(torch.int32)
    edges, weight = kernel.array(torch.int32), kernel.array(torch.float32)
    count, size = kernel.integer(), kernel.integer()
    with kernel.rows() as e:
        row = places[e] / size
        edges[e], edges[count + e] = row / size * size + places[e] - row * size, row
        weight[e] = adj[places[e]]
    return kernel.compile()
