"""The layers that need no edges, against their equations."""

import io
from functools import partial

import geoopt
import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import SimpleConv

from lorentzgnn import Euclidean, Lorentz, Poincare, nn
from lorentzgnn.testing import assert_on_manifold
from tests.nn import reference
from tests.nn.support import (
    EDGES,
    MANIFOLDS,
    NODES,
    WIDTH,
    assert_follows,
    assert_near,
    features,
    make_conv,
    make_manifold,
    reference_geometry,
    shaken,
)


def hyper_linear(**options):
    return partial(nn.HyperLinear, WIDTH, 3, **options), partial(reference.hyper_linear, **options)


ROW_LAYERS = {
    "norm gate": hyper_linear(gate="norm"),
    "time gate": hyper_linear(gate="time"),
    "no gate": hyper_linear(gate=None, act=F.elu, heads=2),
    "tangent": (partial(nn.TangentLinear, WIDTH, 3), reference.tangent_linear),
    "layer norm": (partial(nn.HyperLayerNorm, WIDTH), reference.layer_norm),
    "batch norm": (partial(nn.HyperBatchNorm, WIDTH), reference.batch_norm),
    "space-wise": (
        partial(nn.SpaceWise, torch.nn.ReLU(inplace=True)),
        lambda geometry, p, x: geometry.point(geometry.space(x).relu()),
    ),
}
HEADS = {
    "prototypes": (partial(nn.HyperClassifier, WIDTH, 3), reference.prototype_logits),
    "hyperplanes": (partial(nn.HyperMLR, WIDTH, 3), reference.hyperplane_logits),
    "tangent vectors": (nn.ToEuclidean, lambda geometry, p, x: geometry.log0(x)),
}


def assert_maps_points(layer, call, equation, device, count=1, **options):
    assert_follows(
        shaken(layer),
        lambda *vs: call(*map(layer.manifold.from_euclidean, vs)),
        lambda geometry, p, *vs: equation(geometry, p, *map(geometry.exp0, vs)),
        [features() for _ in range(count)],
        device,
        **options,
    )


@pytest.mark.parametrize("name", [*ROW_LAYERS, *HEADS])
def test_equation(name, manifold, backend, device):
    make, equation = {**ROW_LAYERS, **HEADS}[name]
    layer = make(manifold)
    assert_maps_points(layer, layer, equation, device, points=name in ROW_LAYERS)


@pytest.mark.parametrize("name", [*ROW_LAYERS, *HEADS])
def test_leading_dimensions(name, manifold, backend):
    layer, x = {**ROW_LAYERS, **HEADS}[name][0](manifold), manifold.from_euclidean(features())
    assert_near(layer(x.unflatten(0, (2, 4))), layer(x).unflatten(0, (2, 4)))


def test_residual(manifold, backend, device):
    layer = nn.HyperResidual(manifold, weight=0.5)
    assert_maps_points(layer, layer, reference.residual, device, count=2)


def test_concat(manifold, device, backend):
    def equation(geometry, parameters, x, y):
        return geometry.point(torch.cat([geometry.space(x), geometry.space(y)], -1))

    layer = nn.HyperConcat(manifold)
    assert_maps_points(layer, layer, equation, device, count=2)
    assert_maps_points(layer, lambda *xs: layer(list(xs)), equation, device, count=2)


@pytest.mark.parametrize("form", ["graph", "bipartite", "pairs"])
def test_fermi_dirac(manifold, backend, device, form):
    layer, edges = nn.FermiDiracDecoder(manifold, 1.5, 0.5, learnable=True), EDGES.to(device)
    assert (layer.r.item(), layer.log_t.exp().item()) == pytest.approx((1.5, 0.5))
    call = {
        "graph": lambda x, y: layer(torch.cat([x, y]), edges + edges.new_tensor([[0], [NODES]])),
        "bipartite": lambda x, y: layer((x, y), edges),
        "pairs": lambda x, y: layer(x[edges[0]], y[edges[1]]),
    }[form]

    def equation(geometry, p, x, y):
        return (p["r"] - geometry.dist2(x[EDGES[0]], y[EDGES[1]])) / p["log_t"].exp()

    assert_maps_points(layer, call, equation, device, count=2, points=False)


@pytest.mark.parametrize("form", ["index", "ptr", "function", "message passing"])
def test_pooling(manifold, backend, device, form):
    layer, group = nn.CentroidAggregation(manifold), torch.tensor([0, 0, 0, 2, 3, 3, 3, 3])
    index, ptr = group.to(device), torch.tensor([0, 3, 3, 4, 8, 8], device=device)
    edges = torch.stack([torch.arange(NODES, device=device), index])
    call = {
        "index": lambda x: layer(x, index, dim_size=5),
        "ptr": lambda x: layer(x, ptr=ptr),
        "function": lambda x: nn.global_centroid_pool(x, index, manifold, 5),
        "message passing": lambda x: SimpleConv(layer)(x, edges)[:5],
    }[form]

    def equation(geometry, parameters, x):
        return geometry.centroid(F.one_hot(group, 5).T.double(), x)

    assert_maps_points(layer, call, equation, device)


def test_pooling_a_single_graph(manifold, backend):
    x = manifold.from_euclidean(features())
    assert_near(nn.global_centroid_pool(x, None, manifold), manifold.centroid(x)[None])


def test_pooling_takes_a_manifold_by_name():
    assert_near(nn.global_centroid_pool(torch.eye(4), None, "euclidean"), torch.ones(1, 4) / 4)


def test_batch_norm_learns_the_batch_statistics(manifold):
    layer = shaken(nn.HyperBatchNorm(WIDTH, manifold, momentum=0.5))
    x = manifold.from_euclidean(features() + 1)
    for _ in range(30):
        out = layer(x)
    assert_near(layer.eval()(x), out)
    assert_near(layer(x[:1]), out[:1])
    spread = manifold.dist2(manifold.from_euclidean(layer.bias), out).mean().sqrt()
    assert_near(spread, layer.weight)


def test_mlr_learns_from_zero_weights(manifold):
    layer = nn.HyperMLR(WIDTH, 3, manifold)
    torch.nn.init.zeros_(layer.weight)
    layer(manifold.from_euclidean(features())).sum().backward()
    assert layer.weight.grad.all()


@pytest.mark.parametrize("norm", [100.0, 1e4])
@pytest.mark.parametrize("max_norm", ["auto", "clip", 2.0, None])
def test_long_features(manifold, backend, norm, max_norm):
    v = (F.normalize(features()) * norm).requires_grad_()
    x = nn.ToManifold(manifold, max_norm=max_norm)(v)
    assert_on_manifold(x, manifold)
    assert torch.autograd.grad(manifold.to_euclidean(x)[:, 0].sum(), v)[0].isfinite().all()
    if max_norm in ("clip", 2.0):
        default = norm if manifold.is_flat else 10 / manifold.c.item() ** 0.5
        assert_near(
            manifold.dist0(x), torch.full((NODES,), default if max_norm == "clip" else 2), 1e-3
        )


def test_change_manifold():
    source, v = Lorentz(4.0), features()
    x = source.from_euclidean(v)
    ball = reference_geometry(Poincare(1.0))
    assert_near(nn.ChangeManifold(source, Poincare(1.0))(x), ball.stored(ball.exp0(2 * v.double())))
    assert_near(nn.ChangeManifold(source, Euclidean())(x), v)


@pytest.mark.parametrize("name", ["hyper", "attention", "origin"])
def test_dropout_acts_only_while_training(name, manifold, backend):
    conv, plain = make_conv(name, manifold, dropout=0.5), make_conv(name, manifold)
    plain.load_state_dict(conv.state_dict())
    x = manifold.from_euclidean(features())
    assert_on_manifold(conv(x, EDGES), manifold)
    assert not torch.equal(conv(x, EDGES), plain(x, EDGES))
    assert torch.equal(conv.eval()(x, EDGES), plain(x, EDGES))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_sparse_features(layout, backend):
    x = features(200).relu()
    dropped = nn.FastDropout(0.5)(x.to_sparse(layout=layout))
    kept = dropped.to_dense() > 0
    assert dropped.layout == layout and 0.4 < kept.sum() / (x > 0).sum() < 0.6
    assert_near(dropped.to_dense(), 2 * x * kept)
    linear = nn.FastLinear(-1, WIDTH)
    assert_near(linear(dropped), F.linear(dropped.to_dense(), linear.weight, linear.bias))


OPTIMIZERS = {
    "Adam": ({}, torch.optim.Adam),
    "SparseAdam": ({"sparse": True}, torch.optim.SparseAdam),
    "RiemannianAdam": ({"riemannian": True}, geoopt.optim.RiemannianAdam),
    "SparseRiemannianAdam": (
        {"riemannian": True, "sparse": True},
        geoopt.optim.SparseRiemannianAdam,
    ),
}


@pytest.mark.parametrize("optimizer_name", OPTIMIZERS)
@pytest.mark.parametrize("name", MANIFOLDS)
def test_embedding_trains_and_resumes(name, optimizer_name):
    options, make_optimizer = OPTIMIZERS[optimizer_name]
    manifold, items = make_manifold(name, learnable=False), torch.tensor([0, 2, 2, 5])
    goal = manifold.from_euclidean(features(1))

    def start(seed):
        torch.manual_seed(seed)
        table = nn.HyperEmbedding(NODES, WIDTH, manifold, **options)
        return table, make_optimizer(list(table.parameters()), lr=0.05)

    def train(table, optimizer, steps):
        for _ in range(steps):
            optimizer.zero_grad()
            manifold.dist2(table(items), goal).sum().backward()
            assert table.weight.grad.is_sparse == options.get("sparse", False)
            optimizer.step()
        return table().detach()

    first, whole = train(*start(0), 0), train(*start(0), 10)
    assert_on_manifold(whole, manifold)
    assert (manifold.dist(whole, goal) < manifold.dist(first, goal) - 0.1)[items].all()
    assert_near(whole[[1, 3, 4]], first[[1, 3, 4]], 1e-6)

    halfway, resumed, file = start(0), start(1), io.BytesIO()
    train(*halfway, 5)
    torch.save([part.state_dict() for part in halfway], file)
    file.seek(0)
    for part, state in zip(resumed, torch.load(file, weights_only=True), strict=True):
        part.load_state_dict(state)
    # On loading, torch turns RiemannianAdam's step count into a float32, which rounds its powers.
    assert_near(train(*resumed, 5), whole, 1e-5 if optimizer_name == "RiemannianAdam" else 0)


def test_a_riemannian_table_follows_a_learnt_curvature():
    manifold = Lorentz(learnable=True)
    table = nn.HyperEmbedding(NODES, WIDTH, manifold, riemannian=True, std=1.0)
    torch.nn.init.constant_(manifold.log_c, 2.0)
    assert_on_manifold(table(), manifold)
