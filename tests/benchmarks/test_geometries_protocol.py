"""What makes the comparison fair."""

import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.geometry.graphs import load_graph, load_problems
from benchmarks.geometry.plan import full_plan
from lorentzgnn import Lorentz
from lorentzgnn.compare.cells import Cell
from lorentzgnn.compare.classification import NodeLearner
from lorentzgnn.compare.comparison import duels, half_interval
from lorentzgnn.compare.layouts import first_layout
from lorentzgnn.compare.links import LinkLearner, LinkProblem
from lorentzgnn.compare.networks import Network
from lorentzgnn.compare.space import first_trials
from lorentzgnn.compare.splits import fold_split, link_split, node_split, random_split
from lorentzgnn.compare.store import Result
from lorentzgnn.compare.tables import winners_table
from lorentzgnn.compare.training import Learner, fit
from lorentzgnn.compare.tuning import Budget, run_cell, tune
from lorentzgnn.datasets import balanced_tree, grid
from lorentzgnn.metrics import distortion, hop_distances

TINY = Budget(trials=2, seeds=2, length=0.01)
NETWORKS = sorted({(cell.manifold, cell.model) for cell in full_plan() if cell.task == "link"})
NODE_NETWORKS = sorted({(cell.manifold, cell.model) for cell in full_plan() if cell.task == "node"})


def pairs(edge_index):
    return {frozenset(pair) for pair in edge_index.T.tolist()}


@pytest.fixture(scope="module")
def graphs(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    for name in ("airport", "Cora", "texas", "MUTAG"):
        shutil.copytree(shared / "data/graphs" / name, folder / name)
        (folder / name).chmod(0o755)
    return folder


@given(st.integers(4, 9), st.integers(4, 9))
def test_link_splits_share_no_pair(rows, columns):
    graph = grid(rows, columns)
    edges, non_edges = link_split(graph)
    assert pairs(torch.cat(edges, dim=1)) == pairs(graph.edge_index)
    assert len(pairs(torch.cat([*edges, *non_edges], dim=1))) == graph.num_edges
    assert edges.test.size(1) == non_edges.test.size(1) == round(0.1 * (graph.num_edges // 2))


def test_no_held_out_edge_reaches_messages_or_degree_features(graphs):
    problem = LinkProblem(load_graph("airport", graphs))
    held_out = pairs(problem.edges.validation) | pairs(problem.edges.test)
    for view in (problem.whole, *problem.views(6)[:2]):
        assert not held_out & (pairs(view.edge_index) | pairs(view.positives))
        degrees = view.edge_index[0].bincount(minlength=len(view.x))
        assert torch.equal(view.x[:, 4:].argmax(1), degrees.clamp(max=5))
    assert not pairs(view.edge_index) & pairs(view.positives)


@pytest.mark.parametrize(
    ("name", "index", "sizes"),
    [("airport", 0, [2232, 478, 478]), ("cora", 0, [140, 500, 1000]), ("texas", 9, [87, 59, 37])],
)
def test_node_splits_are_disjoint(graphs, name, index, sizes):
    split = node_split(load_graph(name, graphs), index)
    assert [len(part) for part in split] == sizes
    assert len(torch.cat(split).unique()) == sum(sizes)


@given(st.integers(0, 200))
def test_a_random_split_deals_each_item_once(count):
    assert sorted(torch.cat(random_split(count, 0.15, 0.15)).tolist()) == list(range(count))


def test_ten_folds_test_each_graph_once():
    splits = [fold_split(torch.arange(95) % 2, fold) for fold in range(10)]
    for items in (torch.cat([split.test for split in splits]), *map(torch.cat, splits)):
        assert sorted(items.tolist()) == list(range(95))


@pytest.mark.parametrize(
    "model", [model for manifold, model in NODE_NETWORKS if manifold == "euclidean"]
)
def test_euclidean_controls_are_not_clipped(model):
    cell = Cell("link", "disease", "euclidean", model, 16)
    network = Network(cell, first_trials(cell)[1], features=4)
    inputs = network.prepare(1e4 * torch.randn(9, 4), grid(3, 3).edge_index)
    assert network(*inputs).norm(dim=1).min() > 100


def test_the_search_never_looks_at_the_test_edges():
    problem = LinkProblem(load_graph("synthetic-grid", Path()))
    problem.edges = problem.edges._replace(test=None)
    problem.non_edges = problem.non_edges._replace(test=None)
    cell = Cell("link", "synthetic-grid", "lorentz", "hyper", 2)
    settings, _ = tune(cell, problem, TINY)
    with pytest.raises(TypeError, match="NoneType"):
        LinkLearner(cell, problem, settings).score("test")


@pytest.mark.parametrize(("manifold", "model"), NETWORKS)
def test_every_network_learns_links(manifold, model):
    cell = Cell("link", "synthetic-grid", manifold, model, 16)
    problem = load_problems("link", cell.dataset, Path())[0]
    assert fit(LinkLearner(cell, problem, first_trials(cell)[1]), steps=25, checks=2) > 0.8


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(("manifold", "model"), NODE_NETWORKS)
def test_every_network_learns_nodes_without_their_test_labels(graphs, manifold, model):
    cell = Cell("node", "cora", manifold, model, 16)
    problem = load_problems("node", "cora", graphs)[0]
    problem = problem._replace(split=problem.split._replace(test=None))
    learner = NodeLearner(cell, problem, first_trials(cell, has_words=True)[0])
    assert fit(learner, steps=30, checks=3) > (0.4 if model == "mlp" else 0.7)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(  # GAT's dropout acts on its attention too
    ("manifold", "model"), [network for network in NODE_NETWORKS if network[1] != "gat"]
)
def test_no_network_drops_airports_few_features(manifold, model):
    cell = Cell("node", "airport", manifold, model, 16)
    settings = first_trials(cell)[0] | {"layers": 1, "dropout": 0.5}
    network = Network(cell, settings, features=4, classes=3)
    inputs = network.prepare(torch.randn(9, 4), grid(3, 3).edge_index)
    assert torch.equal(network(*inputs), network(*inputs))


@pytest.mark.parametrize(("task", "dataset"), [("node", "texas"), ("graph", "mutag")])
def test_each_split_gets_its_own_search(graphs, task, dataset):
    problems = load_problems(task, dataset, graphs)
    result = run_cell(Cell(task, dataset, "lorentz", "hyper", 16), problems[:3], TINY)
    assert (len(problems), len(result.settings), len(result.scores)) == (10, 3, 3)


def test_hyperbolic_space_reconstructs_a_tree_better():
    problems = load_problems("reconstruction", "synthetic-tree", Path())
    curved, flat = (
        run_cell(
            Cell("reconstruction", "tree", manifold, "embedding", 2), problems, Budget(1, 1, 0.3)
        )
        for manifold in ("lorentz", "euclidean")
    )
    assert curved.scores[0] > flat.scores[0]


def test_the_nested_layout_already_fits_a_tree():
    edge_index = balanced_tree(3, 3).edge_index
    vectors = first_layout("nested", hop_distances(edge_index).double().numpy(), 4.0, 2)
    assert distortion(Lorentz().from_euclidean(torch.tensor(vectors)), edge_index, Lorentz()) < 0.05


class Drifter(Learner):
    """Its one weight climbs past the value that validates best."""

    def __init__(self, slope):
        self.model, self.slope = torch.nn.ParameterList([torch.zeros(())]), slope
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)

    def loss(self, step):
        return -self.slope * self.model[0]

    def score(self, part):
        return -abs(self.model[0].item() - 1)


def test_training_returns_to_its_best_and_never_hides_a_nan():
    learner = Drifter(1.0)
    assert fit(learner, steps=100, checks=100) == learner.score("validation") > -0.05
    with pytest.raises(FloatingPointError, match="nan"):
        fit(Drifter(torch.nan), steps=5, checks=1)


def result(manifold, model, validation, scores):
    cell = Cell("link", "cora", manifold, model, 16)
    return Result(cell, "auc", scores, [validation] * len(scores), 0, 0, [{}], {})


def test_the_model_is_chosen_on_validation():
    chosen = result("lorentz", "hyper", 0.9, [0.80, 0.82, 0.84])
    lucky = result("lorentz", "attention", 0.8, [0.99, 0.99, 0.99])
    close = result("euclidean", "gcn", 0.7, [0.83, 0.80, 0.82])
    better = result("euclidean", "gat", 0.95, [0.90, 0.91, 0.94])
    (duel,) = duels([lucky, chosen, close]).values()
    assert (duel.hyperbolic, duel.winner) == (([chosen.cell], chosen.scores), "tie")
    (duel,) = duels([lucky, chosen, close, better]).values()
    assert duel.winner == "Euclidean"


def test_one_splits_validation_chooses_no_model_for_another():
    first, second, flat = (
        result(manifold, model, 0, scores)._replace(validation=validation, settings=[{}, {}])
        for manifold, model, validation, scores in [
            ("lorentz", "hyper", [0.9, 0.9, 0.5, 0.5], [0.1, 0.2, 0.3, 0.4]),
            ("lorentz", "sage", [0.1, 0.1, 0.4, 0.8], [0.5, 0.6, 0.7, 0.8]),
            ("euclidean", "gcn", [0.5] * 4, [0.5, 0.4, 0.5, 0.4]),
        ]
    )
    (duel,) = duels([first, second, flat]).values()
    assert duel.hyperbolic == ([first.cell, second.cell], [0.1, 0.2, 0.7, 0.8])
    assert "45.0 ± 55.9 (varies by split)" in winners_table([first, second, flat])


def test_the_interval_is_students():
    assert half_interval([1, 2, 3, 4, 5]) == pytest.approx(1.9632, abs=1e-4)
