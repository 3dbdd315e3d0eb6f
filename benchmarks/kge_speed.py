"""Times an epoch of RotH beside that of its authors' code, with their settings for WN18RR.

    python benchmarks/kge_speed.py WN18RR KGEMB

WN18RR holds train.txt, valid.txt and test.txt. KGEMB is a checkout of HazyResearch/KGEmb, whose
code this runs. Both get width 32, batches of 500, Adam, and 50 negatives with both ends random.
"""

import argparse
import runpy
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from timing import Work, describe, median_ms
from torch import Tensor

from lorentzgnn.models import RotH

WIDTH, BATCH, NEGATIVES, RATE = 32, 500, 50, 1e-3
CPU = torch.device("cpu")


def ours(triples: Tensor, nodes: int, relations: int, dtype: torch.dtype) -> Work:
    model = RotH(nodes, relations, WIDTH, num_negatives=NEGATIVES).to(dtype)
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)

    def epoch() -> None:
        for batch in triples[:, torch.randperm(triples.size(1))].split(BATCH, 1):
            optimizer.zero_grad()
            model.loss(*batch).backward()
            optimizer.step()

    return epoch


def theirs(triples: Tensor, nodes: int, relations: int, dtype: torch.dtype) -> Work:
    settings = argparse.Namespace(
        sizes=(nodes, relations, nodes),
        rank=WIDTH,
        dropout=0,
        gamma=0.0,
        dtype="double" if dtype == torch.float64 else "single",
        bias="learn",
        init_size=1e-3,
        multi_c=True,
    )
    model = import_module("models").RotH(settings)
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
    regularizer = import_module("optimizers.regularizers").N3(0.0)
    trainer = import_module("optimizers.kg_optimizer").KGOptimizer(
        model, regularizer, optimizer, BATCH, NEGATIVES, double_neg=True, verbose=False
    )
    return partial(trainer.epoch, triples.T.contiguous())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="WN18RR")
    parser.add_argument("peer", type=Path, metavar="KGEMB")
    parser.add_argument("--batches", type=int, default=20, help="to time in each of five turns")
    args = parser.parse_args()
    if not (args.peer / "models" / "hyperbolic.py").is_file():
        parser.error(f"{args.peer} is no checkout of KGEmb")
    sys.path.insert(0, str(args.peer))
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "knowledge_graph.py"))
    (train, *_), nodes, relations = example["load"](args.data)
    part = train[:, torch.randperm(train.size(1))[: args.batches * BATCH]]
    contenders: dict[str, Any] = {
        f"{name}, {dtype}": make(part, nodes, relations, dtype)
        for dtype in (torch.float32, torch.float64)
        for name, make in (("ours", ours), ("KGEmb", theirs))
    }
    print(f"{describe(CPU)}. Seconds for an epoch, from {part.size(1):,} of its triples:")
    with patch.object(Tensor, "cuda", lambda x: x):  # their code asks for a GPU
        for name, ms in median_ms(contenders, 5, CPU).items():
            print(f"{name}: {ms / 1000 * train.size(1) / part.size(1):.1f}")


if __name__ == "__main__":
    main()
