"""Classify papers in a graph of papers and words: python examples/heterogeneous.py --root data"""

import argparse

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import to_hetero

from lorentzgnn import Lorentz, Manifold, nn


def papers_and_words(cora: Data) -> HeteroData:
    """Cora, with each word of its vocabulary as a node, linked to the papers that use it."""
    graph, uses = HeteroData(), cora.x.nonzero().T
    graph["paper"].x = cora.x.to_sparse()
    graph["word"].x = torch.eye(cora.num_features).to_sparse()
    graph["paper", "cites", "paper"].edge_index = cora.edge_index
    graph["paper", "uses", "word"].edge_index = uses
    graph["word", "occurs_in", "paper"].edge_index = uses.flip(0)
    return graph


class Net(torch.nn.Module):
    """Written for one kind of node and edge; ``to_hetero`` copies its layers for each kind."""

    def __init__(self, classes: int, manifold: Manifold, width: int = 32) -> None:
        super().__init__()
        self.dropout, self.lin = nn.FastDropout(0.6), nn.FastLinear(-1, width)
        self.to_manifold = nn.ToManifold(manifold)
        self.conv1 = nn.HyperConv(width, width, manifold)
        self.conv2 = nn.HyperConv(width, width, manifold, act="relu", dropout=0.6)
        self.head = nn.HyperMLR(width, classes, manifold)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.to_manifold(self.lin(self.dropout(x)))
        return self.head(self.conv2(self.conv1(x, edge_index), edge_index))


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="where Cora is, or is downloaded to")
    parser.add_argument("--epochs", type=int, default=100)
    args = parser.parse_args(argv)
    torch.manual_seed(0)

    dataset = Planetoid(args.root, "Cora")
    cora, graph = dataset[0], papers_and_words(dataset[0])
    manifold = Lorentz(learnable=True)
    model = to_hetero(Net(dataset.num_classes, manifold), graph.metadata(), aggr="mean")
    nn.share_manifold(model, manifold)  # to_hetero gave each copy a curvature of its own
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-3)

    def classify(training: bool) -> Tensor:
        with torch.set_grad_enabled(training):
            return model.train(training)(graph.x_dict, graph.edge_index_dict)["paper"]

    history = []
    for _ in range(args.epochs):
        optimizer.zero_grad()
        F.cross_entropy(classify(True)[cora.train_mask], cora.y[cora.train_mask]).backward()
        optimizer.step()
        right = (classify(False).argmax(1) == cora.y).float()
        history.append([right[mask].mean().item() for mask in (cora.val_mask, cora.test_mask)])

    validation, test = max(history, key=lambda scores: scores[0])
    print(f"Accuracy at the best validation epoch: validation {validation:.3f}, test {test:.3f}")
    return test


if __name__ == "__main__":
    main()
