"""Small inputs with known answers, each a fault that other libraries have had."""

import io

import geoopt
import pytest
import torch
from torch.testing import assert_close

from lorentzgnn import Euclidean, Lorentz, Poincare
from lorentzgnn.nn import ToManifold
from lorentzgnn.testing import assert_on_manifold

E1, E2 = torch.eye(2)
each_manifold = pytest.mark.parametrize("m", [Lorentz(), Poincare(), Euclidean()], ids=repr)
each_curved = pytest.mark.parametrize("kind", [Lorentz, Poincare])
pytestmark = pytest.mark.usefixtures("backend")


@each_manifold
def test_a_point_is_at_distance_zero_from_itself(m):
    x = m.from_euclidean(torch.tensor([[0.0], [1.0], [10.0]]) * torch.tensor([0.6, 0.8]))
    x.requires_grad_()
    for distance in (m.dist(x, x), m.cdist(x, x).diagonal()):
        assert not distance.any()
        assert not torch.autograd.grad(distance.sum(), x)[0].any()


@each_manifold
def test_short_distances_near_and_far(m):
    assert m.dist(m.from_euclidean(0 * E1), m.from_euclidean(1e-4 * E1)) == pytest.approx(
        1e-4, 1e-3
    )
    u, r = torch.tensor([0.6, 0.8]), torch.tensor([[6.0], [8.0], [10.0]])
    distance = m.dist(m.from_euclidean(r * u), m.from_euclidean((r + 0.1) * u))
    assert (distance - 0.1).abs().max() <= 1e-3


@each_manifold
def test_the_round_trip_has_the_identity_as_jacobian_at_zero(m):
    jacobian = torch.autograd.functional.jacobian(
        lambda v: m.to_euclidean(m.from_euclidean(v)), 0 * E1
    )
    assert_close(jacobian, torch.eye(2))


def test_known_values():
    m, curved, ball = Lorentz(), Lorentz(2.0), Poincare(2.0)
    assert m.dist(m.from_euclidean(E1), m.from_euclidean(E2)) == pytest.approx(1.513374, abs=1e-6)
    assert_close(curved.from_euclidean(E1), torch.tensor([1.540208, 1.368299, 0]))
    assert_close(ball.from_euclidean(E1), torch.tensor([0.430529, 0]))
    middle = m.centroid(m.from_euclidean(torch.stack([0 * E1, E1])))
    assert_close(middle, torch.tensor([1.127626, 0.521095, 0]))
    assert curved.inner(None, curved.from_euclidean(E1)) == pytest.approx(-0.5, abs=1e-6)


@each_manifold
def test_huge_features_are_squeezed_in_curved_space_only(m):
    v = (torch.tensor([[100.0], [1e4]]) * torch.tensor([0.6, 0.8])).requires_grad_()
    x = ToManifold(m)(v)
    assert torch.autograd.grad(x.sum(), v)[0].isfinite().all()
    expected = torch.tensor(
        [100.0, 1e4] if m.is_flat else [8.130, 8.789]
    )  # 10 - 16 / (4 + ln(|v| - 5))
    assert_close(m.dist0(x), expected, rtol=1e-3, atol=0)


def test_coordinates_outside_the_ball_are_not_taken_for_a_point():
    assert Poincare().dist0(torch.tensor([2.0, 0.0])).isnan()


@each_curved
def test_a_learnt_curvature_stays_in_bounds_and_comes_back(kind):
    m = kind(learnable=True)
    optimizer = torch.optim.Adam(m.parameters(), lr=0.1)
    for sign in (1, -1):
        for _ in range(1000):
            optimizer.zero_grad()
            (sign * m.c).backward()
            optimizer.step()
            assert 0.99e-4 <= m.c <= 1.01e4
        assert m.c < 0.01 if sign == 1 else m.c > 100
        assert_on_manifold(m.random_normal(5, 3), m)


@pytest.mark.parametrize("c", [0, -1, float("nan"), float("inf")])
@pytest.mark.may_launch_nothing
def test_an_impossible_curvature_is_refused(c):
    with pytest.raises(ValueError, match="must be above 0"):
        Lorentz(c)


@each_curved
def test_the_verbs_mean_what_they_mean_in_geoopt(kind):
    m, c = kind(2.0), torch.tensor(2.0, dtype=torch.float64)
    theirs = geoopt.Lorentz(k=1 / c) if kind is Lorentz else geoopt.PoincareBall(c)
    x, y = m.random_normal(2, 6, 4, std=0.5, dtype=torch.float64)
    u, raw = m.logmap(x, y), torch.randn_like(x)
    calls = {
        "dist": (x, y),
        "dist0": (x,),
        "expmap": (x, 0.5 * u),
        "logmap": (x, y),
        "expmap0": (m.logmap0(x),),
        "logmap0": (x,),
        "transp": (x, y, u),
        "proju": (x, raw),
    }
    for verb, args in calls.items():
        assert_close(getattr(m, verb)(*args), getattr(theirs, verb)(*args), atol=1e-6, rtol=1e-6)
    assert_close(*(each.inner(x, u, m.proju(x, raw), keepdim=True) for each in (m, theirs)))


OPTIMIZERS = {
    "RiemannianAdam": {"lr": 0.1, "stabilize": 3},
    "RiemannianSGD": {"lr": 0.05, "momentum": 0.5},
    "SparseRiemannianAdam": {"lr": 0.1},
    "SparseRiemannianSGD": {"lr": 0.05, "momentum": 0.5},
}


@each_manifold
@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.interpreted_cases(1)
def test_geoopt_optimisers_converge_and_resume(m, name):
    start, goal = m.random_normal(2, 5, m.ambient_dim(2))

    def train(steps, saved=None):
        points = geoopt.ManifoldParameter(saved["points"] if saved else start.clone(), manifold=m)
        optimizer = getattr(geoopt.optim, name)([points], **OPTIMIZERS[name])
        if saved:
            optimizer.load_state_dict(saved["optimizer"])
        for _ in range(steps):
            optimizer.zero_grad()
            rows = torch.nn.functional.embedding(torch.arange(5), points, sparse="Sparse" in name)
            m.dist2(rows, goal).sum().backward()
            optimizer.step()
        file = io.BytesIO()
        torch.save({"points": points.detach().clone(), "optimizer": optimizer.state_dict()}, file)
        return torch.load(io.BytesIO(file.getvalue()))

    assert_close(train(5, train(5))["points"], train(10)["points"])
    final = train(120)["points"]
    assert_on_manifold(final, m)
    assert m.dist(final, goal).max() < 0.05
