"""Every other layer, against the Euclidean layer that it replaces."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch_geometric.nn import DenseGCNConv, MeanAggregation, SimpleConv, global_mean_pool
from torch_geometric.nn.attention import PerformerAttention

from lorentzgnn import Lorentz, Poincare, nn
from lorentzgnn.graphs import SimilarityGraph, TemporalGraph, knn_graph

from .case import Call, Case
from .convs import features


def _pairs(nodes: int, width: int) -> dict[str, Callable[[], tuple[Call, Call]]]:
    m, (p, x) = Lorentz(), features(nodes, width)
    edges, batch = torch.randint(nodes, (2, 5 * nodes)), torch.arange(nodes) // 25
    index, ptr, linear = (
        torch.randint(nodes, (nodes,)),
        torch.arange(0, nodes + 1, 100),
        torch.nn.Linear,
    )

    adj = torch.rand(nodes // 100, 100, 100)

    def blocks(rows: torch.Tensor) -> torch.Tensor:
        return rows.detach().view(nodes // 100, 100, -1).requires_grad_()

    def unary(ours: object, peer: object) -> tuple[Call, Call]:
        return Call(ours, (p,)), Call(peer, (x,))

    return {
        "ToManifold, tanh": lambda: (Call(nn.ToManifold(m), (x,)), Call(torch.tanh, (x,))),
        "ToEuclidean, tanh": lambda: unary(nn.ToEuclidean(m), torch.tanh),
        "ChangeManifold, tanh": lambda: unary(nn.ChangeManifold(m, Poincare()), torch.tanh),
        "Renormalize, normalize": lambda: unary(nn.Renormalize(m), F.normalize),
        "SpaceWise, ReLU": lambda: unary(nn.SpaceWise(torch.nn.ReLU(), m), torch.relu),
        "FastDropout, Dropout": lambda: unary(nn.FastDropout(), torch.nn.Dropout()),
        "FastLinear, Linear": lambda: (
            Call(nn.FastLinear(width, width), (x,)),
            Call(linear(width, width), (x,)),
        ),
        "HyperLinear, Linear": lambda: unary(nn.HyperLinear(width, width, m), linear(width, width)),
        "TangentLinear, Linear": lambda: unary(
            nn.TangentLinear(width, width, m), linear(width, width)
        ),
        "HyperLayerNorm, LayerNorm": lambda: unary(
            nn.HyperLayerNorm(width, m), torch.nn.LayerNorm(width)
        ),
        "HyperBatchNorm, BatchNorm1d": lambda: unary(
            nn.HyperBatchNorm(width, m), torch.nn.BatchNorm1d(width)
        ),
        "HyperClassifier, Linear": lambda: unary(
            nn.HyperClassifier(width, 10, m), linear(width, 10)
        ),
        "HyperMLR, Linear": lambda: unary(nn.HyperMLR(width, 10, m), linear(width, 10)),
        "HyperResidual, add": lambda: (Call(nn.HyperResidual(m), (p, p)), Call(torch.add, (x, x))),
        "HyperConcat, cat": lambda: (
            Call(nn.HyperConcat(m), (p, p)),
            Call(lambda a, b: torch.cat([a, b], 1), (x, x)),
        ),
        "HyperEmbedding, Embedding": lambda: (
            Call(nn.HyperEmbedding(nodes, width, m), (index,)),
            Call(torch.nn.Embedding(nodes, width), (index,)),
        ),
        "FermiDiracDecoder, dot": lambda: (
            Call(nn.FermiDiracDecoder(m), (p, edges)),
            Call(
                lambda z: (z.index_select(0, edges[0]) * z.index_select(0, edges[1])).sum(1), (x,)
            ),
        ),
        "global_centroid_pool, global_mean_pool": lambda: (
            Call(nn.global_centroid_pool, (p, batch, m)),
            Call(global_mean_pool, (x, batch)),
        ),
        "CentroidAggregation, MeanAggregation": lambda: (
            Call(nn.CentroidAggregation(m), (p, batch)),
            Call(MeanAggregation(), (x, batch)),
        ),
        "DenseHyperAgg, matmul": lambda: (
            Call(nn.DenseHyperAgg(m), (blocks(p), adj)),
            Call(torch.matmul, (adj, blocks(x))),
        ),
        "DenseTangentConv, DenseGCNConv": lambda: (
            Call(nn.DenseTangentConv(width, width, m), (blocks(p), adj)),
            Call(DenseGCNConv(width, width), (blocks(x), adj)),
        ),
        "HyperAgg, SimpleConv": lambda: (
            Call(nn.HyperAgg(m), (p, edges)),
            Call(SimpleConv("mean"), (x, edges)),
        ),
        "HyperTransformerLayer, PerformerAttention alone": lambda: (
            Call(nn.HyperTransformerLayer(width, m, heads=2), (p,)),
            Call(PerformerAttention(width, 2, width // 2), (x[None].detach().requires_grad_(),)),
        ),
        "TemporalGraph, padded matmul": lambda: (
            Call(lambda h: TemporalGraph(ptr) @ h, (x,)),
            Call(lambda h, a: a @ h.view(-1, 100, width), (x, torch.rand(100, 100))),
        ),
        "SimilarityGraph, padded matmul": lambda: (
            Call(lambda h: SimilarityGraph(h, ptr, m) @ h, (p,)),
            Call(lambda h: _dense_similarity(h.view(-1, 100, width)), (x,)),
        ),
    }


def _dense_similarity(h: torch.Tensor) -> torch.Tensor:
    return F.threshold((-torch.cdist(h, h)).exp(), 0.8, 0.0).softmax(-1) @ h


def names() -> list[str]:
    """Each is 'ours, the peer'."""
    return list(_pairs(100, 8))


def layer(name: str, nodes: int, width: int) -> dict[str, Call]:
    return dict(zip(name.split(", "), _pairs(nodes, width)[name](), strict=True))


def _neighbors(nodes: int) -> dict[str, Call]:
    p, x = features(nodes, 16)

    def brute_force(x: torch.Tensor) -> torch.Tensor:
        return torch.cdist(x.detach(), x.detach()).topk(11, largest=False).indices

    return {
        "knn_graph": Call(knn_graph, (p, 10, Lorentz())),
        "cdist and topk": Call(brute_force, (x,)),
    }


def cases(quick: bool) -> Iterator[Case]:
    for nodes, width in [(200, 8)] if quick else [(1000, 16), (100_000, 64)]:
        for name in names():
            label = f"{name.split(', ')[0]}, synthetic {nodes:,} × {width}"
            yield Case("layers", label, partial(layer, name, nodes, width))
    nodes = 200 if quick else 10_000
    yield Case("search", f"synthetic {nodes:,} × 16", partial(_neighbors, nodes), only="forward")
