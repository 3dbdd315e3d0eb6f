import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score
from torch_geometric.utils import to_dense_adj

from lorentzgnn import Euclidean, Lorentz, Poincare
from lorentzgnn.datasets import grid, random_tree
from lorentzgnn.metrics import (
    distortion,
    hop_distances,
    mean_rank,
    reconstruction,
    reconstruction_map,
)

MANIFOLDS = [Lorentz(0.5), Poincare(2.0), Euclidean()]
PATH = torch.tensor([[0, 1, 2], [1, 2, 3]])


def random_case(manifold, seed):
    vectors = torch.randn(15, 3, generator=torch.Generator().manual_seed(seed))
    return manifold.from_euclidean(vectors.double()), random_tree(15, seed=seed).edge_index


@pytest.mark.parametrize("manifold", MANIFOLDS)
def test_a_path_along_a_geodesic_is_perfect_at_any_scale(manifold, device):
    x = manifold.from_euclidean(0.3 * torch.arange(4.0)[:, None]).to(device)
    edge_index = PATH.to(device)
    assert distortion(x, edge_index, manifold) == pytest.approx(0, abs=1e-5)
    assert reconstruction_map(x, edge_index, manifold) == 1
    assert mean_rank(x, edge_index, manifold) == 1


@given(st.sampled_from(MANIFOLDS), st.integers(0, 1000))
def test_distortion_is_the_least_over_all_scales(manifold, seed):
    x, edge_index = random_case(manifold, seed)
    hops = hop_distances(edge_index)
    ratios = (manifold.dist(x[:, None], x) / hops)[hops > 0]
    least = (ratios / ratios[:, None] - 1).abs().mean(1).min()  # the optimum is at a kink
    assert distortion(x, edge_index, manifold) == pytest.approx(least.item())


@given(st.sampled_from(MANIFOLDS), st.integers(0, 1000))
def test_map_agrees_with_scikit_learn(manifold, seed):
    x, edge_index = random_case(manifold, seed)
    others = ~torch.eye(15, dtype=torch.bool)
    truth = to_dense_adj(edge_index)[0][others].view(15, 14)
    scores = -manifold.dist(x[:, None], x)[others].view(15, 14)
    expected = average_precision_score(truth, scores, average="samples")
    assert reconstruction_map(x, edge_index, manifold) == pytest.approx(expected)


def test_direction_changes_who_counts_as_a_neighbour():
    x, edge_index = torch.tensor([[0.0], [1.0], [3.0]]), PATH[:, :2]
    directed = reconstruction(x, edge_index, Euclidean(), directed=True)
    assert (directed.map, directed.mean_rank) == (0.75, 1.5)
    assert reconstruction_map(x, edge_index, Euclidean()) == 1


def test_a_collapsed_embedding_earns_nothing_from_ties():
    x, edge_index = torch.zeros(50, 2), random_tree(50).edge_index
    assert distortion(x, edge_index, Euclidean()) == 1
    assert reconstruction_map(x, edge_index, Euclidean()) < 0.1


def test_unconnected_pairs_are_left_out():
    x = torch.tensor([[0.0], [1.0], [50.0], [51.0], [7.0]])
    assert distortion(x, torch.tensor([[0, 2], [1, 3]]), Euclidean()) == pytest.approx(0)


@pytest.mark.filterwarnings("ignore:.*sampled estimate")
def test_a_large_graph_is_estimated_from_bounded_rows():
    class Watched(Euclidean):
        largest = 0

        def cdist(self, x, y):
            self.largest = max(self.largest, len(x) * len(y))
            return super().cdist(x, y)

    small, large, manifold = grid(30, 30), grid(200, 200), Watched()
    estimate = distortion(large.pos, large.edge_index, manifold, max_pairs=2_000_000)
    assert estimate == pytest.approx(distortion(small.pos, small.edge_index, manifold), abs=0.01)
    assert reconstruction_map(large.pos, large.edge_index, manifold, max_pairs=2_000_000) == 1
    assert manifold.largest <= 2**20


@pytest.mark.parametrize("metric", [distortion, reconstruction])
def test_bad_input_is_refused(metric):
    with pytest.raises(ValueError, match="NaN"):
        metric(torch.full((4, 2), torch.nan), PATH, Euclidean())
    with pytest.raises(ValueError, match="node 3, but there are 3"):
        metric(torch.zeros(3, 2), PATH, Euclidean())
    with pytest.raises(ValueError, match="no two nodes"):
        metric(torch.zeros(3, 2), PATH[:, :0], Euclidean())
