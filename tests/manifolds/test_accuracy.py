"""The float32 contract of docs/geometry.md, against mpmath."""

import importlib.util
import itertools
import math
import sys

import numpy as np
import pytest
import torch

from lorentzgnn import Lorentz, Poincare

from .exact import Ball, Hyperboloid, length, mp, numbers

EPS = 2.0**-23
RADII = {
    Lorentz: (0, 1e-4, 0.1, 1, 3, 8, 10, 15, 20, 40),
    Poincare: (0, 1e-4, 0.1, 1, 3, 8, 10, 12),
}
LIMIT = {Lorentz: 41, Poincare: 13}
STEPS = (0, 1e-4, 1e-2, 1, 5)


class Cases:
    """Points x at each radius, vectors u of each length (along, across, oblique), y = exp(x, u)."""

    def __init__(self, kind, c, width, device):
        self.manifold, self.is_ball = kind(c), kind is Poincare
        self.exact = (Ball if self.is_ball else Hyperboloid)(c)
        self.R = R = c**-0.5
        headings = itertools.cycle((0, math.pi, math.pi / 2, 1.0, math.pi - 1e-3, 2.0, 0.3))
        grid = [(r, min(s, LIMIT[kind] - r), next(headings)) for r in RADII[kind] for s in STEPS]
        radius, step, angle = torch.tensor(grid, dtype=torch.float64).T.unsqueeze(-1)
        axis, side = torch.linalg.qr(torch.randn(len(grid), width, 2).double()).Q.unbind(-1)
        wide = self.manifold.from_euclidean(R * radius * axis)
        frame = R * step * (angle.cos() * axis + angle.sin() * side)
        self.y = self.manifold.boost(self.manifold.from_euclidean(frame), wide).float().to(device)
        self.u = self.manifold.map_rows("from_frame", wide, frame).float().to(device)
        self.x, self.outward = wide.float().to(device), (R * radius * axis).float().to(device)
        # Unrelated points too, but none beyond x: its radius bounds the domain.
        self.x = torch.cat([self.x, self.x[::3]])
        self.u = torch.cat([self.u, self.u[::3]])
        self.y = torch.cat([self.y, self.manifold.reflect(self.y[::3]).roll(1, 0)])

    def stored_error(self, *points):
        """What the ball loses in storing these points. The hyperboloid has no such term."""
        return sum(length(x[1:]) for x in points) if self.is_ball else 0

    def dist_tolerance(self, x, y, d):
        ratio = min(x[0], y[0]) / max(x[0], y[0])
        sensitivity = length(x[1:] - y[1:]) * mp.sqrt(ratio) / mp.cosh(d / (2 * self.R))
        return 16 * EPS * (d + sensitivity + (self.stored_error(x, y) if d else 0))


@pytest.fixture(
    params=[(Lorentz, 1.0, 2), (Lorentz, 0.1, 32), (Lorentz, 4.0, 256)]
    + [(Poincare, 1.0, 2), (Poincare, 0.1, 32), (Poincare, 4.0, 32)],
    ids=lambda p: f"{p[0].__name__}-{p[1]}-{p[2]}",
)
def cases(request, backend, device):
    return Cases(*request.param, device)


def assert_within(results):
    """Each result is (error, tolerance, size). A tolerance above the size demands nothing."""
    resolved = [(error, tolerance) for error, tolerance, size in results if tolerance <= size]
    assert len(resolved) >= len(results) / 3
    assert all(mp.isfinite(error) for error, _, _ in results)
    assert [(float(e), float(t)) for e, t in resolved if e > t + mp.mpf(10) ** -60] == []


def test_dist_and_cdist(cases):
    manifold, exact = cases.manifold, cases.exact
    pairwise, matrix = manifold.dist(cases.x, cases.y), manifold.cdist(cases.x, cases.y)
    results = []
    for k, (x, y) in enumerate(
        zip(map(exact.point, cases.x), map(exact.point, cases.y), strict=True)
    ):
        d = exact.dist(x, y)
        tolerance = cases.dist_tolerance(x, y, d)
        results.append((abs(pairwise[k].item() - d), tolerance, d))
        results.append(
            (abs(matrix[k, k].item() - d), tolerance + 128 * EPS * min(d, 2 * cases.R), d)
        )
    assert_within(results)


def test_maps_at_the_origin(cases):
    manifold, exact, R = cases.manifold, cases.exact, cases.R
    points = manifold.from_euclidean(cases.outward)
    results = []
    for v, point, back in zip(cases.outward, points, manifold.to_euclidean(points), strict=True):
        v, x = numbers(v), exact.point(point)
        origin, size = exact.over(0 * v), length(v)
        truth = exact.exp(origin, np.array([0, *v]))
        if cases.is_ball:
            results.append((exact.dist(x, truth), 16 * EPS * length(truth[1:]), R))
        else:
            tolerance = 16 * EPS * (1 + size / R) * length(truth[1:])
            results.append((length((x - truth)[1:]), tolerance, mp.inf))
        log = exact.log(origin, x)[1:]
        tolerance = 16 * EPS * (length(log) + cases.stored_error(x))
        results.append((length(numbers(back) - log), tolerance, mp.inf))
    assert_within(results)


def test_expmap(cases):
    exact, R, results = cases.exact, cases.R, []
    for base, step, out in zip(
        cases.x, cases.u, cases.manifold.expmap(cases.x, cases.u), strict=True
    ):
        x, u = exact.point(base), exact.vector(base, step)
        reach = exact.radius(x) + exact.norm(u) / R
        assert out.isfinite().all()
        if reach <= 41:  # far out, rounding can make a vector much longer than was meant
            error = exact.dist(exact.point(out), exact.exp(x, u))
            results.append((error, 16 * EPS * R * mp.sinh(reach), R))
    assert_within(results)


def test_logmap(cases):
    exact, results = cases.exact, []
    for base, other, out in zip(
        cases.x, cases.y, cases.manifold.logmap(cases.x, cases.y), strict=True
    ):
        x, y = exact.point(base), exact.point(other)
        d = exact.dist(x, y)
        tolerance = 64 * EPS * (d * x[0] / cases.R + (cases.stored_error(x, y) if d else 0))
        results.append((exact.norm(exact.vector(base, out) - exact.log(x, y)), tolerance, d))
    assert_within(results)


def test_transp(cases):
    exact, results = cases.exact, []
    outs = cases.manifold.transp(cases.x, cases.y, cases.u)
    for base, other, vector, out in zip(cases.x, cases.y, cases.u, outs, strict=True):
        x, y, v = exact.point(base), exact.point(other), exact.vector(base, vector)
        error = exact.norm(exact.vector(other, out) - exact.transport(x, y, v))
        results.append((error, 16 * EPS * exact.norm(v) * (x[0] + y[0]) / cases.R, exact.norm(v)))
    assert_within(results)


def test_centroid(cases):
    exact, R, results = cases.exact, cases.exact.R, []
    groups = torch.stack([cases.x, cases.y, cases.x.roll(1, 0)], 1)
    weights = torch.rand(groups.shape[:2], device=groups.device)
    weights[::2, 2] = 0
    for group, weight, out in zip(
        groups, weights, cases.manifold.centroid(groups, weights), strict=True
    ):
        terms = [exact.point(x) * w for x, w in zip(group, numbers(weight), strict=True)]
        scale = R / exact.norm(sum(terms))
        tolerance = 16 * EPS * scale * sum(length(term[1:]) for term in terms)
        results.append((exact.dist(exact.point(out), sum(terms) * scale), tolerance, R))
    assert_within(results)


def test_the_time_coordinate_agrees_with_the_space_part(cases):
    m, x, y, u = cases.manifold, cases.x, cases.y, cases.u
    for point in (
        m.expmap(x, u),
        m.from_euclidean(cases.outward),
        m.centroid(torch.stack([x, y], 1)),
    ):
        assert m.defect(point.double()).max() <= 16 * EPS
    assert m.check_vector_on_tangent(x, m.logmap(x, y), ok_point=True, atol=0, rtol=32 * EPS)


def test_all_golden_cases(shared, backend, device, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    spec = importlib.util.spec_from_file_location("scorer", shared / "float32" / "check_golden.py")
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)
    scores = scorer.score(Lorentz, shared / "float32" / "golden.npz", device)
    assert sum(passed for passed, _ in scores.values()) == 4477, scores
