"""Classify molecules or proteins: python examples/graph_classification.py --root data"""

import argparse

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader

from lorentzgnn.models import HyperGNN
from lorentzgnn.nn import HyperMLR, HyperTransformerLayer, global_centroid_pool


class GraphClassifier(torch.nn.Module):
    """Convs for each node's surroundings, attention over its whole graph, then the centroid."""

    def __init__(self, features: int, classes: int, manifold: str, width: int = 32) -> None:
        super().__init__()
        self.gnn = HyperGNN(features, width, 3, manifold=manifold, residual=True)
        self.attention = HyperTransformerLayer(width, self.gnn.manifold, heads=2)
        self.head = HyperMLR(width, classes, self.gnn.manifold)

    def forward(self, graphs: Batch) -> Tensor:
        x = self.gnn.encode(graphs.x, graphs.edge_index)
        x = self.attention(x, graphs.batch, len(graphs))
        return self.head(global_centroid_pool(x, graphs.batch, self.gnn.manifold, len(graphs)))

    @torch.no_grad()
    def accuracy(self, graphs: Batch) -> float:
        return (self.eval()(graphs).argmax(1) == graphs.y).float().mean().item()


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="where the dataset is, or is downloaded to")
    parser.add_argument("--dataset", default="PROTEINS", help="a TUDataset with node features")
    parser.add_argument("--manifold", default="lorentz", help="lorentz, poincare or euclidean")
    parser.add_argument("--epochs", type=int, default=30)
    args = parser.parse_args(argv)
    torch.manual_seed(0)

    dataset = TUDataset(args.root, args.dataset).shuffle()
    loader = DataLoader(dataset[:0.6], batch_size=32, shuffle=True)
    held_out = [Batch.from_data_list(part) for part in (dataset[0.6:0.8], dataset[0.8:])]
    model = GraphClassifier(dataset.num_features, dataset.num_classes, args.manifold)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)

    history = []
    for _ in range(args.epochs):
        for graphs in loader:
            optimizer.zero_grad()
            F.cross_entropy(model.train()(graphs), graphs.y).backward()
            optimizer.step()
        history.append([model.accuracy(graphs) for graphs in held_out])

    validation, test = max(history, key=lambda scores: scores[0])
    print(f"Accuracy at the best validation epoch: validation {validation:.3f}, test {test:.3f}")
    return test


if __name__ == "__main__":
    main()
