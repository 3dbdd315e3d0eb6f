"""Float32 centroids far from the origin, on every path, against float64 on the same points."""

from itertools import product

import pytest
import torch

from lorentzgnn import nn
from lorentzgnn.graphs import TemporalGraph
from tests.nn import reference
from tests.nn.support import MANIFOLDS, WIDTH, as_dense, make_manifold, reference_geometry

EPS = 2.0**-23
RADII = [0.1, 1, 3, 3.2, 5, 8, 10]  # in units of 1/√c; sums change dtype between 3 and 3.2


@pytest.fixture(params=[(name, c) for name in MANIFOLDS[:2] for c in (0.1, 1.0, 4.0)], ids=str)
def manifold(request):
    return make_manifold(*request.param, learnable=False)


def cluster(manifold, count, radius, spread):
    """Points about ``spread`` apart at ``radius``, whose sum cancels most: stored, and exact."""
    geometry = reference_geometry(manifold, manifold.double().c.item())
    direction = torch.nn.functional.normalize(torch.randn(WIDTH).double(), dim=0)
    center, origin = (geometry.exp0(r * geometry.radius * direction) for r in (radius, 0))
    steps = reference.with_first(0.0, spread * geometry.radius * torch.randn(count, WIDTH).double())
    x = geometry.stored(geometry.exp(center, geometry.transport(origin, center, steps))).float()
    manifold.float()
    return geometry, x, geometry.from_stored(x.double())


def assert_accurate(geometry, out, matrix, exact):
    total = matrix @ exact
    truth = geometry.centroid(matrix, exact)
    size = matrix @ exact[:, 1:].norm(dim=1) / (-reference.minkowski(total, total)[:, 0]).sqrt()
    tolerance = (16 * EPS * geometry.radius * size).clamp(min=1e-4)
    error = geometry.dist2(geometry.from_stored(out.double()), truth).sqrt()
    assert (error <= tolerance).all(), f"{(error / tolerance).max():.3g} times the tolerance"


@pytest.mark.parametrize("path", ["edge_index", "adj_t", "hooked", "dense", "operator", "pool"])
def test_neighbourhoods(manifold, path, backend, device):
    edges, weight = torch.randint(24, (2, 100)), torch.rand(100)
    adj, group = as_dense(edges, weight, 24, 24), torch.arange(24) % 3
    matrix = adj.double() + torch.eye(24)
    sparse, dense = nn.HyperAgg(manifold), nn.DenseHyperAgg(manifold)
    if path == "hooked":
        sparse.register_message_forward_hook(lambda *_: None)
    if path == "operator":
        steps = torch.arange(24.0).double()
        matrix = (-(steps - steps[:, None]).abs() / 2).exp() + torch.eye(24)
    if path == "pool":
        matrix = torch.nn.functional.one_hot(group).T.double()
    edges, weight, adj, group = (x.to(device) for x in (edges, weight, adj, group))
    run = {
        "edge_index": lambda x: sparse(x, edges, weight),
        "hooked": lambda x: sparse(x, edges, weight),
        "adj_t": lambda x: sparse(x, adj.to_sparse()),
        "dense": lambda x: dense(x, adj),
        "operator": lambda x: dense(x, TemporalGraph(edges.new_tensor([0, 24]), bandwidth=2.0)),
        "pool": lambda x: nn.global_centroid_pool(x, group, manifold),
    }[path]
    for radius in RADII:
        for spread in (1e-3, 0.3):
            geometry, x, exact = cluster(manifold, 24, radius, spread)
            assert_accurate(geometry, run(x.to(device)), matrix, exact)


@pytest.mark.parametrize("name", MANIFOLDS[:2])
def test_one_compiled_graph_is_exact_both_near_and_far(name):
    torch.compiler.reset()
    manifold, edges = make_manifold(name, 1.0, learnable=False), torch.randint(24, (2, 100))
    layer, weight = nn.HyperAgg(manifold), torch.rand(100, requires_grad=True)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    matrix = as_dense(edges, weight.detach(), 24, 24).double() + torch.eye(24)
    for radius in (1, 8):
        geometry, x, exact = cluster(manifold, 24, radius, 1e-3)
        outputs = [f(x.requires_grad_(), edges, weight) for f in (compiled, layer)]
        assert_accurate(geometry, outputs[0], matrix, exact)
        grads = (torch.autograd.grad(out, (x, weight), x.detach().cos()) for out in outputs)
        torch.testing.assert_close(*grads)


@pytest.mark.interpreted_cases(2)
def test_many_hops(manifold, sweep, device):
    edges, weight = torch.randint(24, (2, 100)), torch.rand(100)
    for hops, radius, spread in product(sweep(1, 50, 10), (*RADII, 2), sweep(0.3, 1e-3)):
        matrix = reference.pagerank(edges, weight.double(), 24, hops, 0.05)
        geometry, x, exact = cluster(manifold, 24, radius, spread)
        out = nn.HyperAPPNP(hops, 0.05, manifold)(*(t.to(device) for t in (x, edges, weight)))
        assert_accurate(geometry, out, matrix, exact)


@pytest.mark.parametrize("path", ["sparse", "operator"])
@pytest.mark.parametrize("name", MANIFOLDS[:2])
def test_a_hub_of_100_000_neighbours(name, path, sweep, device):
    manifold, count = make_manifold(name, 1.0, learnable=False), 100_000
    weight = torch.rand(count)
    edges = torch.stack([torch.arange(count), torch.zeros(count, dtype=torch.long)]).to(device)

    class Star:
        def __matmul__(self, h):
            return (weight.to(h) @ h).expand_as(h)

    for radius in sweep(1, 3, 6, 10):
        geometry, x, exact = cluster(manifold, count, radius, 0.01)
        if path == "sparse":
            out = nn.HyperAgg(manifold, root_weight=False)(x.to(device), edges, weight.to(device))
        else:
            out = nn.DenseHyperAgg(manifold, root_weight=False)(x.to(device), Star())
        assert_accurate(geometry, out[:1], weight.double()[None], exact)


@pytest.mark.parametrize("count", [7, 8, 9, 100])
def test_equal_points_whose_roundings_all_add_up(manifold, count):
    """The worst case for a sum in float32, just within each radius at which it changes its way."""
    source = torch.arange(200).repeat_interleave(count)
    for radius in (2.4, 3.0, 3.1):
        geometry, x, exact = cluster(manifold, 200, radius, 0.01)
        out = nn.HyperAgg(manifold)(x, torch.stack([source, source]))
        assert_accurate(geometry, out, torch.eye(200).double(), exact)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_the_scale_of_the_weights_does_not_matter(manifold, backend, size):
    geometry, x, exact = cluster(manifold, 24, 2, 0.3)
    edges = torch.stack([torch.arange(24), torch.zeros(24, dtype=torch.long)])
    out = nn.HyperAgg(manifold, root_weight=False)(x, edges, torch.full((24,), size))
    assert_accurate(geometry, out[:1], torch.ones(1, 24).double(), exact)
