"""The command line of ``benchmarks/geometries.py``."""

import argparse
import hashlib
import warnings
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lorentzgnn.cli.reading import add_reading, reading_options
from lorentzgnn.compare.cells import Cell
from lorentzgnn.compare.embedding import sample_hops
from lorentzgnn.compare.plots import plot_embeddings, plot_scores
from lorentzgnn.compare.space import search_version
from lorentzgnn.compare.store import Result, add_result, read_results
from lorentzgnn.compare.tables import cell_tables, format_score, winners_table
from lorentzgnn.compare.tuning import SPARSE_WARNINGS, Budget, measure, one_thread, run_cells
from lorentzgnn.datasets import read_edge_list
from lorentzgnn.metrics import delta_hyperbolicity

from .graphs import load_problems
from .page import update_page
from .plan import EMBEDDINGS, full_plan, quick_plan

PUBLISHED = Path(__file__).parent / "published"
PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
QUICK = Budget(trials=6, seeds=3, length=0.5)
MAX_WIDTH = 256


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Compare hyperbolic and Euclidean space. With no arguments: on generated "
        "graphs, in about a minute. Every run resumes from the cells stored under --out."
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("edges", nargs="?", type=Path, help="an edge list: find what fits it best")
    mode.add_argument("--full", action="store_true", help="run every cell, which takes hours")
    mode.add_argument("--repeat", metavar="CELL", help="train one cell with its stored settings")
    mode.add_argument("--docs", action="store_true", help="rewrite the tables of the docs")
    mode.add_argument("--list", action="store_true", help="name the cells of the full run")
    parser.add_argument(
        "--out",
        type=Path,
        help="the folder of results.json and plots (default: under results/; for --repeat, --docs "
        "and --list, the published run)",
    )
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of datasets")
    parser.add_argument(
        "--only", nargs="+", metavar="PATTERN", help="only cells that match, such as 'link/cora/*'"
    )
    edges = parser.add_argument_group("for an edge list")
    edges.add_argument("--widths", nargs="+", type=int, default=[2, 5, 16], metavar="WIDTH")
    add_reading(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    warnings.filterwarnings("ignore", SPARSE_WARNINGS)
    try:
        if args.docs:
            update_page(PAGE, _stored(args.out or PUBLISHED))
        elif args.list:
            done = read_results(args.out or PUBLISHED)
            for cell in _matching(full_plan(), args.only):
                print(cell, f"done: {format_score(done[cell])}" if cell in done else "to do")
        elif args.repeat:
            _repeat(args.repeat, args.out or PUBLISHED, args.data)
        elif args.edges:
            _fit_edge_list(args)
        else:
            _compare(args)
    except (OSError, ValueError, FloatingPointError) as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. The same command resumes after the last finished cell.\n")


def _matching(cells: list[Cell], patterns: list[str] | None) -> list[Cell]:
    if patterns is None:
        return cells
    chosen = [cell for cell in cells if any(fnmatchcase(str(cell), glob) for glob in patterns)]
    if not chosen:
        raise ValueError(f"--only {' '.join(patterns)} matches no cell; one is called {cells[0]}")
    return chosen


def _stored(folder: Path) -> dict[Cell, Result]:
    if not (results := read_results(folder)):
        raise ValueError(f"{folder} holds no results")
    return results


def _run(
    cells: list[Cell],
    problems: Callable[[Cell], list[Any]],
    budget: Budget,
    out: Path,
    checksum: str = "",
) -> list[Result]:
    """Run the cells that ``out`` lacks, then print and plot all that were asked for."""
    done = read_results(out)
    if any((r.budget, r.checksum) != (budget._asdict(), checksum) for r in done.values()):
        raise ValueError(f"{out} holds a run on another budget or graph; choose another --out")
    to_do = [cell for cell in cells if cell not in done]
    contests = {cell.contest for cell in to_do}
    for cell, result in done.items():
        if cell.contest in contests and result.search_version != search_version(cell.task):
            raise ValueError(
                f"{out} holds {cell} from another search space, so new rivals would not be on "
                f"equal terms; run --only '{cell.task}/*' with another --out"
            )
    out.mkdir(parents=True, exist_ok=True)
    for result in run_cells(to_do, problems, budget):
        done[result.cell] = result._replace(checksum=checksum)
        add_result(out, done[result.cell])
        tqdm.write(f"{str(result.cell)!r}: {format_score(result)}")
    results = [done[cell] for cell in cells]
    plot_scores(results, out / "scores.png")
    if drawn := [result for result in results if result.cell.task == "distortion"]:
        narrowest = min(result.cell.width for result in drawn)
        fits = [(r, problems(r.cell)[0]) for r in drawn if r.cell.width == narrowest]
        plot_embeddings(fits, out / "embeddings.png")
    print(f"\n{cell_tables(results)}\n\n### Winners\n\n{winners_table(results)}\n")
    print(f"Means with 95% intervals; {budget.trials} trials a cell. Saved under {out}.")
    return results


def _compare(args: argparse.Namespace) -> None:
    plan, budget, name = (
        (full_plan(), Budget(), "full") if args.full else (quick_plan(), QUICK, "quick")
    )
    _run(
        _matching(plan, args.only),
        lambda cell: load_problems(cell.task, cell.dataset, args.data),
        budget,
        args.out or Path("results", name),
    )


def _fit_edge_list(args: argparse.Namespace) -> None:
    if not all(1 <= width <= MAX_WIDTH for width in args.widths):
        raise ValueError(f"--widths must be from 1 to {MAX_WIDTH}")
    # With no features to line up with, a number that no edge uses is no node.
    options: dict[str, Any] = {"numbering": "compact"} | reading_options(args)
    graph = read_edge_list(args.edges, **options)
    if graph.num_edges == 0:
        raise ValueError(f"{args.edges}: every edge joins a node to itself")
    delta = delta_hyperbolicity(graph.edge_index, graph.num_nodes)
    print(f"{graph.num_nodes:,} nodes, {graph.num_edges // 2:,} edges, Gromov {delta}", flush=True)
    hops = sample_hops(graph)[1]
    if len(hops) < graph.num_nodes:
        print(f"Fitting the hops between {len(hops)} nodes of the largest component.")
    cells = [
        Cell("distortion", args.edges.name, manifold, model, width)
        for width in sorted(set(args.widths))
        for manifold, model in EMBEDDINGS
    ]
    checksum = hashlib.sha256(graph.edge_index.numpy().tobytes()).hexdigest()[:12]
    _run(cells, lambda _: [hops], QUICK, args.out or Path("results", checksum), checksum)


def _repeat(name: str, folder: Path, data: Path) -> None:
    results = {str(cell): result for cell, result in _stored(folder).items()}
    if name not in results:
        raise ValueError(f"{folder} has no cell {name}; one is called {next(iter(results))}")
    stored = results[name]
    if stored.checksum:
        raise ValueError(f"{name} is of an edge list; pass that file again, with a new --out")
    problems = load_problems(stored.cell.task, stored.cell.dataset, data)
    with one_thread():
        again = measure(stored.cell, problems, stored.settings, Budget(**stored.budget))
    print(f"settings: {stored.settings}")
    for label, result in (("stored", stored), ("repeated", again)):
        print(f"{label}: {format_score(result)} {result.scores}")
