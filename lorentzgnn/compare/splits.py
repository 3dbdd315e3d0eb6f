"""Disjoint, seeded splits of edges, nodes and graphs."""

from typing import NamedTuple

import torch
from sklearn.model_selection import StratifiedKFold, train_test_split
from torch import Tensor
from torch_geometric.data import Data

from lorentzgnn.io import InputError

FOLDS = 10


class Split(NamedTuple):
    train: Tensor
    validation: Tensor
    test: Tensor


def random_split(count: int, validation: float, test: float, seed: int = 0) -> Split:
    """Deal the indices below ``count`` into three parts."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    held_out = [round(validation * count), round(test * count)]
    return Split(*order.split([count - sum(held_out), *held_out]))


def node_split(graph: Data, index: int) -> Split:
    """The graph's published split of that index, or 70/15/15 if it has none."""
    if "train_mask" not in graph:
        return random_split(graph.num_nodes, 0.15, 0.15, seed=index)
    masks = (graph.train_mask, graph.val_mask, graph.test_mask)
    return Split(*(mask.view(len(mask), -1)[:, index].nonzero()[:, 0] for mask in masks))


def fold_split(labels: Tensor, index: int) -> Split:
    """One stratified fold as the test set, and a ninth of the rest as the validation set."""
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(labels, labels)
    rest, test = list(folds)[index]
    train, validation = train_test_split(
        rest, test_size=len(test), stratify=labels[rest], random_state=0
    )
    return Split(*map(torch.from_numpy, (train, validation, test)))


def link_split(graph: Data, test: float = 0.10) -> tuple[Split, Split]:
    """Edges, each listed once, and as many distinct non-edges, as ``[2, E]``; 5% validate."""
    count = graph.num_nodes
    edges = graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]]
    generator = torch.Generator().manual_seed(0)
    pairs = torch.randint(count, (2, 4 * edges.size(1)), generator=generator).sort(dim=0).values
    keys = (pairs[0] * count + pairs[1])[pairs[0] != pairs[1]].unique()
    keys = keys[~torch.isin(keys, edges[0] * count + edges[1])]
    if len(keys) < edges.size(1):
        raise InputError("the graph is too dense to give a non-edge for each edge")
    keys = keys[torch.randperm(len(keys), generator=generator)]
    non_edges = torch.stack([keys // count, keys % count])
    parts = random_split(edges.size(1), 0.05, test)
    return Split(*(edges[:, p] for p in parts)), Split(*(non_edges[:, p] for p in parts))
