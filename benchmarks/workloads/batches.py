"""Mini-batches of a large synthetic graph, from PyG's loader. Each is a new graph."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from lorentzgnn import ops

from . import graphs, models
from .case import Call, Case, Whole


def _batches(size: tuple[int, int], parts: int, width: int) -> Iterator[Data]:
    device = torch.get_default_device()
    with torch.device("cpu"):
        edges, nodes = graphs.skewed(*size)
        data = Data(torch.randn(nodes, width), edges, y=torch.randint(models.CLASSES, (nodes,)))
    epochs = itertools.repeat(RandomNodeLoader(data, parts, shuffle=True))
    return (batch.to(device) for batch in itertools.chain.from_iterable(epochs))


def _loaded_before(batches: Iterator[Data]) -> Iterator[Data]:
    """One batch again and again, each time with edges that no cache has seen."""
    with torch.device("cpu"):
        batch = next(batches)
    return (Data(batch.x, batch.edge_index.clone(), y=batch.y) for _ in itertools.count())


def _prepare(edges: Tensor, nodes: int) -> None:
    """Check, copy, and sort for both passes. A product of one column is what asks for a sort."""
    graph, column = ops.prepare_graph(edges, nodes, nodes)[0], edges.new_ones(nodes, 1).float()
    ops.spmm(graph, column), ops.spmm(graph, column, transpose=True)


def preparing(size: tuple[int, int], parts: int) -> dict[str, Call]:
    batches = _loaded_before(_batches(size, parts, 1))
    arguments = partial(next, ((batch.edge_index, batch.num_nodes) for batch in batches))
    return {
        "prepare_graph": Call(_prepare, (), arguments),
        "gcn_norm": Call(lambda edges, nodes: gcn_norm(edges, None, nodes), (), arguments),
    }


def stepping(size: tuple[int, int], parts: int, width: int, loading: bool) -> dict[str, Whole]:
    batches = _batches(size, parts, width)
    batches = batches if loading else _loaded_before(batches)
    arguments: Any = partial(next, ((batch.y, batch.x, batch.edge_index) for batch in batches))
    return {
        "ours": models.training(models.Hyperbolic(width, width), arguments),
        "twin": models.training(models.Twin(width, width), arguments),
    }


def cases(quick: bool) -> Iterator[Case]:
    size, width = ((300, 2000), 8) if quick else ((1_000_000, 10_000_000), 64)
    for parts in [4] if quick else [4, 16]:
        name = f"1/{parts} of the nodes of {graphs.synthetic(*size)[0]}"
        yield Case("mini-batches", f"preparing {name}", partial(preparing, size, parts), "forward")
        for loading, work in ((False, "a step"), (True, "loading and a step")):
            make = partial(stepping, size, parts, width, loading)
            yield Case("mini-batches", f"{work} on {name}", make, "backward")
