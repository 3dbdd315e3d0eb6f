"""Classify the papers of a citation graph: python examples/node_classification.py --root data"""

import argparse

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid

from lorentzgnn import BackendError, find_device
from lorentzgnn.models import HyperGNN


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="where the dataset is, or is downloaded to")
    parser.add_argument("--dataset", default="Cora", choices=["Cora", "CiteSeer", "PubMed"])
    parser.add_argument("--manifold", default="lorentz", help="lorentz, poincare or euclidean")
    parser.add_argument("--conv", default="sage", help="hyper, sage, attention or tangent")
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args(argv)
    try:
        device = find_device(args.device)
    except BackendError as error:
        parser.error(f"--device: {error}")
    torch.manual_seed(0)

    dataset = Planetoid(args.root, args.dataset)
    data = dataset[0].to(device)
    x = data.x.to_sparse()  # bags of words are mostly zeros
    model = HyperGNN(
        dataset.num_features,
        16,
        num_layers=1,
        out_channels=dataset.num_classes,
        manifold=args.manifold,
        conv=args.conv,
        dropout=0.7,
        residual=True,
        diffusion_steps=10,
        head="mlr",
    ).to(device)
    matrices = [parameter for parameter in model.parameters() if parameter.dim() > 1]
    others = [parameter for parameter in model.parameters() if parameter.dim() <= 1]
    optimizer = torch.optim.Adam(others, lr=0.01)
    optimizer.add_param_group({"params": matrices, "weight_decay": 0.02})

    history = []
    for _ in range(args.epochs):
        optimizer.zero_grad()
        logits = model.train()(x, data.edge_index)
        F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (model.eval()(x, data.edge_index).argmax(1) == data.y).float()
        history.append((right[data.val_mask].mean().item(), right[data.test_mask].mean().item()))

    validation, test = max(history, key=lambda scores: scores[0])
    print(f"Accuracy at the best validation epoch: validation {validation:.3f}, test {test:.3f}")
    return test


if __name__ == "__main__":
    main()
