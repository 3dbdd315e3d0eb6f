"""The benchmark's graphs, by name."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch_geometric.data import Data, Dataset
from torch_geometric.datasets import Planetoid, TUDataset, WebKB
from torch_geometric.utils import remove_self_loops, to_undirected

from lorentzgnn import datasets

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
    "mammals": "wordnet_mammals/mammal_closure.csv",
}
WEB_PAGES = ("cornell", "texas")
BAGS_OF_WORDS = ("cora", *WEB_PAGES)
_MAX_DEGREE = 5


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
    else:
        graph = {"disease": datasets.Disease, "airport": datasets.Airport}[name](folder)[0]
    graph.name = name
    return graph


@cache
def load_collection(name: str, folder: Path) -> Dataset:
    """Many small graphs, each with a class."""
    return TUDataset(str(folder), name.upper())


def node_features(graph: Data, edge_index: Tensor) -> Tensor:
    """The input of every model when only ``edge_index`` is known.

    Bags of words are sparse and other features are standardised. Airport gains a one-hot degree,
    as in the papers that use it.
    """
    if graph.name in BAGS_OF_WORDS:
        return graph.x.to_sparse_csr()
    x = (graph.x - graph.x.mean(0)) / graph.x.std(0)
    if graph.name != "airport":
        return x
    degrees = edge_index[0].bincount(minlength=len(x)).clamp(max=_MAX_DEGREE)
    return torch.cat([x, torch.eye(_MAX_DEGREE + 1)[degrees]], dim=1)
