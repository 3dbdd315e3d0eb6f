"""Measure ``lorentzgnn embed`` as users run it. See ``--help`` and docs/embedding.md."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from lorentzgnn import Poincare
from lorentzgnn.datasets import read_edge_list
from lorentzgnn.embed import Embedding, fit, load
from lorentzgnn.embed.hierarchy import close, holds, pair_matrix, top_down_order
from lorentzgnn.embed.summary import summary
from lorentzgnn.metrics import reconstruction

NOUNS = 82_115
# gensim has no build for our Python, so it runs in another interpreter.
GENSIM = """
import json, sys, time
from gensim.models.poincare import PoincareModel
rows, epochs = json.load(sys.stdin)
began = time.perf_counter()
model = PoincareModel([tuple(row) for row in rows], size=10, seed=0)
model.train(epochs)
points = {name: model.kv[name].tolist() for name in model.kv.index_to_key}
json.dump([time.perf_counter() - began, points], sys.stdout)
"""
FRAMES = """async () => {
  const disk = document.getElementById("disk"), began = performance.now();
  for (let frame = 0; frame < 100; frame++) {
    const place = { clientX: 400, clientY: 800, deltaY: frame < 50 ? -20 : 20 };
    disk.dispatchEvent(new WheelEvent("wheel", place));
    await new Promise(requestAnimationFrame);
  }
  return (performance.now() - began) / 100;
}"""


def command(title: str, edges: Path, out: Path, *flags: str) -> Embedding:
    """Run it in a process of its own, and print its time, its peak memory and its measures."""
    began = time.perf_counter()
    line = [sys.executable, "-m", "lorentzgnn", "embed", str(edges), "--out", str(out), *flags]
    _, status, usage = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{title} failed")
    print(f"{title}: {time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB")
    embedding = load(out)
    print(
        *(f"  {name}: {value}" for name, value in summary(embedding.result)), sep="\n", flush=True
    )
    return embedding


def is_a_on_a_sample(embedding: Embedding) -> float:
    """F1 on the closure and ten times as many other pairs, of which half are close."""
    rng, names, count = np.random.default_rng(0), np.array(embedding.names), len(embedding.names)
    edges = pair_matrix(embedding.edges, count)
    closure = close(edges, top_down_order(edges, embedding.names)).ancestors
    true, children = np.stack(closure.nonzero()), edges.T.tocsr()
    node, ancestor = np.tile(true, 8)
    first = children.indptr[ancestor]
    uncle = children.indices[rng.integers(first, children.indptr[ancestor + 1])]  # or a sibling

    def others(pairs: np.ndarray, times: int) -> np.ndarray:
        false = np.flatnonzero((pairs[0] != pairs[1]) & ~holds(closure, *pairs))
        return pairs[:, rng.choice(false, times * closure.nnz)]

    far = rng.integers(count, size=(2, 6 * closure.nnz))
    false = np.hstack([true[::-1], others(np.stack([node, uncle]), 4), others(far, 5)])

    def claimed(pairs: np.ndarray) -> int:
        parts = np.array_split(pairs, 40, axis=1)
        return sum(embedding.is_a(*names[part]).sum() for part in parts)

    hits = claimed(true)
    return 2 * hits / (hits + claimed(false) + closure.nnz)


def wordnet(args: argparse.Namespace, work: Path) -> None:
    from playwright.sync_api import sync_playwright

    nouns = args.data / "wordnet_nouns.csv"
    embedding = command("WordNet's nouns", nouns, work / "nouns", "--hierarchy")
    print(
        f"  is_a on the closure and ten times as many others: F1 {is_a_on_a_sample(embedding):.4f}"
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((work / "nouns/report.html").as_uri())
        print(f"  a frame of the page while zooming: {page.evaluate(FRAMES):.1f} ms")


def variants(args: argparse.Namespace, work: Path) -> None:
    for flag in ("--width=5", "--manifold=poincare", "--manifold=euclidean"):
        flags = "--hierarchy", "--holdout=0", flag
        command(flag, args.data / "wordnet_nouns.csv", work / flag, *flags)


def earlier_nodes(nodes: np.ndarray, seed: int = 0) -> np.ndarray:
    return np.stack([nodes, (np.random.default_rng(seed).random(len(nodes)) * nodes).astype(int)])


def taxonomy(count: int) -> np.ndarray:
    """Like WordNet: a fifth of the nodes have children, and one in 35 a second, related parent."""
    rng, nodes = np.random.default_rng(0), np.arange(1, count)
    parent = np.r_[0, (rng.random(count - 1) * np.minimum(nodes, count // 4)).astype(int)]
    twice = rng.choice(nodes, count // 35)
    by_grandparent = np.argsort(parent[parent[: count // 4]], kind="stable")
    cousin = np.roll(by_grandparent, 1)[by_grandparent.argsort()][parent[twice]]
    second = np.stack([twice, cousin])[:, cousin < twice]
    return np.hstack([[nodes, parent[1:]], second])


def generated(shapes: dict[str, np.ndarray], work: Path, *flags: str) -> None:
    for name, edges in shapes.items():
        with open(work / f"{name}.csv", "w", newline="") as file:
            csv.writer(file).writerows((f"n{a}", f"n{b}") for a, b in edges.T.tolist())
        command(f"synthetic {name}", work / f"{name}.csv", work / name, "--hierarchy", *flags)


def scale(args: argparse.Namespace, work: Path) -> None:
    generated({f"taxonomy of {n}": taxonomy(n) for n in (NOUNS, 10 * NOUNS)}, work)


def shapes(args: argparse.Namespace, work: Path) -> None:
    items = np.arange(1, 100_000)
    chains = {f"chain of {n}": np.stack([items[: n - 1], items[: n - 1] - 1]) for n in (100, 1000)}
    others = {
        "catalogue of 100,000 in 20 groups": np.stack(
            [items, np.where(items > 20, items % 20 + 1, 0)]
        ),
        "forest of 500 trees, 20,000 nodes": earlier_nodes(np.arange(500, 20_000)),
        "DAG of 1,000, 3 random parents each": earlier_nodes(np.arange(1, 1000).repeat(3)),
    }
    generated(chains | others, work, "--holdout=0")


def gensim(args: argparse.Namespace, work: Path) -> None:
    graph = read_edge_list(args.data / "wordnet_mammals/mammal_closure.csv", directed=True)
    rows = np.array(graph.node_names)[graph.edge_index.T].tolist()
    for epochs in (50, 300):
        line, task = [args.gensim_python, "-c", GENSIM], json.dumps([rows, epochs])
        output = subprocess.run(line, input=task, stdout=subprocess.PIPE, text=True, check=True)
        seconds, points = json.loads(output.stdout)
        x = torch.tensor([points[name] for name in graph.node_names], dtype=torch.float64)
        ranks = reconstruction(x, graph.edge_index, Poincare(), directed=True)
        print(f"gensim, {epochs} epochs: {seconds:.1f} s, {ranks}")
    result = fit(graph, hierarchy=True, holdout=0).result
    print(f"ours: {result['seconds']:.1f} s, {summary(result)[0][1]}")


def main() -> None:
    parts = {part.__name__: part for part in (wordnet, variants, scale, shapes, gensim)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of datasets")
    parser.add_argument("--gensim-python", default=sys.executable, help="one that has gensim")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for name in args.parts:
            parts[name](args, Path(work))


if __name__ == "__main__":
    main()
