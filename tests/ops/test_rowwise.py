import pytest
import torch
from torch.testing import assert_close

from lorentzgnn.ops import rowwise
from lorentzgnn.ops.rows import asinhc, cap_norm, dot, head, prepend, sinhc, tail

pytestmark = pytest.mark.usefixtures("backend")


def mixed(k, x, y):
    s = tail(x)
    q = k * dot(s, s)
    return prepend(asinhc(q) + head(y).sigmoid(), cap_norm(s * sinhc(q) + tail(y), 3.0) / (1.0 + q))


def with_gradients(out, inputs, seed):
    return out, *torch.autograd.grad(out, inputs, seed)


@pytest.mark.parametrize("width", [2, 3, 8, 9, 17, 40, 130, 3000])
@pytest.mark.may_launch_nothing  # the widest rows run on torch
def test_the_kernel_and_its_gradient_equal_torch(width):
    x = (torch.randn(13, width).double() * torch.rand(13, 1) / width**0.5).requires_grad_()
    y, seed = torch.randn(width).double().requires_grad_(), torch.randn_like(x)
    assert_close(
        with_gradients(rowwise(mixed, 0.7, x, y), (x, y), seed),
        with_gradients(mixed(0.7, x, y), (x, y), seed),
        atol=1e-12,
        rtol=1e-12,
    )


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[:, :, :3],
        lambda a: a[:, :, ::2],
        lambda a: a[::2, :1, 1:4],
        lambda a: a.permute(2, 1, 0)[:3, :, 1:4].transpose(0, 1)[:3, :1],
        lambda a: a[:1, :1, :1].expand(6, 6, 3),
    ],
)
def test_strides_and_broadcasting(view):
    a, k = torch.randn(6, 6, 6, requires_grad=True), torch.tensor(0.2, requires_grad=True)
    x, y = view(a), view(a)[:1].flip(-1)
    got, expected = rowwise(mixed, k, x, y), mixed(k, x, y)
    assert_close(got, expected)
    assert_close(
        torch.autograd.grad(got.sum(), (a, k), retain_graph=True),
        torch.autograd.grad(expected.sum(), (a, k)),
    )


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.may_launch_nothing  # LLVM leaves float16 to torch
def test_half_precision_gives_float32_and_gets_its_own_gradient(half):
    x, seed = (0.3 * torch.randn(9, 20)).to(half).requires_grad_(), torch.randn(9, 20)
    exact = x.detach().double().requires_grad_()
    out, grad = with_gradients(rowwise(mixed, 0.7, x, x), x, seed)
    expected = with_gradients(mixed(0.7, exact, exact), exact, seed.double())
    assert_close(out, expected[0].float())
    assert_close(grad, expected[1].to(half), atol=8 * torch.finfo(half).eps, rtol=0)


def exp(x):
    return x.exp()


def log(x):
    return x.log()


def test_exp_and_log_are_right_to_the_last_bits():
    special = torch.tensor([0, -torch.inf, torch.inf, torch.nan, 1e4, -1e4])
    x = torch.cat([torch.linspace(-700, 700, 20_001, dtype=torch.float64), special]).unsqueeze(1)
    assert_close(rowwise(exp, x), x.exp(), rtol=1e-15, atol=0, equal_nan=True)
    positive = torch.cat([x[:-6].exp(), 1 + x[:-6] * 1e-4, special[2:4, None]])
    assert_close(rowwise(log, positive), positive.log(), rtol=1e-15, atol=0, equal_nan=True)


@pytest.mark.backends("llvm")
def test_threads_change_nothing():
    x, before = torch.randn(50_001, 9), torch.get_num_threads()
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(rowwise(mixed, 0.1, x, x))
    torch.set_num_threads(before)
    assert torch.equal(*results)


def test_an_edit_before_the_backward_pass_is_refused():
    x = torch.randn(4, 3, requires_grad=True) * 1
    out = rowwise(mixed, 0.1, x, x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        out.sum().backward()


@pytest.mark.may_launch_nothing
@pytest.mark.backends("llvm", "triton")
def test_rows_of_different_widths_are_refused():
    with pytest.raises(ValueError, match="do not match"):
        rowwise(mixed, 0.1, torch.ones(2, 4), torch.ones(2, 5))
