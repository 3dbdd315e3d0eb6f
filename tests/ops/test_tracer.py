"""A user's row formula gives what torch gives, or is refused."""

import math
import operator
import random

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lorentzgnn.ops import rowwise
from lorentzgnn.ops.rows import dot, head, prepend, tail

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.backends("llvm", "triton")]

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0, math.inf, -math.inf, math.nan]
METHODS = ["sqrt", "exp", "expm1", "log", "sinh", "asinh", "sigmoid", "detach"]
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def random_formula(rng, depth):
    """A function of two rows and a column."""
    if not depth:
        return operator.itemgetter(rng.randrange(3))
    a, b = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    # Comparisons read inputs, as rounding may decide one between computed numbers.
    left, right = (random_formula(rng, 0) for _ in range(2))
    number, method, power = rng.choice(SPECIAL), rng.choice(METHODS), rng.choice([0.5, -0.5, 2])
    combine, compare = rng.choice(ARITHMETIC), rng.choice(COMPARISONS)
    return rng.choice(
        [
            lambda x: getattr(a(x), method)(),
            lambda x: getattr(-a(x), method)(),
            lambda x: a(x) ** power,
            lambda x: combine(a(x), b(x)),
            lambda x: combine(a(x), number),
            lambda x: combine(number, a(x)),
            lambda x: dot(a(x), b(x)),
            lambda x: prepend(head(a(x) + x[0]), tail(b(x) * x[1])),
            lambda x: torch.where(compare(left(x), right(x)), a(x), b(x)),
            lambda x: torch.where(compare(number, left(x)), a(x), number),
        ]
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_equal_torch_on_special_values(seed):
    rng = random.Random(seed)
    parts, width = [random_formula(rng, 3) for _ in range(2)], rng.choice([2, 5, 9])

    def formula(*rows):
        return parts[0](rows) * parts[1](rows) + rows[0]

    def draw(width):
        usual = torch.randn(300, width, dtype=torch.float64)
        special = usual.new_tensor(SPECIAL)[torch.randint(len(SPECIAL), usual.shape)]
        return torch.where(torch.rand(usual.shape) < 0.3, special, usual).requires_grad_()

    rows = draw(width), draw(width), draw(1)
    found, expected = rowwise(formula, *rows), formula(*rows)
    assert_close(found, expected, equal_nan=True)
    weight = torch.randn_like(found)
    grads = (
        torch.autograd.grad(y, rows, weight, materialize_grads=True) for y in (found, expected)
    )
    ours, theirs = (torch.cat(each, 1) for each in grads)
    defined = torch.cat([expected, theirs], 1).isfinite().all(1)
    assert_close(ours[defined], theirs[defined])


@pytest.mark.parametrize("method", METHODS[:-1])
def test_each_function_is_right_over_all_of_float64(method):
    sizes = 10.0 ** torch.arange(-322, 309, 0.37, dtype=torch.float64)[:-2]
    near_overflow = torch.linspace(700, 709.7, 50, dtype=torch.float64)
    x = torch.cat([sizes, near_overflow, sizes.new_tensor([720, 744, *SPECIAL])])
    x = torch.cat([x, -x]).unsqueeze(1)
    found = rowwise(operator.methodcaller(method), x)
    assert_close(found, getattr(x, method)(), rtol=1e-12, atol=1e-307, equal_nan=True)


def test_the_circular_functions_and_their_gradients():
    x = (torch.randn(2000).double() * 10.0 ** torch.linspace(-9, 5, 2000))[:, None]
    x = torch.cat([x, x.new_tensor(SPECIAL)[:, None]]).requires_grad_()
    for method in map(operator.methodcaller, ("sin", "atan")):
        results = [(y, *torch.autograd.grad(y.sum(), x)) for y in (rowwise(method, x), method(x))]
        assert_close(*results, rtol=1e-14, atol=2e-15, equal_nan=True)


@pytest.mark.parametrize("width", [4, 11, 70])
def test_slices_and_joins(width):
    def formula(x, y):
        middle, z = width // 2, x * dot(y, y)
        turned = torch.cat([z[..., middle:], head(y), z[..., 1:middle] * dot(x[..., -2:], 2.0)], -1)
        return turned * dot(turned, y)

    rows = [torch.randn(9, width, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    outputs = rowwise(formula, *rows), formula(*rows)
    assert_close(*((y, *torch.autograd.grad(y.sin().sum(), rows)) for y in outputs))


def test_a_float32_number_equals_its_literal():
    def formula(x):
        return torch.where(x == 0.1, 1.0, x) + torch.where(tail(x) <= 0.1, 2.0, 0.0)

    x = torch.tensor([[0.1, 0.1], [0.2, 0.3]])
    assert_close(rowwise(formula, x), formula(x))


def test_numpy_scalars_and_tuples_are_constants():
    def formula(x, factor, count, pair):
        return np.float32(0.5) * x * factor + count + pair[1]

    x = torch.ones(2, 3)
    assert_close(rowwise(formula, x, np.float32(4), np.int64(3), (1, 2)), 7 * x)


@pytest.mark.backends("llvm", "triton", "torch")
def test_an_unused_argument_still_broadcasts():
    x = torch.randn(3, requires_grad=True)
    out = rowwise(lambda x, y: x * x, x, torch.ones(4, 3))
    assert out.shape == (4, 3)
    assert_close(torch.autograd.grad(out.sum(), x, create_graph=True)[0], 8 * x)


CAPTURED = torch.ones((), requires_grad=True)
REFUSED = {
    "sum(0)": lambda x: x.sum(0, keepdim=True),
    "sum()": lambda x: x.sum(),
    "if": lambda x: x if head(x) < 0 else -x,
    "max": lambda x: max(head(x), 0.0),
    "cat(0)": lambda x: torch.cat([head(x), head(x)]),
    "cat(dim=0)": lambda x: torch.cat([head(x), head(x)], dim=0),
    "a first row": lambda x: x[:1],
    "a captured tensor": lambda x: x * CAPTURED,
    "a mask as a number": lambda x: x * (x > 0),
    "a mask as the result": lambda x: x > 0,
    "a number as a mask": lambda x: torch.where(x, x, 0.0),
    "in place": lambda x: operator.iadd(x, 1.0),
    "a dtype": lambda x: torch.full_like(x, 0.5, dtype=torch.int64),
    "another power": lambda x: x**3,
    "another function": lambda x: torch.cos(x),
    "another method": lambda x: x.mean(),
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.may_launch_nothing
def test_what_a_kernel_cannot_do_is_refused(name):
    with pytest.raises((NotImplementedError, AttributeError), match="ow formula"):
        rowwise(REFUSED[name], torch.ones(3, 3))
