"""Which space a point, or a state dict, belongs to."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from lorentzgnn import Euclidean, Lorentz, Poincare, nn
from lorentzgnn.models import HyperGNN
from lorentzgnn.nn.checks import check_points
from lorentzgnn.testing import assert_on_manifold
from tests.nn.catalog import CALLS, LAYERS, Inputs, make_layer
from tests.nn.support import EDGES, WIDTH, assert_near, features


def model_on(manifold):
    return HyperGNN(WIDTH, WIDTH, 2, 3, manifold=manifold)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("saved", "loading", "names"),
    [
        (Lorentz(1.0), Lorentz(2.0), r"Lorentz\(c=1.0\).*Lorentz\(c=2.0\)"),
        (Lorentz(1.0), Lorentz(1.0001), r"c=1.0\).*c=1.0001"),
        (Lorentz(), Euclidean(), "Lorentz.*Euclidean"),
        (Euclidean(), Poincare(), "Euclidean.*Poincare"),
        (Lorentz(learnable=True), Poincare(learnable=True), "Lorentz.*Poincare"),
        (Lorentz(3.0, learnable=True), Lorentz(), "c=3, learnable.*c=1.0"),
        (Lorentz(), Lorentz(3.0, learnable=True), "c=1.0.*c=3, learnable"),
    ],
)
def test_a_state_dict_refuses_another_space(saved, loading, names, strict):
    model = model_on(loading)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match=names):
        model.load_state_dict(model_on(saved).state_dict(), strict=strict)
    assert_close(model.state_dict(), before)


def test_what_a_state_dict_may_go_through():
    first, second, v = model_on(Lorentz(0.3)), model_on(Lorentz(0.3)), features()
    a, b = first.state_dict(), second.state_dict()
    second.load_state_dict({key: 0.9 * a[key] + 0.1 * b[key] for key in a})
    second.load_state_dict({key: x.bfloat16() for key, x in a.items()})
    for manifold in (Lorentz(0.3, learnable=True), Poincare(0.3)):
        other = model_on(manifold)
        other.load_state_dict(nn.without_spaces(a) if manifold.is_bounded else a, strict=False)
        assert_near(other(v, EDGES), first(v, EDGES))
    learnt = model_on(Lorentz(learnable=True))
    learnt.load_state_dict(model_on(Lorentz(2.0, learnable=True)).state_dict())
    assert learnt.manifold.c.item() == pytest.approx(2)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("manifold", "rows", "cause"),
    [
        (Poincare(), lambda: torch.eye(8), "rim"),
        (Poincare(), lambda: torch.eye(8).double(), "rim"),
        (Poincare(), lambda: F.normalize(torch.randn(99, 8)), "rim"),
        (Poincare(4.0), lambda: Poincare().from_euclidean(torch.randn(99, 8)), "rim"),
        (Poincare(learnable=True), lambda: torch.ones(3, 8), "learnt c moves the rim"),
        (Lorentz(2.0), lambda: Lorentz().from_euclidean(3 * torch.randn(99, 8)), "they have c=1"),
        (Lorentz(0.9), lambda: Lorentz().from_euclidean(torch.randn(4, 9, 8)), "they have c=1"),
        (Lorentz(), lambda: Poincare().from_euclidean(torch.randn(99, 8)), "time"),
        (Lorentz(learnable=True), lambda: torch.randn(99, 8), "time"),
    ],
)
def test_points_of_another_space_are_refused(manifold, rows, cause):
    layer, x = nn.ToEuclidean(manifold), rows()
    with pytest.raises(ValueError, match=cause):
        layer(x)
    with pytest.raises(ValueError, match=cause):
        torch.func.grad(lambda x: layer(x).sum())(x)


@pytest.mark.parametrize("space", [Lorentz, Poincare])
@given(
    c=st.sampled_from([1e-3, 0.7, 1.0, 50.0]),
    radius=st.floats(0, 40),
    rows=st.integers(1, 30),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_a_valid_point_is_never_refused(space, backend, c, radius, rows, dtype):
    m, v = space(c), F.normalize(torch.randn(rows, WIDTH, dtype=dtype)) * radius / math.sqrt(c)
    x = m.from_euclidean(v * torch.rand(rows, 1).sqrt())
    forms = [x, x.double(), x.bfloat16(), x[:1].expand_as(x), torch.cat([0 * x, x, x * math.nan])]
    forms += [] if m.is_bounded else [x.bfloat16().float(), x[:1].bfloat16().float().expand_as(x)]
    for points in forms:
        check_points(nn.ToEuclidean(m), m, points)
    assert_on_manifold(x, m)


@pytest.mark.parametrize("name", [n for n in LAYERS if n != "renormalize"])
def test_a_point_stored_under_an_earlier_c_means_its_space_part(name, plain_torch):
    m, inputs = Lorentz(3.0, learnable=True), Inputs.draw()
    harness, stored = make_layer(name, m), Lorentz(0.5).from_euclidean(inputs.v)
    found, expected = (
        CALLS[harness.call](harness.layer, x, inputs) for x in (stored, m.projx(stored))
    )
    assert_near(found, expected)


@pytest.mark.cpu_only
def test_plain_adam_cannot_take_an_embedding_out_of_the_ball_unnoticed():
    table = nn.HyperEmbedding(5, WIDTH, Poincare(), riemannian=True)
    optimizer = torch.optim.Adam(table.parameters(), lr=0.1)
    with pytest.raises(ValueError, match="RiemannianAdam"):
        for _ in range(50):
            optimizer.zero_grad()
            (-table.manifold.dist0(table())).sum().backward()
            optimizer.step()


@pytest.mark.parametrize("space", [Lorentz, Poincare])
@pytest.mark.parametrize("c", [0.1, 1.0, 10.0])
def test_to_manifold_keeps_the_order_of_all_lengths(space, c, backend):
    m, lengths = space(c), torch.logspace(-3, 6, 400) / math.sqrt(c)
    lengths = torch.cat([lengths, torch.tensor([1e10, 1e20, 1e30])])
    v = (lengths[:, None] * F.normalize(torch.randn(403, 2))).requires_grad_()
    x = nn.ToManifold(m)(v)
    radius = m.dist0(x)
    assert (radius.diff() > 0).all() and radius[-1] < 10 / math.sqrt(c)
    short = lengths <= 6 / math.sqrt(c)
    assert_close(x[short], m.from_euclidean(v[short]))
    assert_close(F.normalize(m.to_euclidean(x)), F.normalize(v.double()).float())
    (grad,) = torch.autograd.grad(radius.sum(), v)
    assert ((grad * v).sum(1) > 0).all()


def test_clipping_outlives_saving():
    layer, again, v = nn.ToManifold(Lorentz()), nn.ToManifold(Lorentz()), torch.ones(2, 2) * 99
    layer.load_state_dict({})  # as format 1 has it
    again.load_state_dict(layer.state_dict())
    assert_close(again.manifold.dist0(again(v)), torch.full((2,), 10.0))
    again.load_state_dict(nn.ToManifold(Lorentz()).state_dict())
    assert again.max_norm == copy.deepcopy(again).max_norm == "auto"
