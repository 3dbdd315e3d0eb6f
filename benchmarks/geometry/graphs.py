"""The benchmark's graphs, by name."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, Dataset
from torch_geometric.datasets import Planetoid, TUDataset, WebKB
from torch_geometric.utils import remove_self_loops, to_undirected

from lorentzgnn import datasets
from lorentzgnn.compare.classification import graph_problem, node_problem
from lorentzgnn.compare.embedding import sample_hops
from lorentzgnn.compare.links import LinkProblem
from lorentzgnn.compare.splits import FOLDS

GENERATED: dict[str, Callable[[], Data]] = {
    "synthetic-tree": lambda: datasets.balanced_tree(3, 4),
    "synthetic-thinned-grid": lambda: datasets.thinned_grid(11, 11, 0.15),
    "synthetic-grid": lambda: datasets.grid(11, 11),
    "synthetic-large-tree": lambda: datasets.balanced_tree(3, 6),
    "synthetic-large-grid": lambda: datasets.grid(33, 33),
}
EDGE_LISTS = {
    "balanced-tree": "edge_lists/smalltree.edges",
    "phylogeny": "edge_lists/phylo_tree.edges",
    "diseasome": "edge_lists/bio-diseasome.edges",
    "wordnet": "edge_lists/wordnet.edges",
    "mammals": "wordnet_mammals/mammal_closure.csv",
}
_FACEBOOK_KEYS = ("edges", "feature_index", "label")
WEB_PAGES = ("cornell", "texas")


@cache
def load_graph(name: str, folder: Path) -> Data:
    """A single graph. All are undirected except ``mammals``, a taxonomy's closure."""
    if name in GENERATED:
        graph = GENERATED[name]()
        graph.x = datasets.smooth_features(graph, 16)
    elif name in EDGE_LISTS:
        graph = datasets.read_edge_list(folder / EDGE_LISTS[name], directed=name == "mammals")
    elif name in WEB_PAGES:
        graph = WebKB(str(folder), name)[0]
        graph.edge_index = to_undirected(remove_self_loops(graph.edge_index)[0])
    elif name == "cora":
        graph = Planetoid(str(folder), "Cora")[0]
    elif name == "facebook":
        graph = _facebook(folder / "facebook_page_page.npz")
    else:
        graph = {"disease": datasets.Disease, "airport": datasets.Airport}[name](folder)[0]
    if name in ("cora", *WEB_PAGES):
        graph.x = graph.x.to_sparse_csr()
    if name == "airport":  # the papers add degrees; and every model is still learning at 200 steps
        graph.with_degrees, graph.node_steps = True, 1500
    return graph


def _facebook(path: Path) -> Data:
    with np.load(path) as arrays:
        edges, words, y = (torch.from_numpy(arrays[key]).long() for key in _FACEBOOK_KEYS)
    words = (words if len(words) == 2 else words.T).unique(dim=1)
    x = torch.sparse_coo_tensor(words, torch.ones(words.size(1)), check_invariants=True)
    edge_index = to_undirected(remove_self_loops(edges.T)[0])
    return Data(x.to_sparse_csr(), edge_index, y=y, num_nodes=len(y))


@cache
def load_collection(name: str, folder: Path) -> Dataset:
    """Many small graphs, each with a class."""
    return TUDataset(str(folder), name.upper())


@cache
def load_problems(task: str, dataset: str, folder: Path) -> list[Any]:
    """What the task's learner takes, for each split. Every model gets these same objects."""
    if task == "graph":
        return [graph_problem(load_collection(dataset, folder), fold) for fold in range(FOLDS)]
    graph = load_graph(dataset, folder)
    if task == "node":
        return [node_problem(graph, index) for index in range(FOLDS if dataset in WEB_PAGES else 1)]
    if task == "link":
        return [LinkProblem(graph)]
    return [sample_hops(graph)[1] if task == "distortion" else graph]
