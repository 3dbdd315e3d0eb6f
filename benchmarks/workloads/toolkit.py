"""Drop-in models, further spaces, knowledge graphs and retrieval, each beside its nearest peer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import geoopt
import torch
from torch_geometric.nn import GAT, GCN, GIN, GCNConv, GraphSAGE
from torch_geometric.nn.kge import RotatE

from lorentzgnn import Lorentz, Manifold, Poincare, Product, Sphere, models, nn
from lorentzgnn.metrics import relative_delta

from . import convs, graphs
from .case import Call, Case

TWINS = {
    models.HyperGCN: GCN,
    models.HyperGraphSAGE: GraphSAGE,
    models.HyperGAT: GAT,
    models.HyperGIN: GIN,
}
SPACES: dict[str, Callable[[], Manifold]] = {
    "Sphere": Sphere,
    "Product": lambda: Product(Lorentz(), Sphere()),
}


def drop_in(kind: Any, load: convs.Load, width: int) -> dict[str, Call]:
    edges, nodes = convs.here(load)
    args = torch.randn(nodes, width), edges
    return {k.__name__: Call(k(width, width, 2, 10), args) for k in (kind, TWINS[kind])}


def conv_on(space: str, load: convs.Load, width: int) -> dict[str, Call]:
    m, contenders = SPACES[space](), convs.hyper_conv(load, width)
    points, edges = contenders["HyperConv"].args
    points = Lorentz().convert(points.detach(), m).requires_grad_()
    ours = Call(nn.HyperConv(width, width, m), (points, edges))
    return {f"HyperConv on {space}": ours, "GCNConv, CSR": contenders["GCNConv, CSR"]}


def batched(load: convs.Load, width: int) -> dict[str, Call]:
    edges, nodes = convs.here(load)
    points, x = convs.features(8, nodes, width)
    return {
        "HyperConv": Call(nn.HyperConv(width, width, Lorentz()), (points, edges)),
        "GCNConv, cached": Call(GCNConv(width, width, cached=True), (x, edges)),
    }


def scoring(kind: Any, count: int) -> dict[str, Call]:
    triples = tuple(torch.randint(size, (count,)) for size in (count, 20, count))
    return {k.__name__: Call(k(count, 20, 32), triples) for k in (kind, RotatE)}


def retrieval(queries: int, keys: int, width: int, radius: float) -> dict[str, Call]:
    m = Lorentz()
    vectors = [radius * torch.randn(count, width) / width**0.5 for count in (queries, keys)]

    def by_matmul(q: torch.Tensor, k: torch.Tensor) -> None:
        for strip in q.split(100):
            (strip @ k.T).topk(10)

    return {
        "topk": Call(partial(m.topk, k=10), tuple(map(m.from_euclidean, vectors))),
        "matmul and topk": Call(by_matmul, tuple(vectors)),
    }


def on_the_ball(name: str, count: int, width: int) -> dict[str, Call]:
    m, ball = Poincare(), geoopt.PoincareBall()
    x, y = (m.from_euclidean(torch.randn(count, width) / width).requires_grad_() for _ in range(2))
    peer, args = {
        "mobius_add": (ball.mobius_add, (x, y)),
        "mobius_scale": (ball.mobius_scalar_mul, (torch.tensor(0.7), x)),
        "mobius_matvec": (ball.mobius_matvec, (torch.randn(width, width), x)),
        "cone_violation": (ball.dist, (x, y)),
    }[name]
    return {name: Call(getattr(m, name), args), f"geoopt's {peer.__name__}": Call(peer, args)}


def delta(count: int) -> dict[str, Call]:
    x = torch.randn(count, 32)
    return {"relative_delta": Call(relative_delta, (x,))}


def cases(quick: bool) -> Iterator[Case]:
    name, load = graphs.synthetic(*((300, 2000) if quick else (20_000, 200_000)))
    width, count = (8, 50) if quick else (64, 100_000)
    label = f"{name}, width {width}"
    for kind in TWINS:
        yield Case("drop-in", f"{kind.__name__}, {label}", partial(drop_in, kind, load, width))
    for space in SPACES:
        yield Case("spaces", f"{space}, {label}", partial(conv_on, space, load, width))
    yield Case("feature batches", f"8 × {label}", partial(batched, load, width))
    for model in (models.RotH, models.RefH, models.AttH):
        label = f"{model.__name__}, {count:,} synthetic triples"
        yield Case("knowledge graphs", label, partial(scoring, model, count))
    for verb in ("mobius_add", "mobius_scale", "mobius_matvec", "cone_violation"):
        label = f"{verb}, synthetic {count:,} × {width}"
        yield Case("toolkit", label, partial(on_the_ball, verb, count, width))
    yield Case("toolkit", f"relative_delta, synthetic {count:,}", partial(delta, count), "forward")
    searches = [(1, 10**6, 2.0), (100, 10**6, 2.0), (1000, 10**6, 2.0), (100, 10**6, 8.0)]
    for queries, keys, radius in [(5, 3000, 2.0)] if quick else searches:
        label = f"synthetic {queries:,} in {keys:,} × 32, radius {radius:g}"
        yield Case("topk", label, partial(retrieval, queries, keys, 32, radius), "forward")
