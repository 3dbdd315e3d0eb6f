"""Every layer on the sphere and on products: against its equation, and on every back end."""

import copy

import pytest
import torch

from lorentzgnn import Euclidean, Lorentz, Poincare, Product, Sphere, nn, use_backend
from lorentzgnn.graphs import SimilarityGraph
from lorentzgnn.testing import assert_on_manifold
from tests.nn import reference
from tests.nn.catalog import LAYERS, Inputs, make_layer
from tests.nn.support import (
    WIDTH,
    assert_conv_follows,
    assert_follows,
    assert_near,
    conv_equation,
    features,
    make_conv,
    shaken,
)
from tests.nn.test_torch import assert_compiles_as_one, assert_same_step, step

SPACES = {
    "sphere": lambda learnable: Sphere(0.3, learnable=learnable),
    "lorentz × sphere": lambda learnable: Product(Lorentz(0.7, learnable=learnable), Sphere(0.3)),
    "flat × ball": lambda learnable: Product(Euclidean(), Poincare(0.7, learnable=learnable)),
}
each_space = pytest.mark.parametrize("space", SPACES)


@each_space
def test_convs_follow_their_equations(kind, space, backend, device):
    assert_conv_follows(make_conv(kind, SPACES[space](False)), conv_equation(kind), device)


@each_space
@pytest.mark.parametrize(
    ("make", "equation", "points"),
    [
        (lambda m: nn.HyperLayerNorm(WIDTH, m), reference.layer_norm, True),
        (lambda m: nn.HyperBatchNorm(WIDTH, m), reference.batch_norm, True),
        (lambda m: nn.HyperClassifier(WIDTH, 3, m), reference.prototype_logits, False),
    ],
)
def test_norms_and_heads_follow_their_equations(make, equation, points, space, device):
    layer = shaken(make(SPACES[space](False)))
    assert_follows(
        layer,
        lambda v: layer(layer.manifold.from_euclidean(v)),
        lambda geometry, p, v: equation(geometry, p, geometry.exp0(v)),
        [features()],
        device,
        points=points,
    )


def test_hyperplanes_on_the_sphere_are_great_circles():
    m = Sphere(0.25)
    head = nn.HyperMLR(2, 1, m)
    head.weight.data, head.bias.data = torch.tensor([[3.0, 0.0]]), torch.tensor([0.5])
    along = torch.tensor([-1.0, 0.5, 2.0])
    x = m.from_euclidean(torch.stack([along, 0 * along], 1))
    assert_near(head(x)[:, 0], 3 * (along - 0.5))


@each_space
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.backends("llvm", "triton")
@pytest.mark.interpreted_cases(16)
def test_kernels_equal_torch_in_float64_with_a_learnt_curvature(name, space, backend, device):
    layer, inputs = make_layer(name, SPACES[space](True)).to(device), Inputs.draw(device)
    with use_backend("torch"):
        exact = Inputs(*(x.double() if x.is_floating_point() else x for x in inputs))
        expected = step(copy.deepcopy(layer).double(), exact)
    found = step(layer, inputs)
    assert_same_step(found, expected)
    if layer.gives_points:
        assert_on_manifold(found[0], layer.layer.manifold)


@pytest.mark.backends("llvm")
def test_a_product_compiles_as_one_graph(backend, device):
    assert_compiles_as_one(["sage", "mlr"], SPACES["lorentz × sphere"](True), "aot_eager", device)


def test_the_similarity_graph_misses_no_pair_across_the_far_pole():
    m, ptr = Sphere(), torch.tensor([0, 40])
    x, h = -m.from_euclidean(0.1 * torch.randn(40, 2)), torch.randn(40, 3)
    g = torch.nn.functional.threshold((-m.cdist(x, x)).exp(), 0.8, 0.0)
    assert_near(SimilarityGraph(x, ptr, m) @ h, g.softmax(1) @ h)
