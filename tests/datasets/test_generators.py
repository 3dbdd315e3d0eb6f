import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.utils import to_networkx

from lorentzgnn.datasets import balanced_tree, grid, random_tree, smooth_features, thinned_grid


def undirected(graph):
    assert graph.is_undirected()
    return to_networkx(graph, to_undirected=True)


@pytest.mark.parametrize(("branching", "depth"), [(1, 3), (2, 0), (3, 3)])
def test_balanced_tree_equals_networkx(branching, depth):
    tree = balanced_tree(branching, depth)
    expected = nx.balanced_tree(branching, depth)
    assert nx.utils.graphs_equal(undirected(tree), expected)
    assert dict(enumerate(tree.depth.tolist())) == nx.shortest_path_length(expected, 0)


@given(st.integers(1, 60), st.integers(0, 100))
def test_random_tree_is_a_seeded_tree(num_nodes, seed):
    tree = random_tree(num_nodes, seed=seed)
    assert nx.is_tree(undirected(tree))
    assert torch.equal(tree.edge_index, random_tree(num_nodes, seed=seed).edge_index)


def test_grid_joins_exactly_the_adjacent_positions():
    graph = grid(3, 5)
    adjacent = torch.cdist(graph.pos, graph.pos, p=1) == 1
    assert torch.equal(graph.edge_index, adjacent.nonzero().T)


@given(st.integers(1, 8), st.integers(1, 8), st.floats(0, 1))
def test_thinned_grid_lies_between_a_tree_and_the_grid(rows, columns, keep):
    tree, between = (undirected(thinned_grid(rows, columns, share)) for share in (0, keep))
    assert nx.is_tree(tree)
    assert tree.edges <= between.edges <= undirected(grid(rows, columns)).edges
    assert len(between.edges) - len(tree.edges) == round(keep * ((rows - 1) * (columns - 1)))


def test_smooth_features_are_closer_along_edges():
    graph = grid(12, 12)
    x = smooth_features(graph, 8)
    source, target = graph.edge_index
    assert (x[source] - x[target]).norm() < 0.5 * (x[source] - x[target.flip(0)]).norm()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: balanced_tree(0, 2), "branching"),
        (lambda: balanced_tree(10, 10**9), "more than 20,000,000 nodes"),
        (lambda: grid(10**6, 10**6), "more than 20,000,000 nodes"),
        (lambda: thinned_grid(3, 3, 1.5), "keep"),
        (lambda: random_tree(0), "num_nodes"),
    ],
)
def test_bad_sizes_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
