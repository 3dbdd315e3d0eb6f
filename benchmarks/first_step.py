"""What compiling costs on the CPU: a model's first step, and the memory kept for each new width.

    python benchmarks/first_step.py

It must be a new process. The graphs are synthetic.
"""

import argparse
import gc
import time

import psutil
import torch
from timing import Work, describe
from workloads import graphs, models

from lorentzgnn import Lorentz, nn


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def first_and_later(nodes: int, edges: int, width: int) -> dict[str, tuple[float, float]]:
    """The twin goes first, and pays for what torch itself sets up at first use."""
    contenders, times = models.on_one_graph(graphs.synthetic(nodes, edges)[1], width), {}
    for name in ("twin, cached", "ours"):
        work = contenders[name].work(True, False)
        times[name] = seconds(work), min(seconds(work) for _ in range(3))
    return times


def megabytes_a_width(widths: range) -> float:
    manifold, edges = Lorentz(), torch.randint(500, (2, 2000))

    def resident_after(width: int) -> int:
        x = manifold.from_euclidean(torch.randn(500, width, requires_grad=True) / width)
        nn.HyperConv(width, width, manifold)(x, edges).sum().backward()
        gc.collect()
        return psutil.Process().memory_info().rss

    first, *_, last = map(resident_after, widths)
    return (last - first) / (len(widths) - 1) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--widths", type=int, default=30, help="how many new widths to try")
    args = parser.parse_args()
    if args.nodes < 1 or args.widths < 2:
        parser.error("--nodes must be at least 1, and --widths at least 2")
    print(describe(torch.device("cpu")))
    for name, (first, later) in first_and_later(args.nodes, 10 * args.nodes, 64).items():
        print(f"{name}: the first step takes {first:.2f} s, and a later one {later:.3f} s")
    kept = megabytes_a_width(range(70, 70 + args.widths))
    print(f"HyperConv keeps {kept:.2f} MB for each new width")


if __name__ == "__main__":
    main()
