"""Graphs of nearest neighbours by manifold distance, a tile of distances at a time."""

from collections.abc import Iterator
from itertools import groupby

import torch
from torch import Tensor

from ..backends.reference import tiles
from ..manifolds import Manifold
from ..ops.checks import require
from ..ops.numbers import plain_numbers

_TILE = 512, 4096


def _strips(
    x: Tensor, manifold: Manifold, batch: Tensor | None, loop: bool
) -> Iterator[tuple[Tensor, Iterator[tuple[Tensor, Tensor]]]]:
    """For each strip of nodes, its tiles: candidates, and distances that are inf where barred."""
    if x.dim() != 2:
        raise ValueError(f"'x' must be [nodes, coordinates], not {list(x.shape)}")
    if batch is not None and batch.shape != x.shape[:1]:
        raise ValueError(f"'batch' must have one entry a node, {len(x)}, not {list(batch.shape)}")
    require(manifold.defect(x).isfinite().all(), "'x' holds a NaN or an infinity")
    graph, order = (x.new_zeros(len(x)) if batch is None else batch).sort(stable=True)
    start, end = (torch.searchsorted(graph, graph, right=right) for right in (False, True))
    x = x[order]

    def distances(rows: slice, columns: slice) -> tuple[Tensor, Tensor]:
        barred = graph[rows, None] != graph[columns]
        if not loop:
            barred.diagonal(rows.start - columns.start).fill_(True)
        return order[columns], manifold.cdist(x[rows], x[columns]).masked_fill_(barred, torch.inf)

    for rows, group in groupby(tiles(start, end, *_TILE), key=lambda tile: tile[0]):
        yield order[rows], (distances(*tile) for tile in group)


def _nearest(tiles: Iterator[tuple[Tensor, Tensor]], k: int) -> tuple[Tensor, Tensor]:
    best: list[Tensor] = []
    for candidates, distance in tiles:
        distance, place = distance.topk(min(k, distance.size(1)), largest=False)
        nodes = candidates[place]
        if best:
            distance, nodes = torch.cat([best[0], distance], 1), torch.cat([best[1], nodes], 1)
            distance, place = distance.topk(min(k, distance.size(1)), largest=False)
            nodes = nodes.gather(1, place)
        best = [distance, nodes]
    return best[0], best[1]


@torch.no_grad()
def _search(
    x: Tensor,
    manifold: Manifold,
    batch: Tensor | None,
    loop: bool,
    flow: str,
    k: int | None,
    radius: float,
) -> Tensor:
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(f"'flow' must be 'source_to_target' or 'target_to_source', not {flow!r}")
    if k is not None and k < 0:
        raise ValueError(f"The number of neighbours cannot be negative, but is {k}")
    edges = [torch.empty(2, 0, dtype=torch.long, device=x.device)]
    for centers, strip in _strips(x, manifold, batch, loop):
        found = (
            ((d, nodes.expand_as(d)) for nodes, d in strip) if k is None else [_nearest(strip, k)]
        )
        for distance, nodes in found:
            i, j = ((distance <= radius) & distance.isfinite()).nonzero(as_tuple=True)
            edges.append(torch.stack([nodes[i, j], centers[i]]))
    edge_index = torch.cat(edges, 1)
    return edge_index if flow == "source_to_target" else edge_index.flip(0)


@plain_numbers
def knn_graph(
    x: Tensor,
    k: int,
    manifold: Manifold,
    batch: Tensor | None = None,
    *,
    loop: bool = False,
    flow: str = "source_to_target",
) -> Tensor:
    """An ``edge_index`` into each node from its ``k`` nearest, within its own graph.

    The search is exact: quadratic in time for each graph, and linear in memory.

    Args:
        x: ``[nodes, coordinates]`` points.
        k: The number of neighbours; a smaller graph gives all that it has.
        manifold: Where the points lie.
        batch: The graph of each node, in any order.
        loop: Count a node as its own neighbour.
        flow: As in ``MessagePassing``.

    Example:
        >>> from lorentzgnn import Lorentz
        >>> x = Lorentz().from_euclidean(torch.tensor([[0.0], [1.0], [3.0]]))
        >>> knn_graph(x, 1, Lorentz()).tolist()
        [[1, 0, 1], [0, 1, 2]]
    """
    return _search(x, manifold, batch, loop, flow, k, torch.inf)


@plain_numbers
def radius_graph(
    x: Tensor,
    r: float,
    manifold: Manifold,
    batch: Tensor | None = None,
    *,
    loop: bool = False,
    max_num_neighbors: int | None = None,
    flow: str = "source_to_target",
) -> Tensor:
    """An ``edge_index`` that links the nodes of each graph that lie within ``r`` of each other.

    Args:
        x: ``[nodes, coordinates]`` points.
        r: The greatest distance.
        manifold: Where the points lie.
        batch: The graph of each node, in any order.
        loop: Link each node to itself.
        max_num_neighbors: Keep only this many for each node, the nearest. By default, all.
        flow: As in ``MessagePassing``.
    """
    if not r >= 0:
        raise ValueError(f"'r' must be 0 or more, not {r}")
    return _search(x, manifold, batch, loop, flow, max_num_neighbors, r)
