"""Bad input gets an error that names the argument and the cause."""

import pytest
import torch

from lorentzgnn import Lorentz, Poincare, nn
from tests.nn.catalog import CALLS, LAYERS, Inputs, make_layer
from tests.nn.support import DENSE, EDGES, NODES, WIDTH, as_dense, features, make_conv, weights

pytestmark = pytest.mark.cpu_only

LORENTZ = Lorentz()
X = LORENTZ.origin(NODES, WIDTH + 1)
TAKE_POINTS = [name for name in LAYERS if name not in ("to manifold", "renormalize", "embedding")]


@pytest.mark.parametrize("manifold", [LORENTZ, Poincare()], ids=str)
@pytest.mark.parametrize("name", TAKE_POINTS)
def test_features_in_place_of_points(name, manifold):
    harness, wrong = make_layer(name, manifold), 3 * features(NODES, manifold.ambient_dim(WIDTH))
    with pytest.raises(ValueError, match="not points.*ToManifold"):
        CALLS[harness.call](harness.layer, wrong, Inputs.draw())


def test_features_in_place_of_points_in_the_pool_function():
    with pytest.raises(ValueError, match="global_centroid_pool.*not points.*ToManifold"):
        nn.global_centroid_pool(features(), None, LORENTZ)


def matrix(weight):
    return as_dense(EDGES, weight).to_sparse()


BAD_CALLS = {
    "negative weight": ((X, EDGES, -weights()), "'edge_weight' has a negative weight.*softplus"),
    "negative entry": ((X, matrix(-weights())), "negative weight"),
    "too few weights": ((X, EDGES, weights(3)), "'edge_weight'.*10 edges"),
    "weights twice": ((X, matrix(weights()), weights(9)), "leave out 'edge_weight'"),
    "index too high": ((X, EDGES + 3), "'edge_index'.*out of range.*8 source nodes"),
    "index below 0": ((X, EDGES - 1), "'edge_index'.*out of range"),
    "transposed edges": ((X, EDGES.T), r"'edge_index'.*\[2, num_edges\]"),
    "dense matrix": ((X, torch.eye(NODES)), "Dense layers"),
    "wrong size": ((X, EDGES, None, (9, 8)), "'size'"),
    "matrix of another graph": ((X[:6], matrix(weights())), "'adj_t' has shape"),
    "integers": ((X.long(), EDGES), "floating-point"),
    "targets of another width": (((X, X[:, :4]), EDGES), "width 4"),
}


@pytest.mark.parametrize("case", BAD_CALLS)
def test_bad_conv_input(kind, case):
    arguments, message = BAD_CALLS[case]
    with pytest.raises(ValueError, match=message):
        make_conv(kind, LORENTZ)(*arguments)


@pytest.mark.parametrize("kind", DENSE)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, -torch.eye(NODES)), "'adj' has a negative weight"),
        ((X, EDGES), "'adj' must be dense"),
        ((X, torch.eye(NODES), torch.ones(3)), "'mask' must end in 8"),
    ],
)
def test_bad_dense_input(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        make_conv(kind, LORENTZ, cls=DENSE[kind])(*arguments)


def attention(**options):
    return nn.HyperAttentionConv(WIDTH, WIDTH, LORENTZ, **options)


def transformer(*arguments):
    return nn.HyperTransformerLayer(WIDTH, LORENTZ, heads=2)(X, *arguments)


MISTAKES = [
    (lambda: nn.HyperLinear(0, 4, LORENTZ), "'in_channels'"),
    (lambda: nn.HyperLinear(4, -1, LORENTZ), "'out_channels'"),
    (lambda: nn.HyperLinear(4, 4, None), "'manifold'"),
    (lambda: nn.HyperLinear(4, 4, LORENTZ, gate="space"), "'gate'"),
    (lambda: nn.HyperLinear(4, 4, LORENTZ, scale=0), "'scale'"),
    (lambda: nn.HyperLinear(4, 4, LORENTZ, dropout=2), "'dropout'"),
    (lambda: nn.HyperLinear(4, 4, LORENTZ, act=torch.nn.ELU(inplace=True)), "'act'"),
    (lambda: nn.HyperLinear(5, 4, LORENTZ)(X), "width 5.*6 coordinates, but got 5"),
    (lambda: nn.TangentConv(4, 4, LORENTZ, at="edge"), "'at'"),
    (lambda: nn.TangentConv(4, 4, LORENTZ, at="node")((X, None), EDGES), "x_dst"),
    (lambda: nn.HyperAgg(LORENTZ, flow="target_to_source")(X, matrix(weights())), "transpose"),
    (lambda: attention(heads=0), "'heads'"),
    (lambda: attention(attention_dropout=2), "'attention_dropout'"),
    (lambda: attention()((X, None), EDGES), "x_dst"),
    (lambda: attention()(X, EDGES, edge_attr=features(10)), "'edge_dim'"),
    (lambda: attention(edge_dim=4)(X, EDGES), "'edge_attr'"),
    (lambda: attention(edge_dim=4)(X, EDGES, edge_attr=features(3)), "3 rows for 10 edges"),
    (lambda: nn.HyperTransformerLayer(4, LORENTZ, heads=3), "'heads'.*divide"),
    (lambda: transformer(torch.zeros(3, dtype=torch.long)), "'batch'"),
    (lambda: transformer(torch.arange(NODES), 3), "'batch'.*'batch_size'"),
    (lambda: nn.HyperResidual(LORENTZ)(X, X[:, :4]), "width 4"),
    (lambda: nn.HyperResidual(LORENTZ, weight=0), "'weight'"),
    (lambda: nn.ToManifold(LORENTZ, max_norm=-1), "'max_norm'"),
    (lambda: nn.FermiDiracDecoder(LORENTZ, t=0), "'t'"),
    (lambda: nn.FermiDiracDecoder(LORENTZ)(X, EDGES.T), r"'edge_index'.*\[2, links\]"),
    (lambda: nn.HyperBatchNorm(WIDTH, LORENTZ)(X[:1]), "more than one point"),
    (lambda: nn.HyperEmbedding(3, 2, Poincare(learnable=True), riemannian=True), "riemannian"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[m for _, m in MISTAKES])
def test_mistake(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_attention_refuses_a_batch_of_feature_sets_as_its_twin_does():
    with pytest.raises(ValueError, match="'x'.*takes no batch"):
        make_conv("attention", LORENTZ)(X[None], EDGES)
