"""Products and sums with a row formula after them, at sizes that take several tiles and threads."""

import pytest
import torch
import torch.nn.functional as F

from lorentzgnn import nn, ops, use_backend
from lorentzgnn.backends.llvm import linear
from lorentzgnn.backends.reference import Groups
from lorentzgnn.ops.linear import linear_rows
from lorentzgnn.ops.rows import dot
from lorentzgnn.ops.totals import group_totals, row_total
from tests.nn.support import MANIFOLDS, assert_near, gradients, make_manifold, shaken

pytestmark = pytest.mark.cpu_only

ROWS = 2503  # no whole number of tiles


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=["own", "torch"])
def matmul(request, monkeypatch):
    monkeypatch.setattr(linear, "forced", request.param)


def formula(z, gain, shift):
    return z * gain / (1.0 + dot(z, z)).sqrt() + shift


def assert_same(ours, equation, inputs, tolerance=2e-5):
    inputs = [x.requires_grad_() for x in inputs]
    exact = [x.detach().double().requires_grad_() for x in inputs]
    found, expected = ours(*inputs), equation(*exact)
    with torch.no_grad():
        assert torch.equal(ours(*inputs), found)  # where a result replaces what it is made from
    seed = torch.randn(found.shape)
    results = (
        [found, *gradients(found, inputs, seed)],
        [expected, *gradients(expected, exact, seed)],
    )
    for k, pair in enumerate(zip(*results, strict=True)):
        assert_near(*pair, tolerance, f"result {k}")


@pytest.mark.parametrize(
    ("depth", "width", "heads"), [(65, 65, None), (17, 33, None), (9, 12, 3), (150, 200, None)]
)
def test_a_product_and_a_formula(depth, width, heads, matmul, threads):
    def equation(x, weight, bias, *further):
        z = F.linear(x, weight, bias)
        return formula(z if heads is None else z.view(ROWS, heads, -1), *further)

    shapes = (ROWS, depth), (width, depth), (width,), (), (width // (heads or 1),)
    inputs = [torch.randn(shape) for shape in shapes]
    assert_same(lambda *args: linear_rows(formula, *args, heads=heads), equation, inputs)


@pytest.mark.parametrize("rows", [0, 1, 50, ROWS])
@pytest.mark.backends("llvm", "triton")
@pytest.mark.may_launch_nothing
def test_sums_over_rows(rows, backend):
    inputs = torch.randn(rows, 21), torch.randn(()), torch.randn(21)
    assert_same(lambda *a: row_total(formula, *a), lambda *a: formula(*a).sum(0), inputs)


def test_sums_over_unsorted_groups(threads):
    index = (torch.rand(ROWS) ** 3 * 40).long()  # some are large, and the last two empty

    def by_shift(shift, gain, z):
        return formula(z, gain, shift)

    def equation(*args):
        return torch.zeros(42, 21).double().index_add(0, index, by_shift(*args))

    inputs = torch.randn(21), torch.randn(()), torch.randn(ROWS, 21)
    assert_same(lambda *a: group_totals(Groups(index.int(), 42), by_shift, *a), equation, inputs)


def test_a_large_activation_leaves_the_generator_alone_and_may_be_edited():
    def ours(x):
        return ops.dropout(x.T, 0.5, False, 0.1).mul_(2)

    x = torch.randn(600, 500)
    state = torch.get_rng_state()
    ours(x)
    assert torch.equal(torch.get_rng_state(), state)
    assert_same(ours, lambda x: 2 * F.leaky_relu(x.T, 0.1), [x])


EDGES = torch.randint(ROWS, (2, 12 * ROWS), generator=torch.Generator().manual_seed(0))
WIDTH = 16
LAYERS = {
    "agg": (nn.HyperAgg, lambda layer, x: layer(x, EDGES)),
    "conv": (lambda m: nn.HyperConv(WIDTH, WIDTH, m), lambda layer, x: layer(x, EDGES)),
    "bipartite": (
        lambda m: nn.HyperSAGEConv(WIDTH, WIDTH, m),
        lambda layer, x: layer((x, x[:900]), EDGES % torch.tensor([[ROWS], [900]])),
    ),
    "attention": (
        lambda m: nn.HyperAttentionConv(WIDTH, 4, m, heads=2),
        lambda layer, x: layer(x, EDGES),
    ),
    "classifier": (lambda m: nn.HyperClassifier(WIDTH, 7, m), lambda layer, x: layer(x)),
    "mlr": (lambda m: nn.HyperMLR(WIDTH, 7, m), lambda layer, x: layer(x)),
    "layer norm": (lambda m: nn.HyperLayerNorm(WIDTH, m), lambda layer, x: layer(x)),
    "batch norm": (lambda m: nn.HyperBatchNorm(WIDTH, m), lambda layer, x: layer(x)),
    "relu": (lambda m: nn.SpaceWise(torch.nn.LeakyReLU(0.2), m), lambda layer, x: layer(x)),
    "concat": (nn.HyperConcat, lambda layer, x: layer(x, x.flip(0), x)),
}


@pytest.mark.parametrize("space", MANIFOLDS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_on_many_rows_equals_torch_in_float64(name, space):
    make, call = LAYERS[name]
    manifold = make_manifold(space, learnable=False)
    layer, v = shaken(make(manifold)), torch.randn(ROWS, WIDTH) / WIDTH**0.5

    def step(v):
        out = call(layer.to(v.dtype), manifold.from_euclidean(v.requires_grad_()))
        seed = torch.arange(out.numel()).view(out.shape).cos()
        return out, *gradients(out, [v, *layer.parameters()], seed)

    found = step(v)
    with use_backend("torch"):
        expected = step(v.detach().double())
    for k, pair in enumerate(zip(found, expected, strict=True)):
        assert_near(*pair, name=f"result {k}")


@pytest.mark.parametrize("density", [0.0, 0.1, 0.26, 1.0])
@pytest.mark.parametrize("masked", [False, True])
def test_a_dense_adjacency_that_is_mostly_zero_gives_what_its_matrix_does(density, masked):
    manifold = make_manifold("lorentz")
    conv, mask = nn.DenseHyperConv(WIDTH, WIDTH, manifold), torch.rand(5, 37) < 0.8
    adj = (torch.rand(5, 37, 37) * (torch.rand(5, 37, 37) < density)).mT
    v = torch.randn(5, 37, WIDTH, requires_grad=True)
    results = []
    for matrix in (adj, adj.clone().requires_grad_()):
        out = conv(manifold.from_euclidean(v / 4), matrix, mask if masked else None)
        results.append([out, *gradients(out, [v, *conv.parameters()], out.detach().cos())])
    for pair in zip(*results, strict=True):
        assert_near(*pair)


@pytest.mark.parametrize("radius", [1, 3, 8])
def test_many_logits_keep_their_digits_far_out(radius):
    manifold = make_manifold("lorentz", 1.0, learnable=False)
    head, center = nn.HyperClassifier(WIDTH, 3, manifold), torch.full((WIDTH,), radius / 4)
    head.weight.data = center + torch.randn(3, WIDTH) / 4 / torch.e**radius
    x = manifold.from_euclidean(center + torch.randn(ROWS, WIDTH) / 4 / torch.e**radius)
    classes = manifold.from_euclidean(head.weight.double())
    assert_near(head(x), -manifold.chords(x.double(), classes).square())
