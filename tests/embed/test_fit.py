"""The fitted points, against plain statements of what they must do."""

import mpmath
import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lorentzgnn import Euclidean, Lorentz
from lorentzgnn.datasets import balanced_tree, grid
from lorentzgnn.embed import fit, hierarchy, nesting, ranking
from lorentzgnn.embed.forest import Forest
from lorentzgnn.io import InputError
from lorentzgnn.manifolds import resolve_manifold
from lorentzgnn.metrics import distortion, reconstruction


def random_dag(count, parents, roots=1, seed=0):
    child = np.repeat(np.arange(roots, count), parents)
    return np.stack([child, (np.random.default_rng(seed).random(len(child)) * child).astype(int)])


def closure_of(edges):
    closure = nx.transitive_closure_dag(nx.DiGraph(np.transpose(edges).tolist()))
    return np.array(closure.edges).T


def plain_measures(embedding, edges):
    """From every pair of nodes, by the library's own distances and ranking."""
    closure, names = closure_of(edges), np.array(embedding.names)
    x, manifold = torch.from_numpy(embedding.points), resolve_manifold(embedding.manifold)
    ranks = reconstruction(x, torch.from_numpy(closure), manifold, directed=True)
    child, other = np.indices((len(x), len(x))).reshape(2, -1)
    claimed = embedding.is_a(names[child], names[other]).reshape(len(x), -1)
    true = claimed[tuple(closure)].sum()
    return ranks.map, ranks.mean_rank, 2 * true / (claimed.sum() + closure.shape[1])


LATTICE = torch.cartesian_prod(torch.arange(7.0), torch.arange(7.0))
OF_THE_LATTICE = distortion(LATTICE, grid(7, 7).edge_index, Euclidean())
SHAPES = {
    "chain": (np.stack([np.arange(1, 60), np.arange(59)]), 0.99),
    "star": (np.stack([np.arange(1, 300), np.zeros(299, int)]), 0.999),
    "catalogue": (np.stack([np.arange(1, 300), np.r_[0, 0, 0, np.arange(296) % 3 + 1]]), 0.999),
    "forest": (random_dag(300, 1, roots=20), 0.999),
    "dense": (random_dag(120, 3), 0.97),
    "one edge": (np.array([[1], [0]]), 0.999),
    "two parents": (np.array([[0, 0, 0], [1, 2, 3]]), 0.999),
}


@pytest.mark.parametrize(
    ("shape", "manifold"),
    [*((shape, "lorentz") for shape in SHAPES), ("forest", "poincare"), ("chain", "poincare")],
)
def test_one_set_of_defaults_serves_every_shape(shape, manifold):
    edges, least = SHAPES[shape]
    embedding = fit(torch.from_numpy(edges), hierarchy=True, manifold=manifold, holdout=0)
    measures, plain = embedding.result["measures"], plain_measures(embedding, edges)
    assert (measures["map"], measures["mean_rank"], measures["is_a"]["f1"]) == pytest.approx(plain)
    assert min(plain[0], plain[2]) > least


@pytest.mark.parametrize("manifold", ["lorentz", "poincare", "euclidean"])
def test_the_search_through_caps_measures_a_poor_fit_exactly(manifold, monkeypatch):
    monkeypatch.setattr(nesting, "_MOST_STEPS", 1)
    monkeypatch.setattr(nesting, "_ROUNDS", 2)
    monkeypatch.setattr(ranking, "_MAX_FULL_PAIRS", 1)
    edges = np.hstack([random_dag(300, 1), random_dag(300, 1, seed=1)[:, ::12]])
    embedding = fit(torch.from_numpy(edges), 3, hierarchy=True, manifold=manifold, holdout=0)
    measures, plain = embedding.result["measures"], plain_measures(embedding, edges)
    assert measures["exact"] and plain[0] < 0.95
    assert (measures["map"], measures["mean_rank"], measures["is_a"]["f1"]) == pytest.approx(plain)

    monkeypatch.setattr(ranking, "_LEAST_FULL_ROWS", 60)
    monkeypatch.setattr(ranking, "_LEAST_CAP_PAIRS", 1)
    monkeypatch.setattr(ranking, "_CAP_PAIRS_A_NODE", 3)
    closure = hierarchy.pair_matrix(closure_of(edges), 300)
    sampled = ranking.Ranking(embedding.points, manifold, closure, closure).measure()
    assert not sampled["exact"] and sampled["map"] == pytest.approx(plain[0], abs=0.06)


def test_distances_hold_far_out():
    embedding = fit(torch.from_numpy(SHAPES["chain"][0][:, :30]), hierarchy=True, holdout=0)
    assert embedding.points[:, 0].max() > 1e15
    with mpmath.workdps(120):
        spaces = [mpmath.matrix(point[1:].tolist()) for point in embedding.points]
        for a, b in [(30, 29), (30, 0), (25, 28), (3, 4), (30, 30)]:
            times = [mpmath.sqrt(1 + mpmath.norm(spaces[k]) ** 2) for k in (a, b)]
            exact = mpmath.acosh(max(times[0] * times[1] - (spaces[a].T * spaces[b])[0], 1))
            assert embedding.distance(a, b) == pytest.approx(float(exact), abs=1e-4)
            x, y = torch.from_numpy(embedding.points[[a, b]])
            assert Lorentz().dist(x, y).item() == pytest.approx(float(exact), abs=1e-4)


def test_a_closure_gives_its_hierarchys_points_and_a_seed_repeats():
    edges = random_dag(25, 2)
    direct, closed, other = (
        fit(torch.from_numpy(e), hierarchy=True, seed=seed, holdout=0).points
        for e, seed in ((edges, 1), (closure_of(edges), 1), (edges, 2))
    )
    assert np.array_equal(direct, closed) and not np.allclose(direct, other)


def test_link_prediction_is_blind_to_its_pairs():
    measures = fit(random_dag(300, 1), hierarchy=True, holdout=0.2).result["measures"]
    held = measures["link_prediction"]
    assert held["pairs"] == int(0.2 * measures["pairs"])
    assert held["not_implied"]["map"] < 0.6 < held["map"] < 0.99 < measures["map"]


@settings(max_examples=40)
@given(st.integers(2, 30), st.integers(1, 4), st.integers(0, 99))
def test_the_closure_and_the_direct_parents_are_networkxs(count, parents, seed):
    edges = np.random.default_rng(seed).permutation(count)[random_dag(count, parents, seed=seed)]
    matrix = hierarchy.pair_matrix(edges, count)
    found = hierarchy.close(matrix, hierarchy.top_down_order(matrix, range(count)))
    reduction = nx.transitive_reduction(nx.DiGraph(edges.T.tolist()))
    assert set(zip(*found.parents.nonzero(), strict=True)) == set(reduction.edges)
    assert set(zip(*found.ancestors.nonzero(), strict=True)) == set(map(tuple, closure_of(edges).T))


@given(st.integers(3, 30), st.integers(0, 99))
def test_a_forests_sums_are_products_with_its_closure(count, seed):
    edges, values = random_dag(count, 1, 2, seed), np.random.default_rng(seed).normal(size=count)
    forest, above = Forest(np.r_[-1, -1, edges[1]], np.arange(count)), np.eye(count)
    above[tuple(closure_of(edges))] = 1
    assert forest.along_paths(values) == pytest.approx(above @ values)
    assert forest.over_subtrees(values) == pytest.approx(values @ above)
    assert np.array_equal(forest.greatest_below(values), np.where(above.T, values, -9).max(1))


@pytest.mark.parametrize(
    ("graph", "manifold", "width", "most"),
    [
        (balanced_tree(3, 3), "lorentz", 2, 0.02),
        (balanced_tree(3, 3), "poincare", 5, 0.02),
        (grid(7, 7), "euclidean", 2, 1.01 * OF_THE_LATTICE),
        (nx.cycle_graph(30).edges, "sphere", 2, 0.02),
        ([(0, 1), (1, 2), (3, 4), (5, 6), (6, 7), (6, 8)], "lorentz", 3, 0.06),
        ([("a", "b")], "lorentz", 10, 1e-6),
    ],
)
def test_a_graph_is_embedded_with_low_distortion(graph, manifold, width, most):
    state = torch.get_rng_state()
    with torch.no_grad():
        embedding = fit(graph, width, manifold=manifold)
    subject = (
        *map(torch.from_numpy, (embedding.points, embedding.edges)),
        resolve_manifold(manifold),
    )
    assert embedding.result["measures"]["distortion"] == distortion(*subject) < most
    assert embedding.distance(*embedding.names[:2]) == pytest.approx(
        subject[2].dist(*subject[0][:2])
    )
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(InputError, match="as a hierarchy"):
        embedding.is_a(0, 1)


@pytest.mark.parametrize(
    ("edges", "options", "cause"),
    [
        (["ab", "bc"], {}, "pairs of names"),
        ([("a", None)], {}, "lacks one"),
        ([], {}, "nothing to embed"),
        ([("a", "a")], {}, "nothing to embed"),
        ([("a", "b")], {"width": 1}, "width"),
        ([("a", "b")], {"manifold": "klein"}, "manifold"),
        ([("a", "b")], {"manifold": "sphere"}, "sphere"),
        ([("a", "b")], {"holdout": 1}, "holdout"),
        ([("x", "a"), ("a", "b"), ("b", "c"), ("c", "a")], {}, "'a' → 'b' → 'c'"),
        ([(k, (k + 1) % 500) for k in range(500)], {}, r"\(480 more\)"),
    ],
)
def test_bad_input_is_refused_with_its_cause(edges, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(edges, hierarchy=True, **options)


def test_a_closure_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(hierarchy, "MAX_PAIRS", 1000)
    with pytest.raises(InputError, match="at most 1,000 pairs"):
        fit(SHAPES["chain"][0], hierarchy=True)


def test_wordnets_nouns(shared):
    embedding = fit(shared / "data/graphs/wordnet_nouns.csv", hierarchy=True, holdout=0)
    measures = embedding.result["measures"]
    assert (measures["pairs"], measures["exact"]) == (743_241, True)
    assert measures["map"] > 0.99 and measures["mean_rank"] < 1.2 and measures["is_a"]["f1"] > 0.98
    assert embedding.is_a("dog.n.01", "mammal.n.01") and not embedding.is_a("dog.n.01", "cat.n.01")
