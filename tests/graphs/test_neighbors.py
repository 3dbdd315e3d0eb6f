from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lorentzgnn import Euclidean, Lorentz, Poincare
from lorentzgnn.graphs import knn_graph, neighbors, radius_graph


@pytest.fixture(scope="module")
def small_tiles():
    with patch.object(neighbors, "_TILE", (7, 11)):
        yield


def as_matrix(edge_index, nodes):
    matrix = torch.zeros(nodes, nodes, dtype=torch.bool)
    matrix[edge_index[1], edge_index[0]] = True
    assert matrix.sum() == edge_index.size(1)
    return matrix


@given(
    st.sampled_from([Lorentz(2.0), Poincare(), Euclidean()]),
    st.integers(0, 50),
    st.integers(1, 4),
    st.integers(0, 9),
    st.booleans(),
)
@pytest.mark.interpreted_cases(2)
def test_both_searches_equal_brute_force(small_tiles, sweep, m, nodes, graphs, k, loop):
    nodes = min(nodes, sweep(50, 12)[0])
    x = m.random_normal(nodes, m.ambient_dim(3), dtype=torch.float64)
    batch = torch.randint(graphs, (nodes,))
    distance = m.dist(x[:, None], x).masked_fill(batch[:, None] != batch, torch.inf)
    if not loop:
        distance.fill_diagonal_(torch.inf)
    nearest = (distance.argsort(1).argsort(1) < k) & distance.isfinite()
    assert torch.equal(as_matrix(knn_graph(x, k, m, batch, loop=loop), nodes), nearest)
    assert torch.equal(as_matrix(radius_graph(x, 2, m, batch, loop=loop), nodes), distance <= 2)
    capped = radius_graph(x, 2, m, batch, loop=loop, max_num_neighbors=k, flow="target_to_source")
    assert torch.equal(as_matrix(capped.flip(0), nodes), nearest & (distance <= 2))


def test_neighbours_are_told_apart_far_from_the_origin(device, backend):
    radii = torch.tensor([[10.0], [10.01], [10.03], [10.06]], device=device)
    x = Lorentz().from_euclidean(radii * torch.tensor([0.6, 0.8], device=device))
    assert knn_graph(x, 1, Lorentz()).tolist() == [[1, 0, 1, 2], [0, 1, 2, 3]]


@pytest.mark.cpu_only
def test_a_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        knn_graph(torch.tensor([[0.0], [torch.nan]]), 1, Euclidean())
