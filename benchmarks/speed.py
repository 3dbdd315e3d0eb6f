"""Times every layer and op beside its peers, in one process.

    python benchmarks/speed.py --data GRAPHS --out results/speed

GRAPHS holds Cora/raw, MUTAG/raw and PROTEINS/raw as PyG downloads them, edge_lists/wordnet.edges
and facebook_page_page.npz. Without it, only synthetic graphs are timed.
"""

import argparse
import itertools
import json
import re
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from timing import describe, median_ms, peak_megabytes, working_device
from workloads import batches, convs, layers, manifolds, models, toolkit
from workloads.case import Case

Result = dict[str, Any]


def measure(case: Case, args: argparse.Namespace) -> list[Result]:
    torch.manual_seed(0)
    with args.device:
        contenders = case.make()
    results = []
    for mode, threads, direction in itertools.product(args.modes, args.threads, args.passes):
        if case.only not in (None, direction):
            continue
        torch.set_num_threads(threads)
        torch.compiler.reset()
        works = {
            name: call.work(direction == "backward", mode == "compiled" and name != "floor")
            for name, call in contenders.items()
        }
        times = median_ms(works, args.rounds, args.device, 0.0 if args.quick else 0.02)
        memory = {name: peak_megabytes(work, args.device) for name, work in works.items()}
        setting = {"mode": mode, "threads": threads, "pass": direction}
        results.append(
            {"group": case.group, "case": case.name, **setting, "ms": times, "MB": memory}
        )
    return results


def speedups(result: Result) -> dict[str, float]:
    (_, ours), *peers = result["ms"].items()
    return {name: ms / ours for name, ms in peers}


def line(result: Result) -> str:
    ours = next(iter(result["ms"]))
    peers = (
        f"{name} {ratio:.2f}x ({result['MB'][name]:.3g} MB)"
        for name, ratio in speedups(result).items()
    )
    return (
        f"{result['group']} | {result['case']} | {result['mode']}, {result['pass']}, "
        f"{result['threads']} thr | {result['ms'][ours]:.3g} ms ({result['MB'][ours]:.3g} MB) | "
        + " | ".join(peers)
    )


def plot(results: list[Result], title: str, path: Path) -> None:
    rows: dict[str, list[float]] = defaultdict(list)
    for result in results:
        for peer, ratio in speedups(result).items():
            peer = "Euclidean layers" if result["group"] == "layers" else peer
            rows[f"{result['group']} / {peer}"].append(ratio)
    figure = Figure(figsize=(9, 1.4 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, ratios in enumerate(rows.values()):
        colors = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios]
        axes.scatter(ratios, [place] * len(ratios), s=14, c=colors, alpha=0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(
        xscale="log", xlabel="The peer's time over ours, on public and synthetic input", title=title
    )
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=100)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="GRAPHS")
    parser.add_argument("--out", type=Path, help="a new folder for speed.json and speed.png")
    parser.add_argument("--device", type=working_device, default="cpu")
    parser.add_argument("--only", default="", help="a regular expression for 'group | case'")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=sorted({1, torch.get_num_threads()})
    )
    for flag, choices, default in (
        ("--passes", ["forward", "backward"], ["forward", "backward"]),
        ("--modes", ["eager", "compiled"], ["eager"]),
    ):
        parser.add_argument(flag, nargs="+", choices=choices, default=default)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    args = parser.parse_args(argv)
    if args.quick:
        args.rounds = 1
    if args.data and not args.data.is_dir():
        parser.error(f"--data: {args.data} is not a folder")
    if args.out and args.out.exists() and any(args.out.iterdir()):
        parser.error(f"--out: {args.out} holds files already")
    every = [
        *convs.cases(args.data, args.quick),
        *manifolds.cases(args.quick),
        *layers.cases(args.quick),
        *models.cases(args.data, args.quick),
        *batches.cases(args.quick),
        *toolkit.cases(args.quick),
    ]
    chosen = [case for case in every if re.search(args.only, f"{case.group} | {case.name}")]
    if not chosen:
        parser.error(f"--only: no case matches {args.only!r}")

    warnings.filterwarnings("ignore", ".*(Sparse|Profiler).*")
    print(f"{describe(args.device)}. 'backward' is both passes; a ratio above 1 is in our favour.")
    results = []
    for case in chosen:
        for result in measure(case, args):
            print(line(result), flush=True)
            results.append(result)
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        report = {"machine": describe(args.device), "results": results}
        (args.out / "speed.json").write_text(json.dumps(report, indent=1))
        plot(results, describe(args.device), args.out / "speed.png")


if __name__ == "__main__":
    main()
