"""The float32 contract of the sphere and of products, against 120 digits, and their edge cases."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lorentzgnn import Euclidean, Lorentz, Poincare, Product, Sphere, nn
from tests.manifolds.exact import Hyperboloid, length, mp, numbers

EPS = 2.0**-23


class Round:
    """A stored point means its direction."""

    def __init__(self, c):
        self.R = 1 / mp.sqrt(mp.mpf(c))

    def point(self, stored):
        x = numbers(stored)
        return x * (self.R / length(x))

    def dist(self, x, y):
        return 2 * self.R * mp.atan2(length(x - y), length(x + y))

    def exp(self, x, u):
        u = u - x * (mp.fdot(x, u) / self.R**2)
        return x * mp.cos(length(u) / self.R) + u * mp.sinc(length(u) / self.R)

    def log(self, x, y):
        u = y - x * (mp.fdot(x, y) / self.R**2)
        return u * (self.dist(x, y) / length(u))

    def transport(self, x, y, v):
        return v - (x + y) * (mp.fdot(y, v) / (self.R**2 + mp.fdot(x, y)))


def pairs(m, radius, gap, width, count=4):
    """Points at the angle ``radius`` from the origin, and others at the angle ``gap`` from them."""
    unit, exact = m.curvature() ** -0.5, type(m)(m.curvature())
    v, w = torch.nn.functional.normalize(torch.randn(2, count, width).double(), dim=-1)
    x = exact.from_euclidean(radius * unit * v)
    return x.float(), exact.boost(exact.from_euclidean(gap * unit * w), x).float()


@pytest.mark.parametrize("c", [0.01, 1.0, 30.0])
def test_the_sphere_is_right_to_a_few_roundings_of_its_radius(c, backend, sweep):
    m, exact = Sphere(c), Round(c)
    tolerance = 8 * EPS * c**-0.5
    for radius in sweep(0.0, 1.5, math.pi, 3.14):
        for gap in (1e-6, 1e-2, 2.0, 3.1):
            x, y = pairs(m, radius, gap, 5)
            u = m.logmap(x, y)
            found = m.dist(x, y), m.cdist(x, y).diagonal(), u, m.expmap(x, u), m.transp(x, y, u)
            for k, (a, b) in enumerate(zip(map(exact.point, x), map(exact.point, y), strict=True)):
                distance, log = exact.dist(a, b), exact.log(a, b)
                due = [distance], [distance], log, exact.exp(a, numbers(u[k]))
                carried = exact.transport(a, b, numbers(u[k]))
                # Near the opposite point, the direction to it is itself ill-conditioned.
                sizes = 1, 1, 1 / np.sinc(gap / math.pi), 1, 1 / np.sinc(gap / math.pi)
                for result, truth, size in zip(found, (*due, carried), sizes, strict=True):
                    error = length(numbers(result[k].flatten()) - np.array(truth))
                    assert error <= tolerance * size, (radius, gap)


def test_a_product_is_right_far_out_in_its_hyperbolic_factor(backend, sweep):
    m, exact = Product(Lorentz(), Sphere(4.0)), (Hyperboloid(1.0), Round(4.0))
    for radius in sweep(0.0, 5.0, 10.0):
        for gap in (1e-2, 1.0):
            own = pairs(m.factors[0], radius, gap, 5), pairs(m.factors[1], 3.0, gap, 5)
            x, y = (torch.cat(side, 1) for side in zip(*own, strict=True))
            for k in range(len(x)):
                each = zip(exact, own, strict=True)
                truth = length([e.dist(e.point(a[k]), e.point(b[k])) for e, (a, b) in each])
                tolerance = 8 * EPS * (1 + truth + math.sinh(radius))
                assert abs(m.dist(x, y)[k].item() - truth) <= tolerance
                assert abs(m.cdist(x, y)[k, k].item() - truth) <= tolerance


def test_equal_and_opposite_points_on_the_sphere(backend):
    m = Sphere(4.0)
    x = torch.tensor([[0.5, 0, 0], [-0.5, 0, 0], [0.3, 0, -0.4]], requires_grad=True)
    assert not m.dist(x, x).any() and not m.logmap(x, x).any()
    assert_close(m.dist(x, -x), torch.full((3,), math.pi / 2))
    assert_close(m.expmap(x, m.logmap(x, -x)), -x)
    assert_close(m.from_euclidean(m.to_euclidean(x)), x)
    assert_close(m.from_space(m.space(x)), x)
    assert_close(m.boost(m.origin(3), x), x)
    total = m.dist(x, x).sum() + m.dist(x, -x).sum() + m.dist0(x).sum()
    assert torch.autograd.grad(total, x)[0].isfinite().all()
    assert m.dist(x * torch.nan, x).isnan().all() and m.normalize(x * torch.nan).isnan().all()
    assert_close(m.normalize(x[:1] + x[1:2]), m.origin(1, 3))


def test_long_features_keep_their_order_on_the_sphere():
    m, lengths = Sphere(), torch.tensor([0.5, 1.7, 3.0, 7.0, 1e3, 1e9])
    radii = m.dist0(nn.ToManifold(m)(lengths[:, None] * torch.eye(2)[0]))
    assert_close(radii[:2], lengths[:2])
    assert (radii.diff() > 0).all() and radii[-1] < 3


def test_a_product_is_its_factors_side_by_side(backend):
    factors = Poincare(2.0), Euclidean(), Sphere(0.5), Lorentz(learnable=True)
    m, v = Product(factors[0], Product(*factors[1:])), 0.5 * torch.randn(2, 7, 12)
    x, y = m.from_euclidean(v)
    own = [f.from_euclidean(part) for f, part in zip(factors, v.chunk(4, -1), strict=True)]
    assert_close(x, torch.cat([p[0] for p in own], 1))
    assert_close(m.dist2(x, y), sum(f.dist2(*p) for f, p in zip(factors, own, strict=True)))
    assert m.ambient_dim(12) == 14 and list(m.parameters()) == [factors[3].log_c]
    for twin in (copy.deepcopy(m), pickle.loads(pickle.dumps(m))):
        assert twin.geometry is m.geometry and torch.equal(twin.dist(x, y), m.dist(x, y))


def test_what_a_product_refuses():
    m = Product(Lorentz(), Sphere())
    for uneven in (lambda: m.from_euclidean(torch.ones(5)), lambda: nn.HyperLinear(4, 5, m)):
        with pytest.raises(ValueError, match="split evenly"):
            uneven()
    with pytest.raises(ValueError, match=r"not points on Product.*on Sphere"):
        nn.ToEuclidean(m)(torch.tensor([[1.0, 0, 0, 2, 0, 0]]))
    with pytest.raises(ValueError, match="one or more"):
        Product()
    for other in (Product(Sphere(), Lorentz()), Product(Lorentz(), Sphere(2.0)), Lorentz()):
        with pytest.raises(RuntimeError, match="was saved on"):
            other.load_state_dict(m.state_dict())
