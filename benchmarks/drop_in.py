"""The drop-in models against their PyG twins, under one ordinary script, with no tuning.

    python benchmarks/drop_in.py --data GRAPHS [--only 'Cora.*GCN'] [--seeds 10]

GRAPHS holds Cora, texas, cornell, MUTAG and PROTEINS as PyG downloads them. Both models of a pair
get the same seed, and so the same first weights. The epoch is chosen on validation.
"""

import argparse
import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.datasets import Planetoid, TUDataset, WebKB
from torch_geometric.nn import GAT, GCN, GIN, GraphSAGE, global_add_pool
from workloads.graphs import from_pyg

from lorentzgnn.models import HyperGAT, HyperGCN, HyperGIN, HyperGraphSAGE

PAIRS = {
    "GCN": (HyperGCN, GCN),
    "GraphSAGE": (HyperGraphSAGE, GraphSAGE),
    "GAT": (HyperGAT, GAT),
    "GIN": (HyperGIN, GIN),
}
Scores = tuple[float, float]  # on validation and on test


def fit(
    model: torch.nn.Module, logits: Callable[[], Tensor], y: Tensor, masks: Any, epochs: int
) -> Scores:
    optimizer, history = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4), []
    train, valid, test = masks
    for _ in range(epochs):
        model.train()
        optimizer.zero_grad()
        F.cross_entropy(logits()[train], y[train]).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            right = 100.0 * (logits().argmax(1) == y)
        history.append((right[valid].mean().item(), right[test].mean().item()))
    return max(history, key=lambda scores: scores[0])


def on_nodes(data: Any, normalized: bool, kind: Any, seed: int, args: argparse.Namespace) -> Scores:
    x = F.normalize(data.x, 1) if normalized else data.x
    masks = [data[f"{name}_mask"] for name in ("train", "val", "test")]
    masks = [mask if mask.dim() == 1 else mask[:, seed % mask.size(1)] for mask in masks]
    model = kind(x.size(1), args.width, 2, int(data.y.max()) + 1, dropout=0.5)
    return fit(model, lambda: model(x, data.edge_index), data.y, masks, args.epochs)


def on_graphs(data: Any, kind: Any, seed: int, args: argparse.Namespace) -> Scores:
    part = torch.randperm(data.num_graphs) % 5
    model = kind(data.x.size(1), args.width, 3, int(data.y.max()) + 1, dropout=0.5)

    def logits() -> Tensor:
        return global_add_pool(model(data.x, data.edge_index), data.batch)

    return fit(model, logits, data.y, (part > 1, part == 1, part == 0), args.epochs)


def tasks(data: Path) -> Iterator[tuple[str, str, Callable[..., Scores]]]:
    for kind, name in ((Planetoid, "Cora"), (WebKB, "texas"), (WebKB, "cornell")):
        graph = from_pyg(kind, data, name)[0]
        for normalized, features in ((False, "raw"), (True, "row-normalised")):
            for pair in PAIRS:
                yield f"{name}, {features}", pair, partial(on_nodes, graph, normalized)
    for name in ("MUTAG", "PROTEINS"):
        graphs = Batch.from_data_list(list(from_pyg(TUDataset, data, name)))
        yield name, "GIN", partial(on_graphs, graphs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="GRAPHS")
    parser.add_argument("--only", default="", help="a regular expression for 'graph | model'")
    for name, default in (("seeds", 10), ("epochs", 200), ("width", 32)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-test", action="store_true", help="report validation accuracy")
    args = parser.parse_args()
    if args.seeds < 2 or not args.data.is_dir():
        parser.error("--seeds must be at least 2, and --data a folder")
    print("| Graph | Model | Ours | PyG | Difference ± its standard error |\n|---|---|---|---|---|")
    for name, pair, run in tasks(args.data):
        if not re.search(args.only, f"{name} | {pair}"):
            continue
        ours, theirs = [], []  # type: ignore[var-annotated]
        for seed in range(args.seeds):
            for kind, scores in zip(PAIRS[pair], (ours, theirs), strict=True):
                torch.manual_seed(seed)
                scores.append(run(kind, seed, args)[0 if args.no_test else 1])
        gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
        means = " | ".join(f"{statistics.mean(x):.1f}" for x in (ours, theirs))
        error = statistics.stdev(gaps) / args.seeds**0.5
        print(
            f"| {name} | {pair} | {means} | {statistics.mean(gaps):+.1f} ± {error:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
