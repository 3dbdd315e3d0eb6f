"""Triton's message passing on graphs that it splits among programs, against torch's operations."""

from importlib import import_module

import pytest
import torch
from torch.testing import assert_close

from lorentzgnn import Lorentz, nn, use_backend
from lorentzgnn.ops import prepare_graph, spmm
from tests.nn.support import CONVS, WIDTH, assert_near, gradients, make_conv, make_manifold

pytestmark = [pytest.mark.backends("triton"), pytest.mark.usefixtures("backend")]

NODES = 40


def with_hubs():
    """Degrees on both sides of each length at which a row is cut, among targets and sources."""
    degrees = torch.tensor([127, 0, 128, 191, 1, 192])
    hubs = torch.repeat_interleave(degrees)
    edges = torch.stack([torch.randint(6, NODES, hubs.shape), hubs])
    edges = torch.cat([edges, edges.flip(0)[:, hubs >= 3]], 1)
    return edges[:, torch.randperm(edges.size(1))]


def results(conv, edges):
    torch.manual_seed(1)
    v, w = torch.randn(NODES, WIDTH).double(), torch.rand(edges.size(1)).double()
    leaves = [v.requires_grad_(), w.requires_grad_(), *conv.parameters()]
    out = conv(conv.manifold.from_euclidean(v), edges, w)
    return [out, *gradients(out, leaves, torch.randn_like(out))]


@pytest.mark.parametrize("kind", ["sage", "attention"])
def test_hubs_are_cut_into_pieces_with_the_same_result(kind, launches):
    conv, edges = make_conv(kind, make_manifold("lorentz")).double(), with_hubs()
    found = results(conv, edges)
    assert {"messages_of_hubs", "message_gradients_by_source_of_hubs"} < {k for _, k in launches}
    with use_backend("torch"):
        assert_close(found, results(conv, edges), atol=1e-9, rtol=1e-9)


@pytest.mark.parametrize("kind", CONVS)
def test_the_gradient_of_a_large_graph_is_the_same_and_both_repeat_exactly(kind, monkeypatch):
    conv, edges = make_conv(kind, make_manifold("poincare")).double(), torch.randint(NODES, (2, 60))
    small = results(conv, edges)
    assert_close(results(conv, edges.clone()), small, atol=0, rtol=0)
    kernels = import_module("lorentzgnn.backends.triton.messages")
    monkeypatch.setattr(kernels, "_ONE_GRADIENT_KERNEL_UP_TO", 0)
    assert_close(results(conv, edges), small, atol=1e-11, rtol=1e-11)


def test_a_softmax_holds_where_the_pieces_of_a_hub_have_far_apart_peaks():
    m, edges = Lorentz(), torch.stack([torch.arange(200) % NODES, torch.zeros(200).long()])
    conv, x = nn.HyperAttentionConv(WIDTH, WIDTH, m, edge_dim=1), m.random_normal(NODES, WIDTH + 1)
    for side in (1, -1):
        edge_attr = side * torch.linspace(-1e4, 1e4, 200).unsqueeze(1)
        with torch.no_grad():
            found = conv(x, edges, edge_attr=edge_attr)
            with use_backend("torch"):
                assert_near(found, conv(x, edges, edge_attr=edge_attr))


def test_a_million_neighbours_are_shared_by_a_thousand_programs_and_round_once(launches):
    from lorentzgnn.backends.triton import sort_edges

    count = 1_000_000
    edges, x = torch.stack([torch.arange(count), torch.ones(count).long()]), torch.rand(count, 1)
    graph = prepare_graph(edges, count, 3)[0]
    assert spmm(graph, x).flatten().tolist() == [0, x.double().sum().float().item(), 0]
    assert [name for _, name in launches] == ["spmm_of_hubs", "spmm"]
    assert graph.sorted_by(sort_edges).piece == 1024
