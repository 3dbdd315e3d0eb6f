"""The graphs to time on: public ones from a folder, and synthetic ones."""

import shutil
import tempfile
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.datasets import Planetoid, TUDataset
from torch_geometric.utils import to_undirected

from lorentzgnn.datasets import read_edge_list

Edges = tuple[Tensor, int]


@lru_cache(maxsize=2)
def skewed(nodes: int, edges: int, seed: int = 0) -> Edges:
    """Undirected, with degrees that follow a power law and node numbers that show no locality."""
    generator = torch.Generator().manual_seed(seed)
    ranks = (
        torch.rand(2, edges // 2, dtype=torch.float64, generator=generator) ** 2 * nodes
    ).long()
    return to_undirected(torch.randperm(nodes, generator=generator)[ranks]), nodes


def from_pyg(kind: Any, data: Path, name: str) -> Any:
    """PyG writes beside the files that it reads, so it gets a copy."""
    with tempfile.TemporaryDirectory() as root:
        shutil.copytree(data / name / "raw", Path(root, name, "raw"), copy_function=shutil.copyfile)
        return kind(root, name)


def cora(data: Path) -> Any:
    return from_pyg(Planetoid, data, "Cora")[0]


def small_graphs(data: Path, name: str) -> Any:
    return from_pyg(TUDataset, data, name)


def _facebook(data: Path) -> Edges:
    edges = torch.from_numpy(np.load(data / "facebook_page_page.npz")["edges"]).long().T
    return to_undirected(edges), int(edges.max()) + 1


def _edges_of(graph: Any) -> Edges:
    return graph.edge_index, graph.num_nodes


def public(data: Path) -> dict[str, Callable[[], Edges]]:
    return {
        "Cora": lambda: _edges_of(cora(data)),
        "Facebook": partial(_facebook, data),
        "WordNet": lambda: _edges_of(read_edge_list(data / "edge_lists" / "wordnet.edges")),
    }


def synthetic(nodes: int, edges: int) -> tuple[str, Callable[[], Edges]]:
    return f"synthetic {nodes:,}/{edges:,}", partial(skewed, nodes, edges)
