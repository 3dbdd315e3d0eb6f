"""Our convs against PyG's, each on its own best path."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.loader import DataLoader
from torch_geometric.nn import (
    APPNP,
    GCN,
    MLP,
    DenseGCNConv,
    FastRGCNConv,
    GATConv,
    GCNConv,
    GINConv,
    RGCNConv,
    SAGEConv,
)
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, to_torch_csr_tensor

from lorentzgnn import Lorentz, nn, ops
from lorentzgnn.models import HyperGNN

from . import graphs
from .case import Call, Case, Whole, on_each_matmul
from .graphs import Edges

Load = Callable[[], Edges]
_SCATTER_LIMIT = 2e8  # edges × width; past it, a peer that gathers would need many gigabytes


def features(*shape: int) -> tuple[Tensor, Tensor]:
    """Points for us, and Euclidean features for the peer."""
    x = torch.randn(shape) / shape[-1] ** 0.5
    return Lorentz().from_euclidean(x).requires_grad_(), x.requires_grad_()


def here(load: Load) -> Edges:
    device = torch.get_default_device()
    with torch.device("cpu"):
        edges, nodes = load()
    return edges.to(device), nodes


def normalized_csr(edges: Tensor, nodes: int) -> Tensor:
    looped, weight = gcn_norm(edges, None, nodes)
    return to_torch_csr_tensor(looped.flip(0), weight, nodes)


def _gcn_on_csr(x: Tensor, edges: Tensor) -> Call:
    return Call(GCNConv(x.size(1), x.size(1), normalize=False), (x, normalized_csr(edges, len(x))))


def _floor(x: Tensor, edges: Tensor) -> Call:
    """Three matmuls and two sparse products, on our own kernels, and nothing else."""
    graph = ops.prepare_graph(edges, len(x), len(x))[0]
    weight = torch.randn(x.size(1), x.size(1), requires_grad=True)
    return Call(lambda x, w: ops.spmm(graph, ops.linear(x, w), exact=False), (x, weight))


def _with_matmuls(make: Callable[..., dict[str, Call]], *args: Any) -> dict[str, Any]:
    contenders = make(*args)
    return contenders | on_each_matmul(next(iter(contenders.values())))


def hyper_conv(load: Load, width: int) -> dict[str, Call]:
    edges, nodes = here(load)
    points, x = features(nodes, width)
    contenders = {
        "HyperConv": Call(nn.HyperConv(width, width, Lorentz()), (points, edges)),
        "floor": _floor(x, edges),
        "GCNConv, CSR": _gcn_on_csr(x, edges),
    }
    if edges.size(1) * width <= _SCATTER_LIMIT:
        contenders["GCNConv, cached"] = Call(GCNConv(width, width, cached=True), (x, edges))
    return contenders


def _beside_both_formats(
    ours: torch.nn.Module, peer: torch.nn.Module, load: Load, width: int
) -> dict[str, Call]:
    edges, nodes = here(load)
    points, x = features(nodes, width)
    adj_t, name = to_torch_csr_tensor(edges.flip(0), size=nodes), type(peer).__name__
    return {
        type(ours).__name__: Call(ours, (points, edges)),
        f"{name}, CSR": Call(peer, (x, adj_t)),
        name: Call(peer, (x, edges)),
    }


def sage_conv(load: Load, width: int) -> dict[str, Call]:
    ours = nn.HyperSAGEConv(width, width, Lorentz())
    return _beside_both_formats(ours, SAGEConv(width, width), load, width)


def gin_conv(load: Load, width: int) -> dict[str, Call]:
    ours = nn.HyperGINConv(width, width, Lorentz())
    return _beside_both_formats(ours, GINConv(MLP([width] * 3, norm=None)), load, width)


def rgcn_conv(load: Load, width: int, relations: int) -> dict[str, Call]:
    """The edges' types are synthetic, and each is as common as any other."""
    edges, nodes = here(load)
    (points, x), types = features(nodes, width), torch.randint(relations, edges.shape[1:])
    ours = nn.HyperRGCNConv(width, width, relations, Lorentz())
    contenders = {
        "HyperRGCNConv": Call(ours, (points, edges, types)),
        "RGCNConv": Call(RGCNConv(width, width, relations), (x, edges, types)),
    }
    if edges.size(1) * width * width <= _SCATTER_LIMIT:
        contenders["FastRGCNConv"] = Call(FastRGCNConv(width, width, relations), (x, edges, types))
    return contenders


def appnp(load: Load, width: int) -> dict[str, Call]:
    edges, nodes = here(load)
    points, x = features(nodes, width)
    return {
        "HyperAPPNP": Call(nn.HyperAPPNP(10, 0.1, Lorentz()), (points, edges)),
        "APPNP, CSR": Call(APPNP(10, 0.1, normalize=False), (x, normalized_csr(edges, nodes))),
        "APPNP, cached": Call(APPNP(10, 0.1, cached=True), (x, edges)),
    }


def tangent_conv(load: Load, width: int, at: str) -> dict[str, Call]:
    edges, nodes = here(load)
    points, x = features(nodes, width)
    ours = Call(nn.TangentConv(width, width, Lorentz(), at=at), (points, edges))
    return {"TangentConv": ours, "GCNConv, CSR": _gcn_on_csr(x, edges)}


def attention(load: Load, width: int, heads: int) -> dict[str, Call]:
    edges, nodes = here(load)
    points, x = features(nodes, width)
    peer = GATConv(width, width, heads, concat=False, add_self_loops=False)
    return {
        "HyperAttentionConv": Call(
            nn.HyperAttentionConv(width, width, Lorentz(), heads=heads), (points, edges)
        ),
        "GATConv": Call(peer, (x, add_self_loops(edges, num_nodes=nodes)[0])),
    }


def changing(loads: list[Load], width: int) -> dict[str, Call]:
    """Each step gets a tensor of edges that no cache has seen."""
    batches = [(*features(nodes, width), edges) for edges, nodes in map(here, loads)]

    def call(layer: Any, side: int) -> Call:
        steps = ((batch[side], batch[2].clone()) for batch in itertools.cycle(batches))
        return Call(layer, (), partial(next, steps))

    ours, peer = nn.HyperConv(width, width, Lorentz()), GCNConv(width, width)
    return {"HyperConv": call(ours, 0), "GCNConv": call(peer, 1)}


def _batches(data: Path, name: str, size: int, width: int) -> dict[str, Call]:
    with torch.device("cpu"):
        loader = DataLoader(graphs.small_graphs(data, name), size, drop_last=True)
        batches = [(batch.edge_index, batch.num_nodes) for batch in itertools.islice(loader, 4)]
    return changing([partial(tuple, batch) for batch in batches], width)


def dense(batch: int, nodes: int, width: int, density: float) -> dict[str, Call]:
    points, x = features(batch, nodes, width)
    adj = (torch.rand(batch, nodes, nodes) < density).float()
    return {
        "DenseHyperConv": Call(nn.DenseHyperConv(width, width, Lorentz()), (points, adj)),
        "DenseGCNConv": Call(DenseGCNConv(width, width), (x, adj)),
    }


def crossover(nodes: int, width: int, density: float) -> dict[str, Call]:
    points, adj = features(nodes, width)[0], torch.rand(nodes, nodes) < density
    return {
        "HyperConv": Call(
            nn.HyperConv(width, width, Lorentz()), (points, adj.nonzero().T.contiguous())
        ),
        "DenseHyperConv": Call(nn.DenseHyperConv(width, width, Lorentz()), (points, adj.float())),
    }


def cora_epoch(data: Path, width: int) -> dict[str, Whole]:
    device = torch.get_default_device()
    with torch.device("cpu"):
        cora = graphs.cora(data).to(device)
    train, labels = cora.train_mask.nonzero().squeeze(1), cora.y[cora.train_mask]

    def epoch(model: torch.nn.Module, x: Tensor, edges: Tensor) -> Whole:
        optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4, fused=True)

        def run(forward: Any) -> None:
            optimizer.zero_grad()
            F.cross_entropy(forward(x, edges)[train], labels).backward()
            optimizer.step()

        return Whole(model, run)

    sizes = cora.num_features, width, 2, int(cora.y.max()) + 1
    sparse, edges = cora.x.to_sparse_csr(), cora.edge_index
    return {
        "HyperGNN": epoch(HyperGNN(*sizes, dropout=0.5), sparse, edges),
        "GCN": epoch(GCN(*sizes, dropout=0.5, cached=True), cora.x, edges),
        "GCN, sparse input": epoch(GCN(*sizes, dropout=0.5, cached=True), sparse, edges),
    }


def cases(data: Path | None, quick: bool) -> Iterator[Case]:
    sizes = [(300, 2000)] if quick else [(4000, 27_000), (100_000, 1_000_000)]
    loads = dict(graphs.synthetic(*size) for size in sizes) | (graphs.public(data) if data else {})
    for name, load in loads.items():
        for width in [8] if quick else [8, 16, 64, 128, 256]:
            make = partial(_with_matmuls, hyper_conv, load, width)
            yield Case("HyperConv", f"{name}, width {width}", make)
        for width in [8] if quick else [16, 64]:
            make = partial(_with_matmuls, sage_conv, load, width)
            yield Case("HyperSAGEConv", f"{name}, width {width}", make)
            yield Case("HyperGINConv", f"{name}, width {width}", partial(gin_conv, load, width))
            make = partial(rgcn_conv, load, width, 10)
            yield Case("HyperRGCNConv", f"{name}, width {width}, 10 relations", make)
            yield Case("HyperAPPNP", f"{name}, width {width}", partial(appnp, load, width))
        for width, at in (
            [(8, "origin")] if quick else [(16, "origin"), (128, "origin"), (64, "node")]
        ):
            yield Case(
                f"TangentConv at {at}",
                f"{name}, width {width}",
                partial(tangent_conv, load, width, at),
            )
        for width, heads in [(8, 2)] if quick else [(8, 8), (16, 1), (64, 1), (32, 4)]:
            make = partial(_with_matmuls, attention, load, width, heads)
            yield Case("attention", f"{name}, {heads} × {width}", make)
        yield Case("new graph each step", f"{name}, width 32", partial(changing, [load], 32))
    if not quick:
        name, load = graphs.synthetic(1_000_000, 10_000_000)
        yield Case("HyperConv", f"{name}, width 64", partial(hyper_conv, load, 64))
    for shape in (
        [(2, 10, 8)]
        if quick
        else [(8, 30, 32), (32, 30, 32), (128, 30, 32), (64, 150, 64), (8, 500, 128), (1, 3000, 16)]
    ):
        yield Case(
            "dense", "synthetic {} × {} nodes, width {}".format(*shape), partial(dense, *shape, 0.1)
        )
    for density in [0.1] if quick else [0.03, 0.1, 0.3, 0.6, 1.0]:
        label = f"synthetic 1,000 nodes, width 64, density {density}"
        yield Case("sparse against dense", label, partial(crossover, 1000, 64, density))
    if data:
        for name, size in [("MUTAG", 8), ("MUTAG", 32), ("MUTAG", 128), ("PROTEINS", 128)]:
            yield Case(
                "small-graph batches",
                f"{name}, {size} graphs, width 32",
                partial(_batches, data, name, size, 32),
            )
        for width in (16, 64):
            yield Case(
                "epoch", f"Cora, width {width}", partial(cora_epoch, data, width), "backward"
            )
