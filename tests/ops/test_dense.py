import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from lorentzgnn import use_backend
from lorentzgnn.backends.reference import pairwise
from lorentzgnn.ops import dropout, linear
from lorentzgnn.ops.matmul import exact_matmul
from lorentzgnn.ops.pairwise import scaled_cdist
from lorentzgnn.ops.search import close_pairs


@pytest.mark.parametrize(
    "shapes", [((1, 2), (1, 2)), ((2, 70, 5), (33, 5)), ((0, 3), (4, 3)), ((300, 4), (0, 4))]
)
@pytest.mark.may_launch_nothing
def test_scaled_cdist(shapes, backend):
    x, y = (torch.rand(shape, dtype=torch.float64) for shape in shapes)
    gaps = x[..., :, None, 1:] - y[..., None, :, 1:]
    assert_close(scaled_cdist(x, y, torch.float64), gaps.norm(dim=-1) * x[..., :1] * y[..., :1].mT)


@pytest.mark.backends("torch")
@pytest.mark.parametrize("entries", [3, 20, 80])
def test_torchs_cdist_is_never_given_more_than_a_tile(entries, backend, monkeypatch):
    x, y = torch.rand(3, 5, 4).double(), torch.rand(3, 7, 4).double()
    whole, sizes, cdist = scaled_cdist(x, y, torch.float32), [], torch.cdist

    def counted(*args, **options):
        out = cdist(*args, **options)
        sizes.append(out.numel())
        return out

    monkeypatch.setattr(torch, "cdist", counted)
    monkeypatch.setattr(pairwise, "_ENTRIES_AT_ONCE", entries)
    assert torch.equal(scaled_cdist(x, y, torch.float32), whole)
    assert max(sizes) <= entries and sum(sizes) == whole.numel()


@given(st.lists(st.integers(0, 60), max_size=5), st.sampled_from([2, 20]), st.floats(0.1, 2))
def test_close_pairs_misses_none_and_lists_no_stranger(lengths, width, radius):
    lengths = torch.tensor(lengths, dtype=torch.long)
    end = lengths.cumsum(0).repeat_interleave(lengths)
    x, index = torch.randn(len(end), width) / width**0.5, torch.arange(len(end))
    distance = torch.cdist(x.double(), x.double())
    distance[(index <= index[:, None]) | (index >= end[:, None])] = torch.inf
    with use_backend("torch"):
        by_torch = close_pairs(x, end, radius, 8)
    for pairs, crowded in (close_pairs(x, end, radius, 8), by_torch):
        listed = torch.zeros_like(distance).index_put_(
            tuple(pairs), torch.ones(()).double(), accumulate=True
        )
        assert (distance[tuple(pairs)] < 1.01 * radius).all() and not listed[crowded].any()
        assert ((distance[crowded] < 1.01 * radius).sum(1) >= 8).all()
        listed[crowded] = 1
        assert (listed[distance <= radius] == 1).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_is_unbiased_independent_and_seeded(dtype):
    x = torch.ones(1001, 257, dtype=dtype)
    torch.manual_seed(1)
    first, second = ((dropout(x, 0.6) > 0).float() - 0.4 for _ in range(2))
    assert first.mean().abs() < 0.004
    for other in (second, *(first.flatten().roll(k).view_as(x) for k in (1, 2, 16, 257, 65536))):
        assert (first * other).mean().abs() < 0.002
    torch.manual_seed(1)
    assert torch.equal(dropout(x, 0.6), (first > 0).to(dtype) * 2.5)


@pytest.mark.may_launch_nothing
def test_dropout_applies_the_slope_and_keeps_a_nan(backend):
    x = torch.randn(5, 7)
    x[0] = torch.nan
    out = dropout(x, 0.5, negative_slope=0.1)
    kept = out != 0
    assert out[0].isnan().all() and not kept.all()
    assert_close(out[kept], 2 * F.leaky_relu(x, 0.1)[kept], equal_nan=True)
    assert_close(dropout(x, 0.5, False, 0.1), F.leaky_relu(x, 0.1), equal_nan=True)


@pytest.mark.parametrize("slope", [0.0, 0.1, 1.0])
def test_dropout_derivatives(slope):
    def function(x):
        torch.manual_seed(0)
        return dropout(x.T, 0.4, negative_slope=slope).square()

    x = torch.randn(5, 7, dtype=torch.float64, requires_grad=True)
    assert gradcheck(function, x) and gradgradcheck(function, x)


@pytest.mark.parametrize(
    "layout", [torch.strided, torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]
)
@pytest.mark.may_launch_nothing
def test_linear_equals_float64(layout, device, backend):
    x = (torch.randn(2100, 65, device=device) - 1).relu().requires_grad_()
    weight, bias = (torch.randn(s, device=device, requires_grad=True) for s in ((40, 65), (40,)))
    dense = layout == torch.strided
    inputs = (weight, bias, x) if dense else (weight, bias)
    seed = torch.randn(2100, 40, device=device)
    got = linear(x if dense else x.detach().to_sparse(layout=layout), weight, bias)
    expected = F.linear(x.double(), weight.double(), bias.double()).float()
    results = [(out, *torch.autograd.grad(out, inputs, seed)) for out in (got, expected)]
    assert_close(*results, atol=2e-4, rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7, 17), (2, 2, 1000, 41), (0, 4, 3)])
@pytest.mark.may_launch_nothing
def test_exact_matmul_rounds_once(shape, backend):
    x = torch.rand(shape, requires_grad=True)
    adj = torch.rand(*shape[:-1], shape[-2], requires_grad=True)
    got, expected = exact_matmul(adj, x), (adj.double() @ x.double()).float()
    assert_close(got, expected, rtol=2**-23, atol=0)
    assert_close(
        *(torch.autograd.grad(out.sum(), (adj, x)) for out in (got, expected)), rtol=1e-5, atol=0
    )


@pytest.mark.parametrize("sizes", [(30_001, 9, 8), (997, 70, 80), (389, 130, 257), (401, 2048, 5)])
def test_the_linear_kernel_equals_float64_to_second_order(sizes):
    rows, depth, width = sizes
    inputs = [
        torch.randn(s, requires_grad=True) for s in ((rows, 1, depth), (width, depth), (width,))
    ]

    def results(function, dtype):
        out = function(*(x.to(dtype) for x in inputs))
        first = torch.autograd.grad(out.square().mean(), inputs, retain_graph=True)
        again = torch.autograd.grad(out.square().mean(), inputs[1], create_graph=True)[0]
        return out.float(), *first, *torch.autograd.grad(again.square().sum(), inputs)

    for got, expected in zip(
        results(linear, torch.float32), results(F.linear, torch.float64), strict=True
    ):
        assert (got - expected).abs().max() <= 2e-5 * expected.abs().max()
