"""Train on parts of a graph of ten million edges: python examples/mini_batches.py

The graph is synthetic: a node's features hint at its class, and most of its neighbours share it.
"""

import argparse
import time

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import RandomNodeLoader

from lorentzgnn import BackendError, find_device
from lorentzgnn.models import HyperGNN

CLASSES, FEATURES, DEGREE = 8, 32, 10


def planted_classes(nodes: int) -> Data:
    """Node i has the class i % CLASSES. One node in ten is held out."""
    y, links = torch.arange(nodes) % CLASSES, nodes * DEGREE // 2
    source, anywhere = torch.randint(nodes, (2, links))
    alike = CLASSES * torch.randint(nodes // CLASSES, (links,)) + y[source]
    edges = torch.stack([source, torch.where(torch.rand(links) < 0.8, alike, anywhere)])
    x = 0.05 * torch.randn(CLASSES, FEATURES)[y] + 0.2 * torch.randn(nodes, FEATURES)
    return Data(x, torch.cat([edges, edges.flip(0)], 1), y=y, train_mask=torch.rand(nodes) < 0.9)


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000, help="with ten edges each")
    parser.add_argument("--parts", type=int, default=8, help="batches in an epoch")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args(argv)
    if args.parts < 1 or args.nodes < 100 * args.parts:
        parser.error("--parts must be at least 1, and --nodes at least 100 for each part")
    try:
        device = find_device(args.device)
    except BackendError as error:
        parser.error(f"--device: {error}")
    torch.manual_seed(0)

    data = planted_classes(args.nodes)
    loader = RandomNodeLoader(data, args.parts, shuffle=True)  # or, with pyg-lib, NeighborLoader
    model = HyperGNN(FEATURES, 32, num_layers=2, out_channels=CLASSES).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for epoch in range(1, args.epochs + 1):
        started = time.perf_counter()
        for batch in loader:  # each is a new graph, which the first conv sorts for all of them
            batch = batch.to(device)
            optimizer.zero_grad()
            logits = model(batch.x, batch.edge_index)
            loss = F.cross_entropy(logits[batch.train_mask], batch.y[batch.train_mask])
            loss.backward()
            optimizer.step()
        print(f"Epoch {epoch}: loss {loss.item():.3f}, {time.perf_counter() - started:.1f} s")

    data = data.to(device)
    with torch.no_grad():  # with no gradients to keep, the whole graph fits
        right = model.eval()(data.x, data.edge_index).argmax(1) == data.y
    accuracy = right[~data.train_mask].float().mean().item()
    print(f"Held-out accuracy, on a synthetic graph of {data.num_edges:,} edges: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    main()
