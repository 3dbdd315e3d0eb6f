import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lorentzgnn.datasets import grid, random_tree, read_edge_list, thinned_grid
from lorentzgnn.metrics import Hyperbolicity, delta_hyperbolicity, hop_distances


def edges_of(graph):
    return torch.tensor(list(graph.edges), dtype=torch.long).reshape(-1, 2).T


def delta_by_definition(graph):
    worst = 0.0
    for nodes in nx.connected_components(graph):
        hops = nx.floyd_warshall_numpy(graph.subgraph(nodes))
        paired = hops[:, :, None, None] + hops
        sums = np.sort([paired, paired.transpose(0, 2, 1, 3), paired.transpose(0, 3, 2, 1)], axis=0)
        worst = max(worst, (sums[2] - sums[1]).max() / 2)
    return worst


@pytest.mark.parametrize(
    ("graph", "delta"),
    [
        (nx.balanced_tree(3, 3), 0),
        (nx.complete_graph(5), 0),
        (nx.cycle_graph(4), 1),
        (nx.cycle_graph(5), 0.5),
        (nx.cycle_graph(8), 2),
        (nx.disjoint_union(nx.complete_graph(9), nx.cycle_graph(8)), 2),
        (nx.empty_graph(3), 0),
    ],
)
def test_known_graphs(graph, delta, device):
    assert delta_hyperbolicity(edges_of(graph).to(device)) == Hyperbolicity(delta, delta)


@given(st.integers(4, 18), st.floats(0.1, 0.5), st.integers(0, 1000), st.integers(0, 20))
def test_agrees_with_the_definition_and_bounds_hold_on_any_budget(size, density, seed, budget):
    graph = nx.gnp_random_graph(size, density, seed=seed)
    delta = delta_by_definition(graph)
    assert delta_hyperbolicity(edges_of(graph)) == Hyperbolicity(delta, delta)
    bounds = delta_hyperbolicity(edges_of(graph), max_quadruples=budget)
    assert bounds.lower <= delta <= bounds.upper


def test_a_sampled_value_is_seeded_and_called_a_lower_bound():
    edge_index = grid(60, 60).edge_index
    bounds = delta_hyperbolicity(edge_index, samples=4)
    assert 50 <= bounds.lower <= 59 <= bounds.upper
    assert "lower bound" in str(bounds)
    assert bounds == delta_hyperbolicity(edge_index, samples=4)


def test_sampling_never_exceeds_the_exact_value():
    edge_index = thinned_grid(20, 20, 0.5).edge_index
    exact, sampled = (delta_hyperbolicity(edge_index, max_quadruples=n) for n in (10**9, 0))
    assert exact.exact
    assert 0 < sampled.lower <= exact.lower <= sampled.upper


def test_a_large_tree_is_exact():
    assert delta_hyperbolicity(random_tree(20_000).edge_index) == Hyperbolicity(0, 0)


def test_wordnet_is_bounded_without_its_distance_matrix(shared):
    graph = read_edge_list(shared / "data/graphs/edge_lists/wordnet.edges")
    bounds = delta_hyperbolicity(graph.edge_index, samples=4)
    assert 4 <= bounds.lower <= bounds.upper <= 20


def test_hops_ignore_direction_and_are_infinite_without_a_path():
    hops = hop_distances(torch.tensor([[0, 2], [1, 1]]), 4, sources=torch.tensor([0]))
    assert hops.tolist() == [[0, 1, 2, torch.inf]]


@pytest.mark.parametrize(
    ("edge_index", "cause"),
    [
        (torch.zeros(3, 2, dtype=torch.long), r"\[2, E\]"),
        (torch.zeros(2, 2), "integers"),
        (torch.tensor([[0], [-1]]), "node -1"),
        (torch.tensor([[0], [5]]), "node 5, but there are 3"),
    ],
)
def test_bad_edges_are_refused(edge_index, cause):
    with pytest.raises(ValueError, match=cause):
        delta_hyperbolicity(edge_index, 3)
