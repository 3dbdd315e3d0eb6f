"""From edges to a measured embedding. What needs torch is imported once the input is checked."""

import operator
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from lorentzgnn import __version__
from lorentzgnn.embed.embedding import FORMAT_VERSION, Embedding
from lorentzgnn.embed.points import ManifoldName
from lorentzgnn.io import InputError

if TYPE_CHECKING:
    from torch import Tensor
    from torch_geometric.data import Data

MAX_WIDTH = 256
MAX_NAME_CHARACTERS = 2**28  # NumPy stores every name at the length of the longest


def fit(
    edges: str | os.PathLike[str] | Iterable[tuple[Any, Any]] | Tensor | Data,
    width: int = 10,
    *,
    hierarchy: bool = False,
    manifold: ManifoldName = "lorentz",
    seed: int = 0,
    holdout: float = 0.05,
    progress: bool = False,
    **reading: Any,
) -> Embedding:
    """Embed a graph, and measure the result.

    Args:
        edges: An edge list's file, pairs of names, an ``edge_index`` or a PyG graph.
        width: The dimension of the space, from 2 to 256.
        hierarchy: Each edge leads from a child to a parent, and a node's ancestors are to be its
            nearest points. Otherwise distances are to follow the hops, whatever the direction.
        manifold: ``'lorentz'``, ``'poincare'``, ``'euclidean'`` or, for no hierarchy, ``'sphere'``.
        seed: The same seed gives the same points, on one machine.
        holdout: For a hierarchy, a second fit is made without this share of the pairs of a node
            and an ancestor, and is tested on them. With 0 it is left out, which halves the time.
        progress: Show progress bars on a terminal.
        **reading: Options of :func:`~lorentzgnn.datasets.read_edge_list`, for a file.

    Raises:
        ~lorentzgnn.io.InputError: An argument or the file is bad, or the hierarchy has a cycle.

    Example:
        >>> edges = [("dog", "mammal"), ("cat", "mammal"), ("mammal", "animal"), ("bee", "animal")]
        >>> embedding = fit(edges, hierarchy=True)
        >>> embedding.is_a("dog", "animal"), embedding.is_a("bee", "mammal")
        (True, False)
    """
    width, seed, hierarchy = operator.index(width), operator.index(seed), bool(hierarchy)
    _check(width, hierarchy, manifold, seed, holdout)
    from lorentzgnn.embed.measured import measured_graph, measured_hierarchy

    began, is_file = time.perf_counter(), isinstance(edges, str | os.PathLike)
    settings: dict[str, Any] = {
        "width": width,
        "hierarchy": hierarchy,
        "manifold": manifold,
        "seed": seed,
    }
    names, pairs = _read(edges, reading)
    try:
        if not pairs.size:
            raise InputError("no edge joins two nodes, so there is nothing to embed")
        if len(names) * len(longest := max(names, key=len)) > MAX_NAME_CHARACTERS:
            raise InputError(f"the name {longest[:40]!r}… is too long for {len(names):,} nodes")
        if hierarchy:
            settings["holdout"] = float(holdout)
            fitted = measured_hierarchy(names, pairs, width, manifold, seed, holdout, progress)
        else:
            fitted = measured_graph(len(names), pairs, width, manifold, seed, progress)
    except InputError as error:
        raise InputError(f"{edges if is_file else 'edges'}: {error}") from None
    result = {
        "format_version": FORMAT_VERSION,
        "lorentzgnn": __version__,
        "source": Path(edges).name if is_file else None,  # type: ignore[arg-type]
        "settings": settings,
        "nodes": len(names),
        "edges": fitted.edges.shape[1],
        "seconds": round(time.perf_counter() - began, 2),
        "measures": fitted.measures,
    }
    return Embedding(names, fitted.points, fitted.edges, result)


def _check(width: int, hierarchy: bool, manifold: str, seed: int, holdout: float) -> None:
    if not 2 <= width <= MAX_WIDTH:
        raise InputError(f"width must be from 2 to {MAX_WIDTH}, not {width}")
    if manifold not in get_args(ManifoldName):
        raise InputError(f"manifold must be one of {get_args(ManifoldName)}, not {manifold!r}")
    if hierarchy and manifold == "sphere":
        raise InputError("a hierarchy needs room to grow outwards, which manifold='sphere' lacks")
    if not 0 <= seed < 2**63:
        raise InputError(f"seed must be from 0 to 2**63 - 1, not {seed}")
    if not 0 <= holdout <= 0.5:
        raise InputError(f"holdout must be from 0 to 0.5, not {holdout}")


def _read(edges: Any, reading: dict[str, Any]) -> tuple[list[str], np.ndarray]:
    """The names, and the edges between different nodes as ``[2, E]`` indices."""
    import torch
    from torch_geometric.data import Data

    from lorentzgnn.datasets import read_edge_list
    from lorentzgnn.metrics.hops import adjacency_matrix

    if isinstance(edges, str | os.PathLike):
        # With no features to line up with, a number that no edge uses is no node.
        reading.setdefault("numbering", "compact")
        edges = read_edge_list(edges, directed=True, **reading)
    elif reading:
        raise TypeError(f"fit() got {', '.join(reading)}, which only a file's reader could take")
    if isinstance(edges, np.ndarray) and edges.dtype.kind in "iu" and edges.shape[1:] != (2,):
        edges = torch.from_numpy(edges)
    if isinstance(edges, torch.Tensor | Data):
        if isinstance(edges, torch.Tensor):
            matrix = adjacency_matrix(edges, directed=True)
        else:
            matrix = adjacency_matrix(edges.edge_index, edges.num_nodes, directed=True)
        names = list(map(str, getattr(edges, "node_names", range(matrix.shape[0]))))
        if len(set(names)) < len(names):  # the two sides of a bipartite graph
            sides = getattr(edges, "node_type", torch.arange(len(names))).tolist()
            names = [f"{side}:{name}" for side, name in zip(sides, names, strict=True)]
        return names, np.stack(matrix.nonzero())
    rows = list(edges)
    for row in rows:
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != 2:
            raise InputError(f"edges must be pairs of names, but one is {row!r}")
        if any(end is None or end != end for end in row):
            raise InputError(f"edges must be pairs of names, but {row!r} lacks one")
    names = sorted({str(end) for row in rows for end in row})
    place = {name: index for index, name in enumerate(names)}
    pairs = np.array([place[str(end)] for row in rows for end in row], np.int32).reshape(-1, 2).T
    return names, pairs[:, pairs[0] != pairs[1]]
