"""Complete a knowledge graph: python examples/knowledge_graph.py FOLDER

FOLDER has train.txt, valid.txt and test.txt, with a head, a relation and a tail on each line.
PyG's WordNet18RR downloads such files, into its folder raw.
"""

import argparse
import copy
import time
from pathlib import Path

import torch
from torch import Tensor

from lorentzgnn import BackendError, find_device
from lorentzgnn.io import read_rows
from lorentzgnn.models import AttH, RefH, RotH

MODELS = {"RotH": RotH, "RefH": RefH, "AttH": AttH}


def load(folder: Path) -> tuple[list[Tensor], int, int]:
    """Each split as ``[3, triples]``, and the numbers of entities and of relations.

    Each triple is there reversed too, under a relation of its own, so that heads are predicted.
    """
    nodes: dict[str, int] = {}
    relations: dict[str, int] = {}
    splits = []
    for name in ("train", "valid", "test"):
        rows: list[tuple[int, int, int]] = []
        for row in read_rows(folder / f"{name}.txt"):
            if len(row.cells) != 3:
                raise ValueError(f"{name}.txt, line {row.line}: expected head, relation and tail")
            head, tail = (nodes.setdefault(end, len(nodes)) for end in row.cells[::2])
            relation = 2 * relations.setdefault(row.cells[1], len(relations))
            rows += (head, relation, tail), (tail, relation + 1, head)
        splits.append(torch.tensor(rows).T)
    return splits, len(nodes), 2 * len(relations)


def main(argv: list[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="RotH", choices=list(MODELS))
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--lr", type=float, default=0.003)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-test", action="store_true", help="while choosing the settings")
    args = parser.parse_args(argv)
    try:
        device = find_device(args.device)
        splits, nodes, relations = load(args.folder)
        torch.manual_seed(0)
        model = MODELS[args.model](nodes, relations, args.width).to(device)
    except (BackendError, OSError, ValueError) as error:
        parser.error(str(error))
    train, valid, test = (split.to(device) for split in splits)
    heads, kinds, tails = torch.cat([train, valid, test], 1)
    optimizer = torch.optim.Adam(model.parameters(), args.lr, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)

    def score(triples: Tensor) -> tuple[float, float]:
        head, kind, tail = triples
        return model.test(head, kind, tail, log=False, known=(heads, kinds, tails))[1:]

    best, weights, started = 0.0, model.state_dict(), time.perf_counter()
    for epoch in range(1, args.epochs + 1):
        for batch in train[:, torch.randperm(train.size(1))].split(500, 1):
            optimizer.zero_grad()
            model.loss(*batch).backward()
            optimizer.step()
        schedule.step()
        if epoch % 10 == 0 or epoch == args.epochs:
            mrr, seconds = score(valid)[0], time.perf_counter() - started
            print(f"Epoch {epoch}: validation MRR {mrr:.4f}, after {seconds:.0f} s", flush=True)
            if mrr > best:
                best, weights = mrr, copy.deepcopy(model.state_dict())
    if args.no_test:
        return best
    model.load_state_dict(weights)
    mrr, hits = score(test)
    print(f"Filtered, at the best validation epoch: test MRR {mrr:.4f}, hits at 10 {hits:.4f}")
    return mrr


if __name__ == "__main__":
    main()
