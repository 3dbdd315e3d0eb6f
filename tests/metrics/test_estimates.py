import copy
import io
import json

import pytest
import torch
from scipy.stats import binomtest

from lorentzgnn import Euclidean
from lorentzgnn.datasets import grid, random_tree
from lorentzgnn.metrics import Estimate, distortion, mean_rank, reconstruction, reconstruction_map
from lorentzgnn.metrics.estimate import bounded_mean

pytestmark = pytest.mark.filterwarnings("ignore:.*sampled estimate")


def noisy_tree():
    return torch.randn(400, 3, generator=torch.Generator().manual_seed(0)), random_tree(
        400
    ).edge_index


def grid_with_outliers():
    graph = grid(20, 20)
    graph.pos[5] += 300
    graph.pos[77] -= 500
    return graph.pos, graph.edge_index


def grid_and_loose_pairs():
    graph = grid(10, 20)
    x = torch.cat([graph.pos, 20 * torch.rand(200, 2, generator=torch.Generator().manual_seed(0))])
    return x, torch.cat([graph.edge_index, torch.arange(200, 400).view(-1, 2).T], dim=1)


@pytest.mark.parametrize("metric", [distortion, mean_rank, reconstruction_map])
@pytest.mark.parametrize("case", [noisy_tree, grid_with_outliers, grid_and_loose_pairs])
def test_the_interval_holds_the_exact_value(metric, case):
    arguments = *case(), Euclidean()
    exact = metric(*arguments)
    assert type(exact) is float
    samples = [metric(*arguments, max_pairs=400 * 40, seed=seed) for seed in range(20)]
    assert sum(sample.low <= exact <= sample.high for sample in samples) >= 19


@pytest.mark.filterwarnings("error:.*sampled estimate")
def test_the_mean_rank_of_80000_poorly_placed_nodes_is_within_two_percent():
    # Half of the edges meet at one hub. On a line of whole numbers, ranks can be counted exactly.
    size = 80_000
    children = torch.arange(1, size)
    edge_index = torch.stack([torch.where(children % 2 == 0, 0, children - 1), children]).flip(0)
    x = torch.randperm(size, generator=torch.Generator().manual_seed(0)).double()[:, None]
    source, target = x[edge_index, 0]
    reach = (source - target).abs()
    exact = ((source + reach).clamp(max=size - 1) - (source - reach).clamp(min=0)).mean().item()
    for seed in range(3):
        rank = mean_rank(x, edge_index, Euclidean(), directed=True, seed=seed)
        assert rank == pytest.approx(exact, rel=0.02) and rank.error < 0.02


@pytest.mark.parametrize("metric", [distortion, mean_rank, reconstruction_map])
def test_a_wide_interval_is_shown_unasked(metric):
    with pytest.warns(UserWarning, match="lies between .* max_pairs"):
        assert metric(*noisy_tree(), Euclidean(), max_pairs=2000).error > 0.02


def test_both_rankings_of_one_pass_have_intervals():
    arguments = *noisy_tree(), Euclidean()
    both = reconstruction(*arguments, max_pairs=4000)
    assert repr(both.map) == repr(reconstruction_map(*arguments, max_pairs=4000))
    assert repr(both.mean_rank) == repr(mean_rank(*arguments, max_pairs=4000))


@pytest.mark.parametrize("hits", [0, 3, 50])
def test_counts_get_clopper_and_pearsons_interval(hits):
    share = bounded_mean(hits, hits, 50)
    assert (share.low, share.high) == pytest.approx(binomtest(hits, 50).proportion_ci(0.99))


def test_an_estimate_works_as_a_float():
    estimate = Estimate(0.5, 0.25, 0.75)
    assert (str(estimate), f"{estimate}", f"{estimate:.2f}") == ("0.5", "0.5", "0.50")
    assert json.dumps(estimate) == "0.5" and torch.tensor(estimate) == 0.5
    file = io.BytesIO()
    torch.save({"map": estimate}, file)
    for again in (copy.deepcopy(estimate), torch.load(io.BytesIO(file.getvalue()))["map"]):
        assert (again, again.low, again.high) == (0.5, 0.25, 0.75)
