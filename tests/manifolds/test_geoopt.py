"""geoopt's own tools, on our manifolds."""

import copy
import io

import geoopt
import pytest
import torch
from torch.testing import assert_close

from lorentzgnn import Euclidean, Lorentz, Poincare

each_manifold = pytest.mark.parametrize("m", [Lorentz(0.7), Poincare(0.7), Euclidean()], ids=repr)


@each_manifold
@pytest.mark.parametrize("method", ["origin", "random", "random_normal"])
def test_new_points_know_their_manifold(m, method):
    x = getattr(m, method)(5, 3)
    assert geoopt.ManifoldParameter(x).manifold is m and type(x + 0) is torch.Tensor
    module = torch.nn.ParameterList([torch.nn.Parameter(x)])
    assert_close(list(copy.deepcopy(module).double().parameters()), [x.double()])
    file = io.BytesIO()
    torch.save([x, module.state_dict()], file)
    file.seek(0)
    assert_close(torch.load(file, weights_only=True), [x, {"0": x}])


def test_a_compiled_function_takes_new_points():
    m = Lorentz()
    compiled = torch.compile(lambda x: m.dist(x, m.origin(3)), fullgraph=True, backend="aot_eager")
    for x in (m.random(4, 3), m.random(4, 3).clone()):
        assert_close(compiled(x), m.dist0(x))


def test_new_points_keep_their_gradient():
    m, std = Lorentz(learnable=True), torch.tensor(0.5, requires_grad=True)
    assert all(torch.autograd.grad(m.random_normal(4, 3, std=std)[:, 0].sum(), (std, m.log_c)))


def test_the_scaled_ball():
    distance = geoopt.Scaled(Poincare(), 2).dist0(torch.tensor([0.5, 0.0]))
    assert distance.item() == pytest.approx(2.1972, abs=1e-4)


@each_manifold
def test_every_method_of_a_scaled_manifold_measures_in_its_unit(m):
    scaled, (x, y) = geoopt.Scaled(m, 2.0), m.random(2, 6, 3, std=0.5)
    origin, distance = scaled.origin(3), 2 * m.dist(x, y)
    assert_close(origin, m.origin(3))
    for found in (
        scaled.dist(x, y),
        scaled.dist2(x, y).sqrt(),
        scaled.cdist(x, y).diagonal(),
        scaled.edge_dist(x, y, torch.arange(6).repeat(2, 1)),
        scaled.norm(x, scaled.logmap(x, y)),
    ):
        assert_close(found, distance)
    for found in (
        scaled.dist0(x),
        scaled.to_euclidean(x).norm(dim=1),
        scaled.norm(origin, scaled.logmap0(x)),
    ):
        assert_close(found, scaled.dist(origin, x))
    assert_close(scaled.expmap(x, scaled.logmap(x, y)), y)
    assert_close(scaled.expmap0(scaled.logmap0(y)), y)
    assert_close(scaled.from_euclidean(scaled.to_euclidean(y)), y)
    assert_close(scaled.dist(x, scaled.geodesic(0.25, x, y)), distance / 4)
    chords = scaled.chords(x, torch.stack([origin, y[0]])).square()
    assert_close(scaled.lift(x) @ scaled.dual(y[0]), chords[:, 0] - chords[:, 1])
    spread = scaled.to_euclidean(scaled.random(4000, 3, std=0.5)).std()
    assert spread.item() == pytest.approx(0.5, rel=0.05)


@each_manifold
@pytest.mark.parametrize("wrapper", ["plain", "scaled", "product"])
@pytest.mark.parametrize(
    "make",
    [
        lambda p: geoopt.optim.RiemannianAdam(p, lr=0.1, stabilize=10),
        lambda p: geoopt.optim.RiemannianSGD(p, lr=0.1, momentum=0.5, stabilize=10),
        lambda p: geoopt.optim.RiemannianLineSearch(p, cg_method="pr"),
    ],
    ids=["adam", "sgd", "line search"],
)
@pytest.mark.cpu_only
def test_each_optimiser_finds_a_point(m, wrapper, make):
    start, goal = m.random(2, 3, std=0.5, dtype=torch.float64)
    if wrapper == "product":
        m = geoopt.ProductManifold((m, 3), (geoopt.Euclidean(1), 3))
        start, goal = start.repeat(2), goal.repeat(2)
    m = geoopt.Scaled(m, 1.5) if wrapper == "scaled" else m
    point = geoopt.ManifoldParameter(start.clone(), manifold=m)
    optimizer = make([point])

    def closure():
        optimizer.zero_grad()
        loss = m.dist2(point, goal)
        loss.backward()
        return loss.item()

    for _ in range(5 if isinstance(optimizer, geoopt.optim.RiemannianLineSearch) else 100):
        optimizer.step(closure)
    assert m.dist(point, goal) < 0.02 and m.check_point_on_manifold(point)


@each_manifold
def test_each_point_may_have_its_own_rotation(m):
    x, matrices = m.random(30, m.ambient_dim(8)), torch.linalg.qr(torch.randn(30, 8, 8)).Q
    assert_close(m.rotate(x, matrices), torch.stack(list(map(m.rotate, x, matrices, strict=True))))
    with pytest.raises(ValueError, match=r"'matrix' must be \[..., 8, 8\]"):
        m.rotate(x, matrices[0, :4])
