"""Train on mini-batches in several processes, on one machine or many:

torchrun --standalone --nproc-per-node 2 examples/distributed.py --root data
"""

import argparse
import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.utils import k_hop_subgraph

from lorentzgnn import BackendError, find_device
from lorentzgnn.models import HyperGNN

LAYERS = 2


def surroundings(data: Data, seeds: torch.Tensor) -> Data:
    """All that the seeds' logits depend on. With pyg-lib, ``NeighborLoader`` samples from it."""
    nodes, edge_index, position, _ = k_hop_subgraph(
        seeds, LAYERS, data.edge_index, relabel_nodes=True, num_nodes=data.num_nodes
    )
    return Data(data.x[nodes], edge_index, y=data.y[seeds], seeds=position)


def load_cora(root: str) -> Planetoid:
    """One process of each machine downloads, while the others wait."""
    if os.environ["LOCAL_RANK"] == "0":
        Planetoid(root, "Cora")
    dist.barrier()
    return Planetoid(root, "Cora")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="where Cora is, or is downloaded to")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--batch-size", type=int, default=35, help="nodes in each process")
    parser.add_argument("--cuda", action="store_true", help="give each process a GPU")
    args = parser.parse_args(argv)
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this script with torchrun")
    try:
        device = find_device(f"cuda:{os.environ['LOCAL_RANK']}" if args.cuda else "cpu")
    except BackendError as error:
        parser.error(str(error))
    if args.cuda:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if args.cuda else "gloo")
    torch.manual_seed(dist.get_rank())  # for dropout; the weights are copied from rank 0

    dataset = load_cora(args.root)
    data = dataset[0]
    train_nodes = data.train_mask.nonzero().flatten()
    sampler: DistributedSampler[int] = DistributedSampler(train_nodes)
    loader = DataLoader(train_nodes, args.batch_size, sampler=sampler)
    gnn = HyperGNN(data.num_features, 32, LAYERS, dataset.num_classes, dropout=0.7).to(device)
    model = DistributedDataParallel(gnn)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=0.06)

    for epoch in range(args.epochs):
        sampler.set_epoch(epoch)
        for seeds in loader:
            batch = surroundings(data, seeds).to(device)
            optimizer.zero_grad()
            F.cross_entropy(model(batch.x, batch.edge_index)[batch.seeds], batch.y).backward()
            optimizer.step()

    if dist.get_rank() == 0:
        data = data.to(device)
        with torch.no_grad():
            right = (gnn.eval()(data.x, data.edge_index).argmax(1) == data.y).float()
        validation, test = right[data.val_mask].mean(), right[data.test_mask].mean()
        print(f"Accuracy after the last epoch: validation {validation:.3f}, test {test:.3f}")
    del model  # if it outlives the process group, freeing it can deadlock with gloo's threads
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
