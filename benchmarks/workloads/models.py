"""A whole training step: three convs with norms and residuals, and a head, beside its PyG twin."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import LayerNorm, Linear, Module, ModuleList
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, global_mean_pool

from lorentzgnn import Lorentz, nn

from . import convs, graphs
from .case import Case, Variant, Whole

DEPTH, CLASSES = 3, 10


class Hyperbolic(Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.manifold = m = Lorentz()
        self.lin, self.to_manifold = nn.FastLinear(features, width), nn.ToManifold(m)
        self.convs = ModuleList(nn.HyperConv(width, width, m, act="relu") for _ in range(DEPTH))
        self.residuals = ModuleList(nn.HyperResidual(m) for _ in range(DEPTH))
        self.norms = ModuleList(nn.HyperLayerNorm(width, m) for _ in range(DEPTH))
        self.head = nn.HyperClassifier(width, CLASSES, m)

    def forward(self, x: Tensor, edges: Tensor, *groups: Any) -> Tensor:
        x = self.to_manifold(self.lin(x))
        for conv, residual, norm in zip(self.convs, self.residuals, self.norms, strict=True):
            x = norm(residual(x, conv(x, edges)))
        if groups:
            x = nn.global_centroid_pool(x, groups[0], self.manifold, groups[1])
        return self.head(x)


class Twin(Module):
    def __init__(self, features: int, width: int, **options: bool) -> None:
        super().__init__()
        self.lin, self.head = Linear(features, width), Linear(width, CLASSES)
        self.convs = ModuleList(GCNConv(width, width, **options) for _ in range(DEPTH))
        self.norms = ModuleList(LayerNorm(width) for _ in range(DEPTH))

    def forward(self, x: Tensor, edges: Tensor, *groups: Any) -> Tensor:
        x = self.lin(x)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(x + conv(x.relu(), edges))
        return self.head(global_mean_pool(x, *groups) if groups else x)


def training(model: Module, batch: Callable[[], tuple[Any, ...]]) -> Whole:
    """A step of Adam on each ``batch()``: the labels, and then the model's arguments."""
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def run(forward: Any) -> None:
        labels, *args = batch()
        optimizer.zero_grad()
        F.cross_entropy(forward(*args), labels).backward()
        optimizer.step()

    return Whole(model, run)


def on_one_graph(load: convs.Load, width: int) -> dict[str, Whole]:
    edges, nodes = convs.here(load)
    labels, x = torch.randint(CLASSES, (nodes,)), torch.randn(nodes, width)
    adj_t = convs.normalized_csr(edges, nodes)
    return {
        "ours": training(Hyperbolic(width, width), lambda: (labels, x, edges)),
        "twin, CSR": training(Twin(width, width, normalize=False), lambda: (labels, x, adj_t)),
        "twin, cached": training(Twin(width, width, cached=True), lambda: (labels, x, edges)),
    }


def on_molecules(data: Path, size: int, width: int) -> dict[str, Whole]:
    device = torch.get_default_device()
    with torch.device("cpu"):
        loader = DataLoader(graphs.small_graphs(data, "MUTAG"), size, drop_last=True)
        batches = [batch.to(device) for batch in itertools.islice(loader, 4)]
    parts = [(batch.y, batch.x, batch.edge_index, batch.batch) for batch in batches]

    def step(kind: type) -> Whole:
        fresh = ((y, x, e.clone(), group, size) for y, x, e, group in itertools.cycle(parts))
        return training(kind(batches[0].num_features, width), partial(next, fresh))

    return {"ours": step(Hyperbolic), "twin": step(Twin)}


_COMPILED: dict[str, Callable[..., dict[str, Any]]] = {
    "HyperConv": convs.hyper_conv,
    "attention": partial(convs.attention, heads=1),
    "model": on_one_graph,
}


def _compiled(make: Callable[..., dict[str, Any]], *args: Any) -> dict[str, Any]:
    eager = next(iter(make(*args).values()))
    return {"compiled": Variant(eager, compiled=True), "our eager": eager}


def cases(data: Path | None, quick: bool) -> Iterator[Case]:
    width = 8 if quick else 64
    loads = dict([graphs.synthetic(*((300, 2000) if quick else (100_000, 1_000_000)))])
    for name, load in (loads | (graphs.public(data) if data else {})).items():
        label = f"{name}, width {width}"
        yield Case("model", label, partial(on_one_graph, load, width), "backward")
        for kind, make in _COMPILED.items() if name == "Facebook" else ():
            work = partial(_compiled, make, load, width)
            yield Case("torch.compile", f"{kind}, {label}", work, "backward")
    for size in (8, 32, 128) if data else ():
        assert data is not None
        label = f"MUTAG, {size} graphs, width {width}"
        yield Case("model", label, partial(on_molecules, data, size, width), "backward")
