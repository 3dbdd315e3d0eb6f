"""Predict the held-out edges of a graph: python examples/link_prediction.py --root data"""

import argparse

import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.transforms import RandomLinkSplit

from lorentzgnn.datasets import Airport, Disease
from lorentzgnn.models import HyperGNN
from lorentzgnn.nn import FermiDiracDecoder

DATASETS = {"disease": Disease, "airport": Airport}


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="where the dataset is, or is downloaded to")
    parser.add_argument("--dataset", default="disease", choices=DATASETS)
    parser.add_argument("--manifold", default="lorentz", help="lorentz, poincare or euclidean")
    parser.add_argument("--epochs", type=int, default=500)
    args = parser.parse_args(argv)
    seed_everything(0)

    split = RandomLinkSplit(0.05, 0.1, is_undirected=True, add_negative_train_samples=False)
    train, validation, test = split(DATASETS[args.dataset](args.root)[0])
    encoder = HyperGNN(train.num_features, 16, 2, manifold=args.manifold)
    decoder = FermiDiracDecoder(encoder.manifold)
    optimizer = torch.optim.Adam(encoder.parameters(), lr=0.005)

    def auc(points: Tensor, held_out: Data) -> float:
        return roc_auc_score(held_out.edge_label, decoder(points, held_out.edge_label_index))

    history, links = [], train.edge_label_index
    for _ in range(args.epochs):
        # Messages pass along the training edges alone, also when the held-out ones are scored.
        points = encoder.encode(train.x, train.edge_index)
        history.append((auc(points.detach(), validation), auc(points.detach(), test)))
        random_pairs = torch.randint_like(links, train.num_nodes)
        loss = F.softplus(-decoder(points, links)) + F.softplus(decoder(points, random_pairs))
        optimizer.zero_grad()
        loss.mean().backward()
        optimizer.step()

    best, result = max(history, key=lambda scores: scores[0])
    print(f"ROC AUC at the best validation epoch: validation {best:.3f}, test {result:.3f}")
    return result


if __name__ == "__main__":
    main()
