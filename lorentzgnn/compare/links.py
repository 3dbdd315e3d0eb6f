"""Link prediction: encode the nodes, and score pairs by their distance."""

from typing import NamedTuple

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from lorentzgnn.nn import FermiDiracDecoder

from .cells import Cell
from .features import node_features
from .networks import Inputs, Network, adam
from .splits import link_split
from .training import Learner, Settings, finite

_VIEWS = 30


class View(NamedTuple):
    """What a model sees, and the edges that it is then asked to find."""

    x: Tensor
    edge_index: Tensor
    positives: Tensor


class LinkProblem:
    """A graph's split. No view holds a held-out edge, or features that depend on one."""

    def __init__(self, graph: Data, test: float = 0.10) -> None:
        self._graph = graph
        self.edges, self.non_edges = link_split(graph, test)
        self.whole = self._view(self.edges.train, self.edges.train)
        self.has_words = self.whole.x.is_sparse_csr
        self._views: dict[int, list[View]] = {1: [self.whole]}

    def _view(self, shown: Tensor, positives: Tensor) -> View:
        edge_index = to_undirected(shown, num_nodes=self._graph.num_nodes)
        return View(node_features(self._graph, edge_index), edge_index, positives)

    def views(self, folds: int) -> list[View]:
        """Views that each hide one fold of the training edges and ask for it; one fold hides none.

        A model that only ever predicts edges it can see is unprepared for a missing one.
        """
        if folds not in self._views:
            train, generator = self.edges.train, torch.Generator().manual_seed(0)
            deals = [
                torch.randperm(train.size(1), generator=generator) % folds
                for _ in range(_VIEWS // folds)
            ]
            self._views[folds] = [
                self._view(train[:, deal != fold], train[:, deal == fold])
                for deal in deals
                for fold in range(folds)
            ]
        return self._views[folds]


class LinkLearner(Learner):
    def __init__(self, cell: Cell, problem: LinkProblem, settings: Settings) -> None:
        self.problem = problem
        self.network = Network(cell, settings, problem.whole.x.size(1))
        self.decoder = FermiDiracDecoder(self.network.manifold, learnable=True)
        self.model = torch.nn.ModuleList([self.network, self.decoder])
        self.optimizer = adam(self.model, settings)
        self.views = problem.views(settings["folds"])
        self.inputs = [self.network.prepare(view.x, view.edge_index) for view in self.views]
        self.whole = self.network.prepare(problem.whole.x, problem.whole.edge_index)

    def _predict(
        self, inputs: Inputs, positives: Tensor, negatives: Tensor
    ) -> tuple[Tensor, Tensor]:
        logits = self.decoder(self.network(*inputs), torch.cat([positives, negatives], dim=1))
        return logits, (torch.arange(len(logits)) < positives.size(1)).float()

    def loss(self, step: int) -> Tensor:
        index = step % len(self.views)
        x, _, positives = self.views[index]
        # Any pair may be drawn: sparing the held-out edges would tell the model about them.
        negatives = torch.randint(len(x), (2, max(positives.size(1), len(x))))
        logits, labels = self._predict(self.inputs[index], positives, negatives)
        return functional.binary_cross_entropy_with_logits(logits, labels)

    def score(self, part: str) -> float:
        kinds = self.problem.edges, self.problem.non_edges
        pairs = [getattr(kind, part)[:, self.share] for kind in kinds]
        logits, labels = self._predict(self.whole, *pairs)
        return float(roc_auc_score(labels.numpy(), finite(logits).numpy()))
