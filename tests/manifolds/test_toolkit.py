"""The Möbius operations, entailment cones and retrieval."""

import math

import faiss
import geoopt
import pytest
import torch
from torch.testing import assert_close

from lorentzgnn import Euclidean, Lorentz, Poincare, Product, Sphere
from lorentzgnn.manifolds import nearest

SPACES = [Lorentz(0.5), Poincare(2.0), Euclidean(), Sphere(), Product(Lorentz(), Sphere())]
hyperbolic = pytest.mark.parametrize("m", SPACES[:2], ids=repr)
each_space = pytest.mark.parametrize("m", SPACES, ids=repr)


def points(m, count, width=6, std=0.4, dtype=torch.float32):
    return m.from_euclidean(std * torch.randn(count, width, dtype=dtype))


@hyperbolic
def test_mobius_operations_equal_geoopts_on_the_ball(m, backend):
    ball, theirs = (
        Poincare(m.curvature()),
        geoopt.PoincareBall(torch.tensor(m.curvature()).double()),
    )
    x, y = (points(m, 9, dtype=torch.float64) for _ in range(2))
    a, b = m.convert(x, ball), m.convert(y, ball)
    t, matrix = torch.randn(9).double(), 0.5 * torch.randn(4, 6).double()
    assert_close(m.convert(m.mobius_add(x, y), ball), theirs.mobius_add(a, b))
    assert_close(m.convert(m.mobius_scale(t, x), ball), theirs.mobius_scalar_mul(t[:, None], a))
    assert_close(m.convert(m.mobius_matvec(matrix, x), ball), theirs.mobius_matvec(matrix, a))


@each_space
def test_mobius_identities(m):
    x, y = points(m, 9), points(m, 9)
    assert_close(m.mobius_add(m.reflect(x), m.mobius_add(x, y)), y, atol=1e-4, rtol=1e-4)
    assert_close(m.mobius_scale(2.0, x), m.mobius_add(x, x), atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match=r"'matrix' must be \[..., m, 6\]"):
        m.mobius_matvec(torch.eye(5), x)


@hyperbolic
def test_cones_follow_the_law_of_cosines(m, backend):
    x, y = (points(m, 200, 3, 0.6, torch.float64) for _ in range(2))
    a, b, d = (m.curvature() ** 0.5 * r for r in (m.dist0(x), m.dist0(y), m.dist(x, y)))
    exterior = math.pi - ((a.cosh() * d.cosh() - b.cosh()) / (a.sinh() * d.sinh())).acos()
    expected = (exterior - (0.2 / a.sinh()).clamp(max=1).asin()).relu()
    assert_close(m.cone_violation(x, y), expected)
    assert 0 < (expected == 0).sum() < 100


@hyperbolic
def test_cones_at_their_edges(m):
    v = torch.tensor([[0.0, 0.0], [1.0, 2.0], [0.03, 0.0], [5.0, 3.0]], requires_grad=True)
    x, outward, inward = (m.from_euclidean(scale * v) for scale in (1.0, 1.2, 0.5))
    inside = torch.cat([m.cone_violation(x, x), m.cone_violation(x[:3], outward[:3])])
    assert not inside.any() and not m.cone_violation(x[0], x).any()
    assert (m.cone_violation(x, inward)[1:] > 1.5).all()
    total = inside.sum() + m.cone_violation(x, inward).sum() + m.cone_violation(x[0], x).sum()
    assert torch.autograd.grad(total, v)[0].isfinite().all()
    assert m.cone_violation(x * torch.nan, x).isnan().all()


def assert_nearest(m, queries, keys, k):
    distance, index = m.topk(queries, keys, k)
    every = m.cdist(queries.double(), keys.double())
    expected = every.topk(k, largest=False).values
    assert_close(every.gather(1, index), expected, rtol=1e-12, atol=1e-12)
    assert_close(distance, expected.to(queries.dtype))
    assert (index.sort().values.diff() > 0).all()


@each_space
@pytest.mark.parametrize(("count", "k"), [(7, 7), (300, 0), (40_001, 5)])
def test_topk_is_exact(m, count, k):
    assert_nearest(m, points(m, 70), points(m, count), k)


@pytest.mark.parametrize(("radius", "spread"), [(2, 1e-3), (8, 1e-3), (16, 1e-7), (1, 0.0)])
def test_topk_is_exact_where_inner_products_are_not(radius, spread):
    m, center = Lorentz(), torch.full((4,), radius / 2, dtype=torch.float64)
    x = m.from_euclidean(center + spread * torch.randn(9000, 4, dtype=torch.float64))
    assert_nearest(m, x[:20], x, 3)


def test_topk_settles_ordinary_queries_by_inner_products(monkeypatch):
    monkeypatch.setattr(nearest, "_by_distances", lambda *_: pytest.fail("it measured every key"))
    m = Lorentz()
    m.topk(points(m, 50), points(m, 20_000), 10)


@pytest.mark.parametrize("count", [50, 20_000])
def test_topk_shows_a_nan_and_has_gradients(count):
    m = Lorentz()
    queries, keys = points(m, 6).view(2, 3, 7).requires_grad_(), points(m, count)
    distance, index = m.topk(queries, keys, 4)
    assert index.shape == (2, 3, 4) and torch.autograd.grad(distance.sum(), queries)[0].any()
    keys[17] = torch.nan
    distance, index = m.topk(queries, keys, 4)
    assert distance[..., 0].isnan().all() and (index[..., 0] == 17).all()
    assert m.topk(queries[:0], keys, 4)[1].shape == (0, 3, 4)
    with pytest.raises(ValueError, match="at least k=4 rows"):
        m.topk(queries, keys[:3], 4)


@pytest.mark.cpu_only
@pytest.mark.parametrize("m", SPACES[:4], ids=repr)
def test_faiss_serves_the_neighbours(m):
    queries, keys = points(m, 30), points(m, 5000)
    q, k = m.to_inner_product(queries, keys)
    index = faiss.IndexFlatIP(k.size(1))
    index.add(k.numpy())
    assert index.search(q.numpy(), 5)[1].tolist() == m.topk(queries, keys, 5)[1].tolist()


@pytest.mark.cpu_only
@pytest.mark.parametrize(("radius", "gap"), [(1, 1e-5), (3, 1e-4), (5, 1e-2), (7, 0.3)])
def test_faiss_keeps_the_order_of_squared_chords_that_differ_by_the_stated_gap(radius, gap):
    m, center = Lorentz(), torch.full((32,), radius / 32**0.5)
    x = m.random_normal(2000, 33, mean=m.from_euclidean(center), std=0.03)
    q, k = m.to_inner_product(x[:50], x)
    index = faiss.IndexFlatIP(33)
    index.add(k.numpy())
    order = torch.from_numpy(index.search(q.numpy(), len(x))[1])
    squares = m.chords(x[:50].double(), x.double()).square().gather(1, order)
    assert (squares.cummax(1).values - squares).max() < gap


def test_a_product_has_no_inner_product():
    x = points(SPACES[-1], 2)
    with pytest.raises(ValueError, match="use topk"):
        SPACES[-1].to_inner_product(x, x)
