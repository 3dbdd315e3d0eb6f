"""Times a training step of HL-Net on real features, against a padded dense baseline.

    python benchmarks/hlnet_speed.py DATA [--quick] [--device cuda]

DATA is as for ``hypervd_speed.py``. Both run forward, loss, backward and Adam on the same videos.
The baseline runs on the whole batch, as the authors' code does, and on the shards that we use.
"""

from pathlib import Path

import numpy as np
import torch
from hlnet_dense import dense_logits, dense_loss
from hypervd_dense import pad
from hypervd_speed import Footage, bare_matmuls, parse_arguments
from timing import Work, describe, median_ms

from lorentzgnn.ops import linear
from lorentzgnn_hypervd import HLNet
from lorentzgnn_hypervd.data.loader import Batch
from lorentzgnn_hypervd.settings import TrainSettings


def our_step(released: Path, shards: list[Batch], labels: torch.Tensor) -> Work:
    model = HLNet.load(released).to(labels.device).train()
    optimizer = torch.optim.Adam(model.parameters(), lr=0, fused=True)  # the weights stay real

    def step() -> None:
        for shard in shards:
            model.loss(*shard, labels[: len(shard.ptr) - 1]).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def dense_step(released: Path, shards: list[Batch], labels: torch.Tensor) -> Work:
    stored = torch.load(released, weights_only=True, map_location=labels.device)
    weights = {name: weight.requires_grad_() for name, weight in stored.items()}
    optimizer = torch.optim.Adam(weights.values(), lr=0, fused=True)
    inputs = [(pad(torch.cat([v, a], dim=1), ptr), ptr.diff()) for v, a, ptr in shards]

    def step() -> None:
        for features, lengths in inputs:
            logits = dense_logits(weights, features, lengths, dropout=0.6)
            dense_loss(*logits, lengths, labels[: len(lengths)]).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def main() -> None:
    args = parse_arguments(__doc__, "hlnet_pretrained.pkl")
    footage, settings = Footage(args.data, args.device), TrainSettings()
    videos = 2 if args.quick else settings.batch_size
    lengths = np.random.default_rng(0).choice(footage.test_lengths, videos)
    lengths = lengths.clip(max=settings.max_snippets)
    whole = footage.cut(lengths.tolist())
    footage.position = 0
    shards = [footage.cut(part.tolist()) for part in np.array_split(lengths, settings.shards)]
    labels = (torch.arange(videos, device=args.device) % 2).float()
    joined = [Batch(torch.cat([v, a], dim=1), None, ptr) for v, a, ptr in shards]
    contenders = {
        "its linear layers alone": bare_matmuls(
            HLNet().to(args.device), joined, linear, backward=True
        ),
        "HL-Net": our_step(args.checkpoint, shards, labels),
        "padded dense": dense_step(args.checkpoint, [whole], labels),
        "padded dense, in shards": dense_step(args.checkpoint, shards, labels),
    }
    times = median_ms(contenders, args.repeats, args.device)
    print(f"{describe(args.device)}, {torch.get_num_threads()} thread(s)")
    print(f"A training step, {videos} videos, {lengths.sum():,} snippets: median ms (ratio)\n")
    for name, ms in times.items():
        print(f"| {name} | {ms:,.0f} ({ms / times['HL-Net']:.2f}) |")


if __name__ == "__main__":
    main()
