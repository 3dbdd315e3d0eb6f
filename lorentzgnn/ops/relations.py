"""A graph with typed edges, as three plain ones."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .checks import OutOfRange, all_below, can_read, require
from .graph import Graph, for_training
from .prepare import MAX_SIZE


class Relations(NamedTuple):
    """A *sender* is a source within one relation, and a *receiver* a target within one.

    Attributes:
        spread: From the sources to the senders; ``None`` if each relation has all of them.
        counts: The senders of each relation, which lie in that order.
        edges: The given edges, from senders to receivers.
        merge: From the receivers to the targets.
    """

    spread: Graph | None
    counts: list[int]
    edges: Graph
    merge: Graph


_cache: WeakKeyDictionary[Graph, tuple[Tensor, Relations]] = WeakKeyDictionary()


def by_relation(graph: Graph, edge_type: Tensor, relations: int) -> Relations:
    """On the CPU, only the senders and receivers that occur; elsewhere all, so as not to wait."""
    if edge_type.shape != (graph.num_edges,) or edge_type.is_floating_point():
        raise ValueError(
            f"'edge_type' must have an integer for each of the {graph.num_edges} edges, "
            f"but is {edge_type.dtype} {list(edge_type.shape)}"
        )
    edge_type, is_readable = edge_type.long(), graph.lasting and can_read(edge_type)
    seen, found = _cache.get(graph, (None, None)) if is_readable else (None, None)
    if found and seen is not None and len(found.counts) == relations and seen.equal(edge_type):
        return found
    message = f"'edge_type' is out of range: there are {relations} relations, numbered from 0"
    require(all_below(edge_type, relations), message, OutOfRange)
    if not is_readable:  # a GPU's check may come late, and kernels must stay in bounds till then
        return _all(graph, edge_type.clamp(0, relations - 1), relations)
    found = for_training(_occurring, graph, edge_type, relations)
    _cache[graph] = edge_type.clone(), found
    return found


def _numbered(graph: Graph, edge_type: Tensor) -> tuple[Tensor, Tensor]:
    source, target = graph.ends()
    return edge_type * graph.num_sources + source, edge_type * graph.num_targets + target


def _graph(like: Graph, source: Tensor, target: Tensor, sources: int, targets: int) -> Graph:
    return Graph(torch.stack([source, target]).int(), sources, targets, checked=like.checked)


def _occurring(graph: Graph, edge_type: Tensor, relations: int) -> Relations:
    ends = (end.unique(return_inverse=True) for end in _numbered(graph, edge_type))
    (senders, sender), (receivers, receiver) = ends
    sources, targets = graph.num_sources, graph.num_targets
    sent, received = (torch.arange(len(x), device=x.device) for x in (senders, receivers))
    return Relations(
        _graph(graph, senders % max(sources, 1), sent, sources, len(sent)),
        (senders // max(sources, 1)).bincount(minlength=relations).tolist(),
        _graph(graph, sender, receiver, len(sent), len(received)),
        _graph(graph, received, receivers % max(targets, 1), len(received), targets),
    )


def _all(graph: Graph, edge_type: Tensor, relations: int) -> Relations:
    sources, targets = graph.num_sources, graph.num_targets
    if graph.checked and relations * (sources + targets) > MAX_SIZE:
        raise ValueError(f"Relations × nodes may be {MAX_SIZE // 2} at most; sample subgraphs")
    received = torch.arange(relations * targets, device=edge_type.device)
    own = torch.arange(targets, device=edge_type.device).repeat(relations)
    return Relations(
        None,
        [sources] * relations,
        _graph(graph, *_numbered(graph, edge_type), relations * sources, relations * targets),
        _graph(graph, received, own, relations * targets, targets),
    )
