"""HyperAPPNP against its equation, and against PyG's APPNP."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.explain.algorithm.utils import set_masks
from torch_geometric.nn import APPNP

from lorentzgnn import Euclidean, Lorentz, nn
from lorentzgnn.testing import assert_equivariant
from tests.nn import reference
from tests.nn.support import (
    EDGES,
    MANIFOLDS,
    NODES,
    as_dense,
    assert_conv_follows,
    assert_near,
    features,
    make_manifold,
    weights,
)

EQUATION = partial(reference.appnp, K=4, alpha=0.2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["float32", "float64"])
def test_equation(manifold, backend, device, dtype):
    assert_conv_follows(nn.HyperAPPNP(4, 0.2, manifold), EQUATION, device, dtype=dtype)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", ["adj_t", "reversed", "hooked", "reversed and hooked"])
def test_forms(manifold, device, form):
    flow = "target_to_source" if "reversed" in form else "source_to_target"
    layer, edges = nn.HyperAPPNP(4, 0.2, manifold, flow=flow), EDGES.to(device)
    if "hooked" in form:
        layer.register_message_forward_hook(lambda *_: None)

    def call(x, w):
        if form == "adj_t":
            return layer(x, as_dense(edges, w).to_sparse_csr())
        return layer(x, edges.flip(0) if "reversed" in form else edges, w)

    assert_conv_follows(layer, EQUATION, device, call=call)


@given(
    name=st.sampled_from(MANIFOLDS),
    hops=st.integers(0, 6),
    alpha=st.sampled_from([0.0, 0.1, 0.7, 1.0]),
    pairs=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=30),
)
def test_any_multigraph(backend, device, name, hops, alpha, pairs):
    torch.manual_seed(len(pairs))
    edges = torch.tensor(pairs, dtype=torch.long).view(-1, 2).T
    layer = nn.HyperAPPNP(hops, alpha, make_manifold(name))
    assert_conv_follows(
        layer, partial(reference.appnp, K=hops, alpha=alpha), device, edges, nodes=6
    )


def test_in_flat_space_it_is_pygs_over_the_sum_of_the_weights():
    x, edges, peer = features(), EDGES[:, EDGES[0] != EDGES[1]], APPNP(5, 0.15)
    expected = peer(x, edges) / peer(torch.ones(NODES, 1), edges)
    assert_near(nn.HyperAPPNP(5, 0.15, Euclidean())(x, edges), expected)


def test_it_commutes_with_isometries(manifold):
    x = manifold.from_euclidean(features())
    assert_equivariant(nn.HyperAPPNP(4, 0.2, manifold), manifold, x, EDGES, weights())


def test_an_explainer_that_masks_every_edge_leaves_the_points(manifold):
    layer, x = nn.HyperAPPNP(4, 0.2, manifold), manifold.from_euclidean(features())
    assert manifold.dist(layer(x, EDGES), x).max() > 0.1
    set_masks(layer, torch.zeros(EDGES.size(1)), EDGES, apply_sigmoid=False)
    assert_near(layer(x, EDGES), x)


@pytest.mark.parametrize(
    ("hops", "alpha", "name"),
    [(-1, 0.1, "K"), (2.5, 0.1, "K"), (2, 1.1, "alpha"), (2, -1, "alpha")],
)
def test_a_bad_argument_is_named(hops, alpha, name):
    with pytest.raises(ValueError, match=f"'{name}'"):
        nn.HyperAPPNP(hops, alpha, Lorentz())


def test_a_bipartite_graph_is_refused():
    layer, x = nn.HyperAPPNP(2, 0.1, Lorentz()), Lorentz().from_euclidean(features())
    with pytest.raises(ValueError, match="bipartite"):
        layer((x, x.clone()), EDGES)
    with pytest.raises(ValueError, match="bipartite"):
        layer(x, EDGES[:, EDGES[1] < 2], size=(NODES, 2))
