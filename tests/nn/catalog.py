"""Every layer behind one call, from Euclidean features, for the checks that all must pass."""

from functools import partial
from typing import NamedTuple

import torch

from lorentzgnn import nn
from tests.nn.support import (
    CONVS,
    DENSE,
    EDGES,
    NODES,
    WIDTH,
    as_dense,
    features,
    make_conv,
    shaken,
    weights,
)


class Inputs(NamedTuple):
    v: torch.Tensor
    edges: torch.Tensor
    weight: torch.Tensor
    adj: torch.Tensor
    batch: torch.Tensor

    @classmethod
    def draw(cls, device=None):
        weight, batch = weights(), torch.arange(NODES) // 5
        parts = features(), EDGES.clone(), weight, as_dense(EDGES, weight), batch
        return cls(*(x.to(device) for x in parts))


CALLS = {
    "rows": lambda layer, x, given: layer(x),
    "features": lambda layer, x, given: layer(given.v),
    "two sets": lambda layer, x, given: layer(x, x.flip(0)),
    "mean": lambda layer, x, given: layer((x + x.flip(0)) / 2),
    "sparse": lambda layer, x, given: layer(x, given.edges, given.weight),
    "typed": lambda layer, x, given: layer(x, given.edges, given.edges[0] % 2, given.weight),
    "dense": lambda layer, x, given: layer(x, given.adj, given.batch < 2),
    "links": lambda layer, x, given: layer(x, given.edges),
    "graphs": lambda layer, x, given: layer(x, given.batch, 2),
    "groups": lambda layer, x, given: layer(x, given.batch, dim_size=2),
    "items": lambda layer, x, given: layer.manifold.geodesic(0.5, layer(given.batch), x),
}

LAYERS = {
    **{kind: (partial(make_conv, kind), "sparse") for kind in CONVS},
    **{f"dense {kind}": (partial(make_conv, kind, cls=DENSE[kind]), "dense") for kind in DENSE},
    "appnp": (partial(nn.HyperAPPNP, 3, 0.2), "sparse"),
    "rgcn": (partial(nn.HyperRGCNConv, WIDTH, WIDTH, 2, num_bases=2), "typed"),
    "gin": (partial(nn.HyperGINConv, WIDTH, WIDTH, train_eps=True), "sparse"),
    "linear": (partial(nn.HyperLinear, WIDTH, WIDTH, gate="time", act="relu"), "rows"),
    "tangent linear": (partial(nn.TangentLinear, WIDTH, WIDTH), "rows"),
    "transformer": (partial(nn.HyperTransformerLayer, WIDTH, heads=2), "graphs"),
    "residual": (nn.HyperResidual, "two sets"),
    "concat": (nn.HyperConcat, "two sets"),
    "layer norm": (partial(nn.HyperLayerNorm, WIDTH), "rows"),
    "batch norm": (partial(nn.HyperBatchNorm, WIDTH), "rows"),
    "space-wise": (lambda manifold: nn.SpaceWise(torch.nn.PReLU(), manifold), "rows"),
    "embedding": (partial(nn.HyperEmbedding, 2, WIDTH), "items"),
    "pool": (nn.CentroidAggregation, "groups"),
    "renormalize": (nn.Renormalize, "mean"),
    "to manifold": (nn.ToManifold, "features"),
    "change": (lambda manifold: nn.ChangeManifold(manifold, manifold), "rows"),
    "to euclidean": (nn.ToEuclidean, "rows"),
    "prototypes": (partial(nn.HyperClassifier, WIDTH, 3), "rows"),
    "mlr": (partial(nn.HyperMLR, WIDTH, 3), "rows"),
    "decoder": (partial(nn.FermiDiracDecoder, learnable=True), "links"),
}
HEADS = ("to euclidean", "prototypes", "mlr", "decoder")


class Harness(torch.nn.Module):
    def __init__(self, layer, call, gives_points):
        super().__init__()
        self.layer, self.call, self.gives_points = layer, call, gives_points

    def forward(self, given):
        return CALLS[self.call](self.layer, self.layer.manifold.from_euclidean(given.v), given)


def make_layer(name, manifold):
    make, call = LAYERS[name]
    return Harness(shaken(make(manifold)), call, name not in HEADS)


class Stack(torch.nn.Module):
    def __init__(self, names, manifold):
        super().__init__()
        self.layers = torch.nn.ModuleList(make_layer(name, manifold) for name in names)

    def forward(self, inputs):
        return torch.cat([layer(inputs).flatten() for layer in self.layers])
