"""A user's files as a graph, and the tasks that it allows."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor
from torch_geometric.data import Data

from lorentzgnn.datasets import read_edge_list
from lorentzgnn.io import InputError

from .classification import NodeProblem
from .embedding import sample_hops
from .features import node_features
from .links import LinkProblem
from .node_tables import UNLABELLED, is_array, read_array, read_features, read_labels
from .splits import Split, random_split

MAX_NODES, MAX_EDGES, MAX_FEATURE_VALUES = 200_000, 2_000_000, 500_000_000
EMBEDDED_NODES = 250
_LEAST_WORDS, _WORD_DENSITY = 100, 0.1
_DENSE_STEPS = 600  # a few dense features are learnt more slowly than a bag of words
_LINK_TEST, _NODE_VALIDATION, _NODE_TEST = 0.15, 0.2, 0.3


def read_graph(
    edges: Path, features: Path | None, labels: Path | None, reading: dict[str, Any]
) -> Data:
    arrays = [(path, read_array(path)) for path in (features, labels) if path and is_array(path)]
    for path, array in arrays:
        if array.size > MAX_FEATURE_VALUES:
            raise InputError(f"{path}: may hold at most {MAX_FEATURE_VALUES:,} values")
    defaults: dict[str, Any] = {"numbering": "compact"}
    if arrays and not reading.get("bipartite"):  # only its rows can show nodes that have no edge
        defaults = {"num_nodes": len(arrays[0][1])}
    try:
        graph = read_edge_list(edges, **defaults | reading)
    except InputError as error:
        if "num_nodes" not in defaults:
            raise
        raise InputError(f"{error} ({arrays[0][0]} has {len(arrays[0][1]):,} rows)") from None
    if graph.num_edges == 0:
        raise InputError(f"{edges}: every edge joins a node to itself")
    if graph.num_nodes > MAX_NODES or graph.num_edges > 2 * MAX_EDGES:
        raise InputError(
            f"{edges}: a comparison takes at most {MAX_NODES:,} nodes and {MAX_EDGES:,} edges; "
            "give it a part of the graph"
        )
    names = graph.node_names
    if len(set(names)) < len(names) and (features or labels):
        sides = graph.node_type.tolist()
        names = [f"{side}:{name}" for side, name in zip(sides, names, strict=True)]
    if features:
        graph.x = _as_features(read_features(features, names))
    if labels:
        graph.y = torch.from_numpy(read_labels(labels, names))
    return graph


def _as_features(values: np.ndarray) -> Tensor:
    """Mostly zero columns are words: they are kept sparse, and scaled as if they were ones."""
    if (
        values.shape[1] < _LEAST_WORDS
        or not 0 < np.count_nonzero(values) < _WORD_DENSITY * values.size
    ):
        return torch.from_numpy(values.astype(np.float64))
    rows, columns = values.nonzero()
    entries = values[rows, columns].astype(np.float64)
    entries = torch.from_numpy(entries / np.abs(entries).mean()).float()
    places = torch.from_numpy(np.stack([rows, columns]))
    return torch.sparse_coo_tensor(places, entries, values.shape).to_sparse_csr()


def checksum(graph: Data) -> str:
    parts = [torch.tensor(graph.num_nodes), graph.edge_index, graph.x, graph.y]
    if graph.x is not None and graph.x.is_sparse_csr:
        parts[2:3] = graph.x.crow_indices(), graph.x.col_indices(), graph.x.values()
    digest = xxhash.xxh3_64()
    for part in parts:
        digest.update(b"none" if part is None else part.numpy().tobytes())
    return digest.hexdigest()


def make_problem(task: str, graph: Data, seeds: int) -> Any:
    """What the task's learner takes.

    Raises:
        InputError: The graph does not allow this task.
    """
    if task == "distortion":
        hops = sample_hops(graph, EMBEDDED_NODES)[1]
        if len(hops) < 4:
            raise InputError("no component has four nodes")
        return hops
    if task == "link":
        if graph.num_edges // 2 < (least := max(20 * seeds, 60)):
            raise InputError(f"it needs at least {least} edges")
        return LinkProblem(graph, _LINK_TEST)
    if graph.y is None:
        raise InputError("it needs labels")
    labelled = (graph.y != UNLABELLED).nonzero()[:, 0]
    if len(labelled) < (least := max(6 * seeds, 20)):
        raise InputError(f"it needs at least {least} labelled nodes")
    split = Split(*(labelled[p] for p in random_split(len(labelled), _NODE_VALIDATION, _NODE_TEST)))
    x = node_features(graph, graph.edge_index)
    return NodeProblem(
        x, graph.edge_index, graph.y, split, None if x.is_sparse_csr else _DENSE_STEPS
    )
