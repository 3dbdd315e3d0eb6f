"""One suite of identities for every manifold, dtype and curvature."""

import copy
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lorentzgnn import Euclidean, Lorentz, Poincare, Product, Sphere
from lorentzgnn.testing import assert_equivariant, assert_on_manifold, random_isometry

WIDTH = 3
pytestmark = pytest.mark.usefixtures("backend")


def mixed(c):
    return Product(Poincare(c), Sphere(c), Lorentz(2 * c))


class World:
    def __init__(self, kind, c, dtype, seed, batch):
        self.m = Euclidean() if kind is Euclidean else kind(c)
        self.unit = 1.0 if kind is Euclidean else c**-0.5
        self.tol = self.unit * (2e-4 if dtype == torch.float32 else 1e-11)
        torch.manual_seed(seed)
        frames = self.unit * (2 * torch.rand(5, *batch, WIDTH, dtype=dtype) - 1)
        if kind is mixed:
            frames = torch.cat([frames, frames.flip(0)], -1)
        if kind in (Sphere, mixed):  # between opposite points there is no one geodesic
            frames = 0.7 * frames
        self.v = frames[0]
        self.x, self.y, self.z = self.m.from_euclidean(frames[:3])
        self.u, self.w = self.m.map_rows("from_frame", self.x, frames[3:])

    def same(self, a, b):
        torch.testing.assert_close(a, b, atol=self.tol, rtol=self.tol / self.unit)


worlds = st.builds(
    World,
    st.sampled_from([Lorentz, Poincare, Euclidean, Sphere, mixed]),
    st.sampled_from([0.01, 0.1, 1.0, 2.5, 10.0]),
    st.sampled_from([torch.float32, torch.float64]),
    st.integers(0, 2**31),
    st.sampled_from([(), (1,), (11,), (2, 5), (0,)]),
)


@given(worlds)
def test_exp_and_log_undo_each_other(w):
    m = w.m
    assert_on_manifold(m.expmap(w.x, w.u), m)
    w.same(m.logmap(w.x, m.expmap(w.x, w.u)), w.u)
    w.same(m.expmap(w.x, m.logmap(w.x, w.y)), w.y)
    w.same(m.expmap0(m.logmap0(w.x)), w.x)
    w.same(m.logmap0(w.x), m.logmap(m.origin(w.x.shape, dtype=w.x.dtype), w.x))
    w.same(m.to_euclidean(w.x), w.v)
    w.same(m.from_space(m.space(w.x)), w.x)


@given(worlds)
def test_distance_is_a_metric_and_the_length_of_the_log(w):
    m, d = w.m, w.m.dist(w.x, w.y)
    w.same(d, m.dist(w.y, w.x))
    w.same(d, m.norm(w.x, m.logmap(w.x, w.y)))
    w.same(d * d, m.dist2(w.x, w.y))
    w.same(m.dist0(w.x), w.v.norm(dim=-1))
    assert (d <= m.dist(w.x, w.z) + m.dist(w.z, w.y) + w.tol).all()


@given(worlds)
def test_transport_keeps_angles_and_turns_the_geodesic_round(w):
    m = w.m
    u, v = m.transp(w.x, w.y, w.u), m.transp(w.x, w.y, w.w)
    m.assert_check_vector_on_tangent(w.y, u)
    w.same(m.inner(w.y, u, v) / w.unit, m.inner(w.x, w.u, w.w) / w.unit)
    w.same(m.transp(w.x, w.y, m.logmap(w.x, w.y)), -m.logmap(w.y, w.x))
    w.same(m.transp0(w.x, m.transp0back(w.x, w.u)), w.u)


@given(worlds, st.floats(-0.5, 1.5))
def test_geodesics_have_constant_speed(w, t):
    m = w.m
    w.same(m.geodesic(t, w.x, w.y), m.expmap(w.x, t * m.logmap(w.x, w.y)))
    w.same(m.geodesic(0.5, w.x, w.y), m.centroid(torch.stack([w.x, w.y]), dim=0))
    w.same(m.geodesic(torch.ones(w.x.shape[:-1]), w.x, w.y), w.y)


@given(worlds)
def test_isometries_keep_distances_and_centroids(w):
    m, move = w.m, random_isometry(w.m, w.x, boost=w.unit)
    w.same(m.dist(move(w.x), move(w.y)), m.dist(w.x, w.y))
    w.same(m.boost(m.boost(w.x, w.y), m.reflect(w.y)), w.x)
    points, weight = torch.stack([w.x, w.y, w.z], -2), torch.rand(3)
    assert_equivariant(
        lambda p: m.centroid(p, weight)[..., None, :], m, points, boost=w.unit, tol=w.tol
    )


@given(worlds)
def test_the_hooks_agree_with_the_distance(w):
    m, points = w.m, torch.stack([w.x, w.y, w.z], -2)
    w.same(m.normalize(3 * m.lift(w.x)), w.x)
    w.same(m.cdist(points, points), m.dist(points[..., None, :], points[..., None, :, :]))
    rows, edges = points.flatten(0, -2), torch.randint(3, (2, 40 if points.numel() else 0))
    w.same(m.edge_dist(rows, rows, edges), m.dist(rows[edges[0]], rows[edges[1]]))
    gain = (m.lift(w.x) * (m.dual(w.y) - m.dual(w.z))).sum(-1)
    sqchord = m.chords(points, points).square()
    w.same(gain / w.unit, (sqchord[..., 0, 2] - sqchord[..., 0, 1]) / w.unit)


@given(worlds)
def test_the_riemannian_gradient_represents_the_derivative(w):
    m, grad = w.m, torch.randn_like(w.x)
    w.same(m.inner(w.x, m.egrad2rgrad(w.x, grad), w.u), (grad * w.u).sum(-1))
    w.same(m.proju(w.x, w.u), w.u)
    m.assert_check_vector_on_tangent(w.x, m.proju(w.x, grad))
    assert_on_manifold(m.projx(100 * grad), m)


@given(worlds, st.sampled_from([Lorentz, Poincare]), st.sampled_from([0.3, 1.0]))
def test_conversions_scale_distances_and_come_back(w, kind, c):
    m, target = w.m, kind(c)
    if m.family != target.family:
        return w.same(target.dist0(m.convert(w.x, target)), m.dist0(w.x))
    x, y = m.convert(w.x, target), m.convert(w.y, target)
    w.same(target.dist(x, y) * c**0.5 * w.unit, m.dist(w.x, w.y))
    w.same(target.convert(x, m), w.x)
    w.same(m.from_klein(m.to_klein(w.x)), w.x)


@pytest.mark.parametrize(
    "m", [Lorentz(2.0), Poincare(0.5, learnable=True), Euclidean(), Sphere(0.2)], ids=repr
)
class TestEachManifold:
    def test_the_wrapped_normal_has_its_mean_and_deviation(self, m, device):
        m = copy.deepcopy(m).to(device)
        mean = m.from_euclidean(torch.tensor([1.0, -0.5, 0.2], device=device))
        x = m.random_normal(20_000, m.ambient_dim(3), mean=mean, std=0.5)
        offsets = m.to_euclidean(m.boost(x, m.reflect(mean)))
        assert offsets.mean(0).abs().max() < 0.02
        assert (offsets.std(0) - 0.5).abs().max() < 0.02

    def test_copies_and_dtypes(self, m):
        copied = pickle.loads(pickle.dumps(m)).double()
        assert copied.origin(2, 3).dtype == copied.c.dtype == torch.float64
        assert m.from_euclidean(torch.ones(3).half()).dtype == torch.float32
        with torch.autocast("cpu"):
            assert m.from_euclidean(torch.ones(3).bfloat16()).dtype == torch.float32

    def test_mismatched_widths_are_named(self, m):
        with pytest.raises(ValueError, match=r"dist needs the same last dimension.*\[3\], \[4\]"):
            m.dist(m.origin(3), m.origin(4))

    @pytest.mark.cpu_only
    def test_centroid_weights(self, m):
        x = m.random_normal(4, 3)
        torch.testing.assert_close(m.centroid(x, torch.zeros(4)), m.origin(3))
        torch.testing.assert_close(m.centroid(x, torch.eye(4)), x)
        with pytest.raises(ValueError, match="negative weight"):
            m.centroid(x, -torch.ones(4))
