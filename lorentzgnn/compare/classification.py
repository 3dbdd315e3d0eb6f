"""Classifying the nodes of one graph, and whole graphs."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Batch, Data, Dataset

from lorentzgnn.nn import HyperMLR, global_centroid_pool

from .cells import Cell
from .features import node_features
from .networks import Network, adam
from .splits import Split, fold_split, node_split
from .training import Learner, Settings, finite

_BATCH_SIZE = 64


def _accuracy(logits: Tensor, labels: Tensor) -> float:
    return (finite(logits).argmax(1) == labels).double().mean().item()


class NodeProblem(NamedTuple):
    x: Tensor
    edge_index: Tensor
    y: Tensor
    split: Split
    steps: int | None = None  # if not the task's usual number

    @property
    def has_words(self) -> bool:
        return self.x.is_sparse_csr


def node_problem(graph: Data, index: int) -> NodeProblem:
    x = node_features(graph, graph.edge_index)
    split, steps = node_split(graph, index), graph.get("node_steps")
    return NodeProblem(x, graph.edge_index, graph.y, split, steps)


class NodeLearner(Learner):
    def __init__(self, cell: Cell, problem: NodeProblem, settings: Settings) -> None:
        self.y, self.split = problem.y, problem.split
        self.model = network = Network(cell, settings, problem.x.size(1), int(self.y.max()) + 1)
        self.optimizer = adam(network, settings)
        self.inputs = network.prepare(problem.x, problem.edge_index)

    def loss(self, step: int) -> Tensor:
        nodes = self.split.train
        return functional.cross_entropy(self.model(*self.inputs)[nodes], self.y[nodes])

    def score(self, part: str) -> float:
        nodes = getattr(self.split, part)[self.share]
        return _accuracy(self.model(*self.inputs)[nodes], self.y[nodes])


class GraphProblem(NamedTuple):
    train: list[Batch]
    validation: Batch
    test: Batch
    classes: int


def graph_problem(collection: Dataset, fold: int) -> GraphProblem:
    train, validation, test = fold_split(collection.y, fold)
    *batches, validation, test = (
        Batch.from_data_list(list(collection[indices]))
        for indices in (*train.tensor_split(-(-len(train) // _BATCH_SIZE)), validation, test)
    )
    return GraphProblem(batches, validation, test, collection.num_classes)


class GraphLearner(Learner):
    """An encoder, each graph's centroid (in flat space, its mean) and a linear classifier."""

    def __init__(self, cell: Cell, problem: GraphProblem, settings: Settings) -> None:
        self.problem = problem
        self.network = Network(cell, settings, problem.test.num_features)
        self.head = HyperMLR(cell.width, problem.classes, self.network.manifold)
        self.model = torch.nn.ModuleList([self.network, self.head])
        self.optimizer = adam(self.model, settings)
        self.inputs = {
            id(batch): self.network.prepare(batch.x, batch.edge_index)
            for batch in (*problem.train, problem.validation, problem.test)
        }

    def _predict(self, batch: Batch) -> Tensor:
        points = self.network(*self.inputs[id(batch)])
        return self.head(
            global_centroid_pool(points, batch.batch, self.network.manifold, len(batch))
        )

    def loss(self, step: int) -> Tensor:
        batch = self.problem.train[step % len(self.problem.train)]
        return functional.cross_entropy(self._predict(batch), batch.y)

    def score(self, part: str) -> float:
        batch = getattr(self.problem, part)
        return _accuracy(self._predict(batch), batch.y)
