"""Synthetic graphs whose geometry is known."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import scatter

from lorentzgnn.datasets.simple import simple_graph
from lorentzgnn.ops.numbers import plain_numbers

MAX_NODES = 20_000_000


@plain_numbers
def balanced_tree(branching: int, depth: int) -> Data:
    """A tree whose inner nodes have ``branching`` children, numbered level by level.

    Args:
        branching: Children of each inner node.
        depth: Hops from the root, node 0, to each leaf.

    Returns:
        A graph with ``edge_index`` and each node's ``depth``.

    Example:
        >>> balanced_tree(3, 2)
        Data(edge_index=[2, 24], num_nodes=13, depth=[13])
    """
    _require_at_least(1, branching=branching)
    _require_at_least(0, depth=depth)
    levels, num_nodes = [1], 1
    for _ in range(depth):
        levels.append(levels[-1] * branching)
        num_nodes += levels[-1]
        _check_size(num_nodes)
    children = np.arange(1, num_nodes)
    tree = simple_graph(np.column_stack([(children - 1) // branching, children]), num_nodes)
    tree.depth = torch.repeat_interleave(torch.tensor(levels))
    return tree


@plain_numbers
def random_tree(num_nodes: int, *, seed: int = 0) -> Data:
    """A tree in which each node picks its parent evenly among the earlier nodes.

    Args:
        num_nodes: Its size.
        seed: Seeds the parents.
    """
    _require_at_least(1, num_nodes=num_nodes)
    _check_size(num_nodes)
    children = np.arange(1, num_nodes)
    parents = np.random.default_rng(seed).integers(children)
    return simple_graph(np.column_stack([parents, children]), num_nodes)


@plain_numbers
def grid(rows: int, columns: int) -> Data:
    """A square lattice, numbered row by row: the graph that flat space should fit best.

    Args:
        rows: Nodes down.
        columns: Nodes across.

    Returns:
        A graph with ``edge_index`` and each node's row and column as ``pos``.
    """
    return thinned_grid(rows, columns, 1.0)


@plain_numbers
def thinned_grid(rows: int, columns: int, keep: float, *, seed: int = 0) -> Data:
    """A connected graph between a tree and a grid.

    Args:
        rows: Nodes down.
        columns: Nodes across.
        keep: The share of the grid's other edges that join a random spanning tree of it: 0 gives
            the tree, and 1 the grid. With one seed, a larger share only adds edges.
        seed: Seeds the tree and the order of the other edges.

    Returns:
        A graph with ``edge_index`` and each node's row and column as ``pos``.
    """
    _require_at_least(1, rows=rows, columns=columns)
    if not 0 <= keep <= 1:
        raise ValueError(f"keep must be from 0 to 1, got {keep}")
    num_nodes = rows * columns
    _check_size(num_nodes)
    nodes = np.arange(num_nodes, dtype=np.int32).reshape(rows, columns)
    steps = [(nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])]
    pairs = np.concatenate([np.stack(ends, axis=-1).reshape(-1, 2) for ends in steps])
    pairs = np.random.default_rng(seed).permutation(pairs)
    # Each edge's weight is its position in the shuffle, so the spanning tree's weights tell which
    # edges it took.
    weights = csr_array((np.arange(1, len(pairs) + 1), tuple(pairs.T)), shape=(num_nodes,) * 2)
    kept = np.zeros(len(pairs), dtype=bool)
    kept[minimum_spanning_tree(weights).data.astype(int) - 1] = True
    others = np.flatnonzero(~kept)
    kept[others[: round(keep * len(others))]] = True
    graph = simple_graph(pairs[kept], num_nodes)
    graph.pos = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).float()
    return graph


@plain_numbers
def smooth_features(graph: Data, channels: int, *, steps: int = 4, seed: int = 0) -> Tensor:
    """Synthetic node features in which neighbours resemble each other.

    Args:
        graph: Any graph.
        channels: Features for each node.
        steps: How often Gaussian noise is averaged with its neighbours' mean.
        seed: Seeds the noise.

    Returns:
        Features ``[N, channels]``, each with a root mean square of 1.
    """
    _require_at_least(1, channels=channels)
    _require_at_least(0, steps=steps)
    source, target = graph.edge_index
    noise = torch.randn(graph.num_nodes, channels, generator=torch.Generator().manual_seed(seed))
    x = noise.to(source.device)
    for _ in range(steps):
        x = (x + scatter(x[source], target, dim_size=len(x), reduce="mean")) / 2
    return x / x.square().mean(0).sqrt()


def _require_at_least(least: int, **arguments: int) -> None:
    for name, value in arguments.items():
        if value < least:
            raise ValueError(f"{name} must be at least {least}, got {value}")


def _check_size(num_nodes: int) -> None:
    if num_nodes > MAX_NODES:
        raise ValueError(f"the graph would have more than {MAX_NODES:,} nodes")
