"""Free embeddings of a graph, fitted for distortion or for reconstruction.

Nothing is held out: the question is how well a space can hold the graph.
"""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.utils import to_scipy_sparse_matrix

from lorentzgnn.manifolds._geoopt import geoopt
from lorentzgnn.metrics import hop_distances, ratio_distortion, reconstruction_map
from lorentzgnn.nn import HyperEmbedding

from .cells import Cell
from .layouts import first_layout
from .training import Learner, Settings, finite

MAX_EMBEDDED_NODES = 600
_NEGATIVES = 16  # of each kind, for each node
_BETAS = (0.9, 0.99)


def sample_hops(graph: Data, count: int = MAX_EMBEDDED_NODES) -> tuple[Tensor, Tensor]:
    """Nodes of the largest component, sampled if there are many, and the hops between them."""
    matrix = to_scipy_sparse_matrix(graph.edge_index, num_nodes=graph.num_nodes)
    components = connected_components(matrix, directed=False)[1]
    members = np.flatnonzero(components == np.bincount(components).argmax())
    chosen = np.random.default_rng(0).permutation(members)[:count]
    nodes = torch.from_numpy(np.sort(chosen))
    rows = [
        hop_distances(graph.edge_index, graph.num_nodes, sources=sources)[:, nodes]
        for sources in nodes.split(50)
    ]
    return nodes, torch.cat(rows).double()


class DistortionLearner(Learner):
    """Points moved by Riemannian Adam until their distances are a multiple of the hops."""

    def __init__(self, cell: Cell, hops: Tensor, settings: Settings) -> None:
        self.manifold = cell.make_manifold()
        # A larger radius at curvature -1 is the same as a stronger curvature.
        radius = min(settings["radius"], np.pi if cell.manifold == "sphere" else np.inf)
        hop_length = radius / hops.amax(1).min().item()
        layout = first_layout(settings["layout"], hops.numpy(), hop_length, cell.width)
        self.pairs = hops > 0
        self.inverse_lengths = torch.where(self.pairs, 1 / (hop_length * hops), 0)
        centres = self.manifold.from_euclidean(torch.from_numpy(layout))
        start = self.manifold.random_normal(*centres.shape, mean=centres, std=0.05 * hop_length)
        self.points = geoopt.ManifoldParameter(start, manifold=self.manifold)
        self.model = torch.nn.ParameterList([self.points])
        self.optimizer = geoopt.optim.RiemannianAdam([self.points], settings["lr"], _BETAS)

    def _ratios(self) -> Tensor:
        return self.manifold.cdist(self.points, self.points) * self.inverse_lengths

    def loss(self, step: int) -> Tensor:
        return functional.smooth_l1_loss(self._ratios(), self.pairs.double(), beta=0.02)

    def score(self, part: str) -> float:
        return -ratio_distortion(finite(self._ratios())[self.pairs].numpy())


class ReconstructionLearner(Learner):
    """Each neighbour competes with random and with near non-neighbours (Nickel and Kiela 2017)."""

    def __init__(self, cell: Cell, graph: Data, settings: Settings) -> None:
        self.manifold = cell.make_manifold()
        self.edge_index, self.settings = graph.edge_index, settings
        self.related = torch.eye(graph.num_nodes, dtype=torch.bool)
        self.related[tuple(self.edge_index)] = True
        self.nearest: Tensor | None = None
        # Plain Adam on vectors at the origin moves whole branches; Riemannian steps get stuck.
        self.model = HyperEmbedding(graph.num_nodes, cell.width, self.manifold).double()
        self.optimizer = torch.optim.Adam(self.model.parameters(), settings["lr"], _BETAS)

    def loss(self, step: int) -> Tensor:
        x = self.model()
        if step >= self.settings["random_steps"] and step % 10 == 0:
            chords = self.manifold.chords(x.detach(), x.detach()).masked_fill(self.related, np.inf)
            self.nearest = chords.topk(_NEGATIVES, largest=False).indices
        rivals = torch.randint(len(x), (len(x), 2 * _NEGATIVES))
        if self.nearest is not None:
            rivals[:, :_NEGATIVES] = self.nearest
        temperature = self.settings["temperature"]
        rival_points = x.index_select(0, rivals.flatten()).unflatten(0, rivals.shape)
        logits = -self.manifold.dist(x[:, None], rival_points) / temperature
        threat = logits.masked_fill(self.related.gather(1, rivals), -1e9).logsumexp(1)
        source, target = self.edge_index
        lengths = self.manifold.dist(x[source], x[target]) / temperature
        return functional.softplus(lengths + threat[source]).mean()

    def score(self, part: str) -> float:
        x = finite(self.model())
        return reconstruction_map(x, self.edge_index, self.manifold, directed=True)
