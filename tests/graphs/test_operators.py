import math
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from lorentzgnn import Euclidean, Lorentz, Poincare
from lorentzgnn.graphs import SimilarityGraph, TemporalGraph, similar_pairs
from tests.nn.test_torch import OneDevice

PTR = torch.tensor([0, 1, 1, 4, 290, 330])
SEGMENT = torch.repeat_interleave(PTR.diff())
TOGETHER = SEGMENT[:, None] == SEGMENT


def assert_same_with_gradients(got, expected, inputs):
    seed = torch.randn_like(got)
    results = [
        (o, *torch.autograd.grad(o, inputs, seed, retain_graph=True)) for o in (got, expected)
    ]
    assert_close(*results, atol=1e-9, rtol=1e-9)


@pytest.mark.parametrize("m", [Lorentz(0.5), Poincare(), Euclidean()], ids=repr)
@pytest.mark.parametrize("spread", [0.0, 0.12, 3.0], ids=["frozen", "mixed", "sparse"])
@pytest.mark.parametrize("kind", ["distance", "cosine"])
@pytest.mark.interpreted_cases(3)
def test_similarity_equals_the_dense_softmax(m, spread, kind, backend, device, monkeypatch):
    monkeypatch.setattr(similar_pairs, "_CPU_TILE", (100, 150))
    monkeypatch.setattr(similar_pairs, "_ENTRIES_KEPT", 20_000)
    monkeypatch.setattr(similar_pairs, "_PAIRS_AT_ONCE", 1000)
    v = (0.1 + spread * torch.randn(330, 3)).to(device, torch.float64).requires_grad_()
    h = torch.randn(330, 4).to(v).requires_grad_()
    x = m.from_euclidean(v)
    if kind == "cosine":
        g = torch.cosine_similarity(v[:, None], v, dim=-1)
    else:
        g = (-m.dist(x[:, None], x)).exp()
    dense = torch.where(g > 0.8, g, 0).masked_fill(~TOGETHER.to(device), -math.inf).softmax(1)
    adj = SimilarityGraph(x, PTR.to(device), m, similarity=kind)
    got = adj @ h + 0 * v.sum()  # with no similar pair, nothing depends on v
    assert_same_with_gradients(got, dense @ h, (v, h))


@pytest.mark.backends("llvm", "torch")
def test_recomputed_tiles_give_the_curvature_its_gradient(monkeypatch, backend):
    m, (v, h) = Lorentz(2.0, learnable=True).double(), 0.05 * torch.randn(2, 330, 3).double()
    kept = SimilarityGraph(m.from_euclidean(v + 1), PTR, m) @ h
    monkeypatch.setattr(similar_pairs, "_ENTRIES_KEPT", 0)
    assert_same_with_gradients(
        SimilarityGraph(m.from_euclidean(v + 1), PTR, m) @ h, kept, [m.log_c]
    )


@pytest.mark.parametrize("threshold", [0.0, 1.0])
def test_similarity_at_the_ends_of_the_threshold(threshold, backend):
    x, h = torch.randn(2, 330, 3, dtype=torch.float64)
    g = (-(x[:, None] - x).norm(dim=-1)).exp() * (1 - threshold)
    expected = g.masked_fill(~TOGETHER, -math.inf).softmax(1) @ h
    assert_close(SimilarityGraph(x, PTR, Euclidean(), threshold=threshold) @ h, expected)


def test_a_nan_point_spoils_its_own_sequence_only(backend):
    x = Lorentz().random_normal(330, 4)
    x[2, 1] = torch.nan
    out = SimilarityGraph(x, PTR, Lorentz()) @ torch.ones(330, 2)
    assert torch.equal(out.isnan().all(1), SEGMENT == 2)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
@pytest.mark.cpu_only
def test_a_frozen_picture_trains_in_less_memory_than_its_matrix():
    code = """
import resource, torch
from lorentzgnn import Lorentz
from lorentzgnn.graphs import SimilarityGraph
for size in (2500, 8000):
    x = Lorentz().from_euclidean(torch.ones(size, 4, requires_grad=True))
    (SimilarityGraph(x, torch.tensor([0, size]), Lorentz()) @ x).sum().backward()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""
    small, large = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert large - small < 2 * 8000**2  # half of one float32 matrix


@pytest.mark.parametrize("gamma", [1.0, 0.6, 2.0])
def test_temporal_equals_the_dense_kernel(gamma, backend, device):
    bandwidth = torch.tensor(2.5, dtype=torch.float64, device=device, requires_grad=True)
    h = torch.randn(330, 11).to(bandwidth).requires_grad_()
    steps = (torch.arange(330) - torch.arange(330)[:, None]).abs().to(h.detach())
    dense = (-(steps**gamma) / bandwidth).exp() * TOGETHER.to(device)
    adj = TemporalGraph(PTR.to(device), bandwidth=bandwidth, gamma=gamma)
    assert_same_with_gradients(adj @ h, dense @ h, (h, bandwidth))


@pytest.mark.parametrize("gamma", [1.0, 2.0])
@pytest.mark.cpu_only
def test_ptr_and_bandwidth_may_lie_on_another_device_than_the_rows(gamma):
    with OneDevice():
        out = TemporalGraph(PTR, bandwidth=2.0, gamma=gamma) @ torch.ones(330, 2, device="meta")
    learnt = TemporalGraph(PTR, bandwidth=torch.tensor(2.0), gamma=gamma)
    assert out.is_meta and (learnt @ out).is_meta


@pytest.mark.parametrize("ptr", [[1, 4], [0, 5, 4], [0, 3], [0, 9]])
@pytest.mark.cpu_only
def test_bounds_that_do_not_fit_the_rows_are_refused(ptr):
    x = torch.ones(4, 2)
    with pytest.raises(ValueError, match="'ptr'"):
        TemporalGraph(torch.tensor(ptr)) @ x
    with pytest.raises(ValueError, match="'ptr'"):
        SimilarityGraph(x, torch.tensor(ptr), Euclidean())


def test_too_wide_a_band_is_refused():
    with pytest.raises(ValueError, match="the limit is 2048"):
        TemporalGraph(torch.tensor([0, 5000]), gamma=0.3) @ torch.ones(5000, 1)


@pytest.mark.backends("llvm", "torch")
@pytest.mark.parametrize("window", [1, 5, 400])
@pytest.mark.parametrize(("kind", "gamma"), [("distance", 1.0), ("cosine", 0.5)])
def test_a_window_looks_only_back(window, kind, gamma, backend):
    m, steps = Lorentz(0.5), torch.arange(330)
    age = (steps[:, None] - steps).double()
    unseen = ~TOGETHER | (age < 0) | (age >= window)
    v = (0.1 + 0.12 * torch.randn(330, 3)).double().requires_grad_()
    h, x = torch.randn(330, 4).double().requires_grad_(), m.from_euclidean(v)
    cosine = torch.cosine_similarity(v[:, None], v, dim=-1)
    g = cosine if kind == "cosine" else (-m.dist(x[:, None], x)).exp()
    dense = torch.where(g > 0.8, g, 0).masked_fill(unseen, -math.inf).softmax(1)
    got = SimilarityGraph(x, PTR, m, similarity=kind, window=window) @ h
    assert_same_with_gradients(got + 0 * v.sum(), dense @ h, (v, h))

    bandwidth = torch.tensor(2.0).double().requires_grad_()
    dense = (-(age.abs() ** gamma) / bandwidth).exp().masked_fill(unseen, 0)
    got = TemporalGraph(PTR, bandwidth=bandwidth, gamma=gamma, window=window) @ h
    assert_same_with_gradients(got, dense @ h, (bandwidth, h))


@pytest.mark.parametrize("window", [0, 2049])
def test_a_window_has_limits(window):
    with pytest.raises(ValueError, match="'window' must be from 1 to 2048"):
        TemporalGraph(PTR, window=window)
