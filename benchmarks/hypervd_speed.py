"""Times HyperVD on real features, against its bare matmuls and a padded dense baseline.

    python benchmarks/hypervd_speed.py DATA [--quick] [--device cuda]

DATA holds XD-Violence features; a few videos are enough. Videos of the test set's lengths are cut
from them. The lengths come from DATA/test_lengths.csv if there is one, or else from the test
features. Features are in memory before the clock starts.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from hypervd_dense import dense_logits, dense_loss, pad
from timing import Work, median_ms, working_device
from torch import Tensor

from lorentzgnn.io import read_table
from lorentzgnn.ops import linear
from lorentzgnn_hypervd import HyperVD, mil_loss
from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.checks import inspect_features
from lorentzgnn_hypervd.data.loader import Batch, Clip, PackedSamples, sample_length, whole_crops
from lorentzgnn_hypervd.errors import Problems
from lorentzgnn_hypervd.evaluation.scoring import BATCH_ROWS, group_by_rows
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.settings import Timing, TrainSettings

LONG_VIDEO = 7000


class Footage:
    """Real snippets, end to end, from which videos of any length are cut."""

    def __init__(self, data: Path, device: torch.device) -> None:
        problems = Problems()
        catalog = Catalog.read(data, None, Timing(), problems)
        inspect_features(catalog, problems)
        problems.settle()
        table = data / "test_lengths.csv"
        self.test_lengths = [video.snippets for video in catalog.split("test")]
        if table.exists():
            self.test_lengths = [int(row["snippets"]) for _, row in read_table(table, ["snippets"])]
        videos = catalog.videos[:40]
        samples = sorted(whole_crops(videos), key=lambda sample: sample[0].crop)
        rows = PackedSamples(videos, audio=True)[samples]
        assert isinstance(rows, Batch) and rows.audio is not None
        self.visual, self.audio, self.device, self.position = rows.visual, rows.audio, device, 0

    def cut(self, lengths: Sequence[int]) -> Batch:
        rows = (self.position + torch.arange(sum(lengths))) % len(self.visual)
        self.position += sum(lengths)
        ptr = torch.tensor([0, *lengths]).cumsum(0)
        return Batch(self.visual[rows], self.audio[rows], ptr).to(self.device)


def bare_matmuls(
    model: torch.nn.Module, batches: list[Batch], matmul: Callable[..., Tensor], *, backward: bool
) -> Work:
    """The floor: each linear layer's products on the unpadded rows, and nothing else."""
    first, *others = (weight for weight in model.parameters() if weight.dim() == 2)
    rows = max(len(batch.visual) for batch in batches)
    inputs = [first.new_empty(rows, weight.size(1)).normal_() for weight in others]
    gradients = [first.new_empty(rows, weight.size(0)).normal_() for weight in (first, *others)]

    def work() -> None:
        for batch in batches:
            count = len(batch.visual)
            xs = [batch.visual, *(x[:count].requires_grad_(backward) for x in inputs)]
            for x, weight, gradient in zip(xs, (first, *others), gradients, strict=True):
                with torch.set_grad_enabled(backward):
                    out = matmul(x, weight, None)
                if backward:
                    wanted = [weight, x] if x.requires_grad else [weight]
                    torch.autograd.grad(out, wanted, gradient[:count])

    return work


def floors(model: HyperVD, batches: list[Batch], *, backward: bool) -> dict[str, Work]:
    return {
        "floor": bare_matmuls(model, batches, F.linear, backward=backward),
        "floor, library matmul": bare_matmuls(model, batches, linear, backward=backward),
    }


def padded(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    assert batch.audio is not None
    lengths = batch.ptr.diff()  # on the CPU, or the baseline's loss would wait for the device
    return pad(batch.visual, batch.ptr), pad(batch.audio, batch.ptr), lengths


def training_step(model: HyperVD, footage: Footage, lengths: list[int]) -> dict[str, Work]:
    """Forward, loss, backward and Adam, in the shards that ``hypervd train`` uses."""
    shards = [
        footage.cut(part.tolist()) for part in np.array_split(lengths, TrainSettings().shards)
    ]
    whole = footage.cut(lengths)
    dense_input = padded(whole)
    labels = (torch.arange(len(lengths), device=footage.device) % 2).float()
    optimizer = torch.optim.Adam(model.parameters(), lr=0, fused=True)  # the weights stay real

    def ours(precision: str) -> None:
        model.train()
        for shard in shards:
            with Runtime(footage.device, precision).autocast():
                logits = model(*shard)
            mil_loss(logits, shard.ptr, labels[: len(shard.ptr) - 1]).backward()
        optimizer.step()
        optimizer.zero_grad()

    def dense() -> None:
        logits = dense_logits(dict(model.named_parameters()), *dense_input, dropout=0.6)
        dense_loss(logits, dense_input[2], labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    contenders = {"ours": lambda: ours("float32"), "ours, bf16": lambda: ours("bf16")}
    return {**floors(model, shards, backward=True), **contenders, "padded dense": dense}


def scoring(model: HyperVD, footage: Footage, lengths: list[int], crops: int) -> dict[str, Work]:
    """We pack videos as ``hypervd predict`` does. The baseline takes a video's crops at a time."""
    samples = [(Clip(0, 0, 0, length, length),) for length in lengths for _ in range(crops)]
    groups = group_by_rows(samples, BATCH_ROWS[footage.device.type])
    batches = [footage.cut([sample_length(sample) for sample in group]) for group in groups]
    dense_inputs = [padded(footage.cut([length] * crops)) for length in lengths]

    @torch.no_grad()
    def ours(precision: str) -> None:
        model.eval()
        with Runtime(footage.device, precision).autocast():
            for batch in batches:
                model(*batch)

    @torch.no_grad()
    def dense() -> None:
        for dense_input in dense_inputs:
            dense_logits(dict(model.named_parameters()), *dense_input)

    contenders = {"ours": lambda: ours("float32"), "ours, bf16": lambda: ours("bf16")}
    return {**floors(model, batches, backward=False), **contenders, "padded dense": dense}


def workloads(
    model: HyperVD, footage: Footage, quick: bool
) -> Iterator[tuple[str, dict[str, Work]]]:
    rng = np.random.default_rng(0)
    steps, scored, long = (8, 4, 700) if quick else (128, 100, LONG_VIDEO)
    lengths = rng.choice(footage.test_lengths, steps).clip(max=TrainSettings().max_snippets)
    yield f"A training step, {steps} videos", training_step(model, footage, lengths.tolist())
    # Evenly spaced quantiles, so that the sample has the test set's share of long videos.
    lengths = np.quantile(footage.test_lengths, (np.arange(scored) + 0.5) / scored).astype(int)
    yield f"Scoring {scored} videos, 5 crops", scoring(model, footage, lengths.tolist(), crops=5)
    yield f"One video of {long:,} snippets", scoring(model, footage, [long], crops=1)


def parse_arguments(description: str, released: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--checkpoint", type=Path, help=f"(default: DATA/{released})")
    parser.add_argument("--device", type=working_device, default="cpu")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    args = parser.parse_args()
    args.checkpoint = args.checkpoint or args.data / released
    args.repeats = 1 if args.quick else args.repeats
    return args


def main() -> None:
    args = parse_arguments(__doc__, "hypervd_pretrained.pkl")
    torch.manual_seed(0)
    model = HyperVD.load(args.checkpoint).to(args.device)
    footage = Footage(args.data, args.device)
    print(f"torch {torch.__version__}, {args.device}, {torch.get_num_threads()} thread(s)")
    print("Median ms (ratio to the floor)\n")
    for index, (name, contenders) in enumerate(workloads(model, footage, args.quick)):
        times = median_ms(contenders, args.repeats, args.device)
        if index == 0:
            print("| Work |", " | ".join(times), "|\n|---|" + "---|" * len(times))
        cells = [f"{ms:,.0f} ({ms / times['floor']:.2f})" for ms in times.values()]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
