import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from lorentzgnn import Euclidean, Lorentz, Poincare

KINDS = [Lorentz, Poincare, Euclidean]
OPS = {
    "dist": lambda m, x, y, u: m.dist(x, y),
    "dist2": lambda m, x, y, u: m.dist2(x, y),
    "dist0": lambda m, x, y, u: m.dist0(x),
    "cdist": lambda m, x, y, u: m.cdist(x, y),
    "edge_dist": lambda m, x, y, u: m.edge_dist(
        x, y, torch.arange(len(x)).to(x.device).expand(2, -1)
    ),
    "expmap": lambda m, x, y, u: m.expmap(x, u),
    "logmap": lambda m, x, y, u: m.logmap(x, y),
    "exp0_log0": lambda m, x, y, u: m.expmap0(m.logmap0(x)),
    "transp": lambda m, x, y, u: m.transp(x, y, u),
    "inner": lambda m, x, y, u: m.inner(x, u, 2 * u),
    "proju": lambda m, x, y, u: m.proju(x, (y + 0 * u).tanh()),
    "norm": lambda m, x, y, u: m.norm(x, u),
    "geodesic": lambda m, x, y, u: m.geodesic(0.3, x, y),
    "centroid": lambda m, x, y, u: m.centroid(torch.stack([x, y], 1), u[:, :2].sigmoid()),
    "boost": lambda m, x, y, u: m.boost(x, y),
    "convert": lambda m, x, y, u: m.convert(x, Poincare(0.5)),
}


def make(kind, c=0.7):
    return Euclidean() if kind is Euclidean else kind(c, learnable=True)


def run(op, m, a, b, frame):
    x, y = m.from_euclidean(a), m.from_euclidean(b)
    return OPS[op](m, x, y, m.map_rows("from_frame", x, frame))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.interpreted_cases(8)
def test_first_and_second_derivatives_also_in_c(kind, op, backend, device):
    m = make(kind).to(device, torch.float64)
    rows = torch.randn(3, 2, 3, dtype=torch.float64, device=device)
    rows[:, 0] *= 0.03  # within the reach of the series
    inputs = (*(row.clone().requires_grad_() for row in rows), *m.parameters())

    def function(a, b, frame, *_):
        return run(op, m, a, b, frame)

    assert gradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_finite_at_the_origin_at_equal_points_and_at_radius_40(kind, op, dtype, backend, device):
    m = make(kind, 1.0).to(device, dtype)
    radius = torch.tensor([0, 1e-12, 1e-4, 1, 10, 20, 30, 40], dtype=dtype, device=device)[:, None]
    a, other = (radius * torch.nn.functional.normalize(torch.randn(8, 3).to(radius)) for _ in "ab")
    b = torch.cat([a, other, -a, 0 * a, 0.99 * a]).requires_grad_()
    a = a.repeat(5, 1).requires_grad_()
    for size in (0.0, 0.1):
        # Past radius 20, rounding turns a longer vector into one whose results overflow float32.
        shrink = (radius - 20).relu().cosh().repeat(5, 1)
        frame = (size * torch.randn_like(a) / shrink).requires_grad_()
        out = run(op, m, a, b, frame)
        grads = torch.autograd.grad(out.sum(), (a, b, frame, *m.parameters()), allow_unused=True)
        assert all(x.isfinite().all() for x in (out, *grads) if x is not None)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_nan_goes_out_of_its_own_row_only(kind, op, backend):
    a, b, frame = torch.randn(3, 2, 3)
    a[1, 2] = frame[1, 2] = torch.nan
    out = run(op, make(kind), a, b, frame)
    assert out[1].isnan().any() and out[0].isfinite().all()


@pytest.mark.parametrize("kind", KINDS)
def test_torch_func_and_batched_gradients_agree_with_autograd(kind):
    m, (a, b) = make(kind), torch.randn(2, 4, 3)

    def function(a):
        x, y = m.from_euclidean(a), m.from_euclidean(b)
        return m.dist(x, y) + m.cdist(x, y).sum(1)

    expected = torch.autograd.functional.jacobian(function, a)
    torch.testing.assert_close(torch.func.jacrev(function)(a), expected)
    torch.testing.assert_close(torch.func.jacfwd(function)(a), expected)
    torch.testing.assert_close(
        torch.autograd.functional.jacobian(function, a, vectorize=True), expected
    )
    torch.testing.assert_close(torch.vmap(m.from_euclidean)(a), m.from_euclidean(a))
