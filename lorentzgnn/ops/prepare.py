"""From any adjacency format to a checked :class:`Graph`, remembered for as long as it lives."""

from collections.abc import Hashable
from weakref import WeakKeyDictionary

import torch
import xxhash
from torch import Tensor

from ..backends._compat import edit_count, never_compiled, uncoalesced_parts
from ..backends.dispatch import Backend, choose
from .checks import OutOfRange, all_below, is_capturing, is_concrete, require
from .graph import Graph, WatchedGraph, for_training
from .numbers import as_size

MAX_SIZE = 2**31 - 64  # nodes or edges: indices are kept in 32 bits
_VIEWS_KEPT = 4  # for one storage, so that slices of a long edge list do not pile up

_cache: WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, tuple[Hashable, Graph]]]
_cache = WeakKeyDictionary()
# A CUDA graph reads these at every replay, so they must outlive their place in the cache.
_captured: WeakKeyDictionary[torch.UntypedStorage, set[Graph]] = WeakKeyDictionary()


def prepare_graph(
    adj: Tensor, num_sources: int, num_targets: int, *, flip: bool = False
) -> tuple[Graph, Tensor | None]:
    """Return the structure of ``adj`` and, if it is a sparse matrix, its values.

    Args:
        adj: An ``edge_index``, an ``EdgeIndex``, or a sparse COO, CSR or CSC matrix of shape
            ``[num_targets, num_sources]``.
        num_sources: The number of nodes that send.
        num_targets: The number of nodes that receive.
        flip: Messages flow against the edges of an ``edge_index``.
    """
    if not isinstance(adj, Tensor):
        raise TypeError(
            f"'edge_index' must be a tensor or a torch.sparse matrix, not {type(adj).__name__}"
        )
    num_sources, num_targets = as_size("size", num_sources), as_size("size", num_targets)
    if adj.layout == torch.strided:
        parts, values = (_plain_edge_index(adj),), None
    else:
        if flip:
            raise ValueError(
                "flow='target_to_source' takes an edge_index: transpose 'adj_t' instead"
            )
        if adj.shape != (num_targets, num_sources):
            raise ValueError(
                f"'adj_t' has shape {list(adj.shape)}, but there are {num_targets} target and "
                f"{num_sources} source nodes; it must be [targets, sources]"
            )
        if adj.dense_dim():
            raise ValueError("'adj_t' must be sparse in both dimensions")
        parts, values = sparse_parts(adj)  # type: ignore[assignment]
        flip = adj.layout != torch.sparse_csc
    if not all(map(is_concrete, parts)):
        return Graph(_edge_index(parts, flip), num_sources, num_targets), values
    if values is None and (backend := choose("edges", parts[0])):
        return _compared(backend, parts[0], num_sources, num_targets, flip), values
    return _remembered(parts, num_sources, num_targets, flip), values


def trusted(graph: Graph) -> Graph:
    """``graph``, checked. Compiled code makes unchecked ones, and may fall back to eager mode."""
    if graph.checked:
        return graph
    return prepare_graph(graph.edge_index, graph.num_sources, graph.num_targets)[0]


def sparse_parts(matrix: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
    """The index tensors of a sparse matrix, and its values."""
    if torch.compiler.is_compiling():
        return torch.compiler.disable(_copied_parts)(matrix)
    if matrix.layout == torch.sparse_csr:
        return (matrix.crow_indices(), matrix.col_indices()), matrix.values()
    if matrix.layout == torch.sparse_csc:
        return (matrix.ccol_indices(), matrix.row_indices()), matrix.values()
    if matrix.layout != torch.sparse_coo:
        raise ValueError(f"A sparse matrix must be COO, CSR or CSC, not {matrix.layout}")
    if matrix.requires_grad:  # only coalesced values carry gradients
        matrix = matrix.coalesce()
        return (matrix.indices(),), matrix.values()
    indices, values = uncoalesced_parts(matrix)
    return (indices,), values


def _copied_parts(matrix: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
    """The compiler can take neither a sparse matrix nor a view of one."""
    parts, values = sparse_parts(matrix)
    return tuple(part.clone() for part in parts), values.clone()


def _plain_edge_index(index: Tensor) -> Tensor:
    if index.dim() != 2 or index.size(0) != 2 or index.dtype not in (torch.int64, torch.int32):
        raise ValueError(
            f"'edge_index' must hold integers in shape [2, num_edges], but is {index.dtype} "
            f"{list(index.shape)}; a dense adjacency matrix goes to the Dense layers"
        )
    # An EdgeIndex's own caches go stale on edits, and its sort order may be false.
    return index.as_tensor() if hasattr(index, "as_tensor") else index


def _edge_index(parts: tuple[Tensor, ...], flip: bool) -> Tensor:
    if len(parts) == 1:
        return parts[0].flip(0) if flip else parts[0]
    ptr, minor = parts
    counts = ptr.diff()
    require(  # repeat_interleave would write out of bounds
        (counts >= 0).all() & (counts.sum() == len(minor)),
        "The sparse matrix is malformed: its pointers must rise from 0 to the number of entries",
    )
    major = torch.repeat_interleave(counts, output_size=len(minor))
    return torch.stack([minor, major] if flip else [major, minor])


def _fingerprint(index: Tensor) -> Hashable:
    if not index.is_cpu:  # reading would stall the device; the back end finds what this misses
        return edit_count(index)
    dense = index.T if index.dim() == 2 and index.stride(0) == 1 else index
    # A hash of the contents also sees writes through NumPy.
    return xxhash.xxh3_64_intdigest(dense.contiguous().numpy().data)


def _compared(backend: Backend, index: Tensor, sources: int, targets: int, flip: bool) -> Graph:
    """Like :func:`_remembered`, where a kernel compares the edges with the graph's own copy."""
    storage = index.untyped_storage()
    key = sources, targets, flip, index.storage_offset(), index.shape, index.stride()
    if (views := _cache.get(storage)) is None:
        views = _cache[storage] = {}
    elif key in views and not backend.edges_differ(
        index, flip, (graph := views[key][1]).edge_index
    ):
        return graph
    _require_size(index, sources, targets)
    own = for_training(backend.copy_edges, index.flip(0) if flip else index, sources, targets)
    if own is None:
        return _checked((index,), sources, targets, flip, lasting=True)  # which says what is wrong
    if len(views) >= _VIEWS_KEPT:
        views.clear()
    views[key] = None, (graph := Graph(own, sources, targets, checked=True, lasting=True))
    return graph


def _require_size(index: Tensor, sources: int, targets: int) -> None:
    if max(index.size(1) + targets, sources + targets) > MAX_SIZE:
        raise ValueError(f"A graph may have {MAX_SIZE} nodes and edges at most; sample subgraphs")


# The compiler skips a caller that has a sparse argument, and would then try to compile this.
@never_compiled
def _remembered(parts: tuple[Tensor, ...], sources: int, targets: int, flip: bool) -> Graph:
    index = parts[-1]
    watcher = choose("refresh", index)
    # Off the CPU, only a back end with a refresh kernel notices an edit that torch's version
    # counter misses. Without one, nothing may be cached.
    if watcher is None and not index.is_cpu:
        return _checked(parts, sources, targets, flip, lasting=False)
    views = _cache.setdefault(index.untyped_storage(), {})
    layout = ((p.data_ptr(), p.shape, p.stride(), p.dtype) for p in parts)
    key, fingerprint = (watcher, sources, targets, flip, *layout), tuple(map(_fingerprint, parts))
    seen, graph = views.get(key, (None, None))
    if graph is not None and seen == fingerprint:
        if isinstance(graph, WatchedGraph):
            graph.refresh(parts, flip)
            if is_capturing(index):
                _captured.setdefault(index.untyped_storage(), set()).add(graph)
        return graph
    # Left uncached, the sort is recorded too, so each replay sorts the edges that it finds.
    if is_capturing(index):
        return _checked(parts, sources, targets, flip, lasting=False)
    with torch.inference_mode(False):
        graph = _checked(parts, sources, targets, flip, lasting=True)
        graph = graph if watcher is None else WatchedGraph(graph, watcher)
    if len(views) >= _VIEWS_KEPT:
        views.clear()
    views[key] = fingerprint, graph
    return graph


def _checked(
    parts: tuple[Tensor, ...], sources: int, targets: int, flip: bool, lasting: bool
) -> Graph:
    index = _edge_index(parts, flip)
    _require_size(index, sources, targets)
    for side, (size, role) in enumerate(((sources, "source"), (targets, "target"))):
        in_range = all_below(index[side], size)
        require(
            # A cached graph is checked once, so it can wait for the device and raise an ordinary
            # error.
            bool(in_range) if lasting else in_range,
            f"'edge_index' has a {role} index out of range: there are {size} {role} nodes, "
            "numbered from 0. Check that it belongs to this 'x'; for a bipartite graph, "
            "pass x=(x_src, x_dst)",
            OutOfRange,
        )
    # A copy: the backward pass must see the edges that the forward pass saw.
    own = index.to(torch.int32, memory_format=torch.contiguous_format, copy=True)
    return Graph(own, sources, targets, checked=True, lasting=lasting)
