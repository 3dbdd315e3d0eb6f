"""Every layer stays on the manifold, shows a NaN, and is the same in all geometries."""

import pytest
import torch

from lorentzgnn import Euclidean, Lorentz, Poincare, nn
from lorentzgnn.testing import assert_equivariant, assert_on_manifold
from tests.nn.catalog import LAYERS, Inputs, make_layer
from tests.nn.support import (
    DENSE,
    EDGES,
    LEARNING_CONVS,
    MANIFOLDS,
    WIDTH,
    as_dense,
    assert_near,
    features,
    gradients,
    make_conv,
    make_manifold,
    weights,
)

each_layer = pytest.mark.parametrize("name", LAYERS)


def assert_sound(layer, inputs):
    v, weight = inputs.v.clone().requires_grad_(), inputs.weight.clone().requires_grad_()
    out = layer(inputs._replace(v=v, weight=weight))
    assert out.isfinite().all()
    if layer.gives_points:
        assert_on_manifold(out, layer.layer.manifold)
    slopes = gradients(out, [v, weight, *layer.parameters()], torch.randn(out.shape))
    assert all(slope.isfinite().all() for slope in slopes)


@each_layer
@pytest.mark.interpreted_cases(6)
def test_zeros_and_curvatures(name, manifold, sweep, device, subtests):
    inputs = Inputs.draw(device)
    for c in [1.0] if manifold.is_flat else sweep(0.1, 1.0, 10.0):
        layer = make_layer(name, make_manifold(manifold.name.lower(), c)).to(device)
        with subtests.test("plain", c=c):
            assert_sound(layer, inputs)
        with subtests.test("zero features", c=c):
            assert_sound(layer, inputs._replace(v=0 * inputs.v))
        with subtests.test("zero edge weights", c=c):
            assert_sound(layer, inputs._replace(weight=0 * inputs.weight, adj=0 * inputs.adj))
        with subtests.test("far features", c=c):
            assert_sound(
                layer, inputs._replace(v=inputs.v / inputs.v.norm(dim=1).max() * 10 / c**0.5)
            )
        for key, parameter in layer.named_parameters():
            if not key.endswith("log_c"):
                torch.nn.init.zeros_(parameter)
        with subtests.test("zero parameters", c=c):
            assert_sound(layer, inputs)


@pytest.mark.parametrize("kind", LEARNING_CONVS)
def test_no_bias_on_rows_of_zeros(kind, manifold, backend):
    conv = make_conv(kind, manifold, bias=False)
    assert not any("bias" in key for key in conv.state_dict())
    x = torch.zeros(8, manifold.ambient_dim(WIDTH), requires_grad=True)
    out = conv(x, EDGES)
    assert_on_manifold(out, manifold)
    slopes = gradients(out, [x, *conv.parameters()], torch.randn(out.shape))
    assert all(slope.isfinite().all() for slope in slopes)


@each_layer
def test_no_nodes(name, manifold, backend):
    layer, full = make_layer(name, manifold), Inputs.draw()
    out = layer(
        Inputs(full.v[:0], full.edges[:, :0], full.weight[:0], full.adj[:0, :0], full.batch[:0])
    )
    assert out.shape == (2 if name == "pool" else 0, *layer(full).shape[1:])
    assert out.isfinite().all()


@each_layer
def test_a_nan_that_comes_in_goes_out(name, manifold, backend, device):
    layer, inputs = make_layer(name, manifold).to(device), Inputs.draw(device)
    inputs.v[0, 1] = torch.nan
    assert layer(inputs)[1 if name == "decoder" else 0].isnan().any()


def test_a_nan_reaches_its_neighbours_alone(kind, manifold, backend):
    conv, v, weight = make_conv(kind, manifold), features(), weights()
    v[0, 1] = torch.nan
    spoilt = conv(manifold.from_euclidean(v), EDGES).isnan().any(1)
    assert spoilt.nonzero().flatten().tolist() == [0, 1, 4]
    weight[5] = torch.nan
    spoilt = conv(manifold.from_euclidean(features()), EDGES, weight).isnan().any(1)
    assert spoilt.nonzero().flatten().tolist() == [3]


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("kind", DENSE)
def test_an_edge_points_one_way(kind, manifold, dense):
    conv, edge = (
        make_conv(kind, manifold, cls=DENSE[kind] if dense else None),
        torch.tensor([[0], [1]]),
    )
    adj = as_dense(edge, torch.ones(1), 2, 2) if dense else edge
    v = features(2).requires_grad_()
    out = conv(manifold.from_euclidean(v), adj)
    of_first, of_second = (torch.autograd.grad(row.sum(), v, retain_graph=True)[0] for row in out)
    assert not of_first[1].any() and of_second[0].any()


def on(manifold, name):
    """A layer's result as Euclidean features. The seed makes the weights the same."""
    torch.manual_seed(0)
    layer = make_layer(name, manifold).double()
    out = layer(Inputs(*(x.double() if x.is_floating_point() else x for x in Inputs.draw())))
    return manifold.to_euclidean(out) if layer.gives_points else out


@pytest.mark.usefixtures("plain_torch")
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "renormalize"])
def test_lorentz_equals_poincare(name):
    assert_near(on(Lorentz(0.7), name), on(Poincare(0.7), name), 1e-9)


@pytest.mark.usefixtures("plain_torch")
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "linear"])  # its time gate
def test_lorentz_tends_to_euclidean(name):
    flat = on(Euclidean(), name)
    assert_near(on(Lorentz(1e-4), name), flat, 1e-2)
    assert_near(on(Lorentz(1e-7), name), flat, 1e-5)


@pytest.mark.parametrize("name", MANIFOLDS)
def test_plain_adam_keeps_everything_on_the_manifold(name):
    manifold = make_manifold(name)
    table = nn.HyperEmbedding(8, WIDTH, manifold, std=0.5)
    convs = torch.nn.ModuleList(make_conv(kind, manifold) for kind in LEARNING_CONVS)
    model = torch.nn.ModuleList([table, convs, nn.HyperMLR(WIDTH, 3, manifold)])
    optimizer, labels, losses = torch.optim.Adam(model.parameters(), 0.02), torch.arange(8) % 3, []
    for _ in range(100):
        points = [table()]
        for conv in convs:
            points.append(conv(points[0], EDGES))
        assert_on_manifold(torch.cat(points), manifold)
        loss = torch.nn.functional.cross_entropy(
            model[2](torch.cat(points)), labels.repeat(len(points))
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 4


def test_aggregation_commutes_with_isometries(manifold):
    x = manifold.from_euclidean(features())
    assert_equivariant(nn.HyperAgg(manifold), manifold, x, EDGES, weights())
    assert_equivariant(lambda x: nn.HyperResidual(manifold)(x, x.flip(0)), manifold, x)
