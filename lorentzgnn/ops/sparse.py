"""Differentiable products over a graph's edges. Each one's gradient is made of the others."""

from collections.abc import Sequence

from torch import Tensor

from ..backends import reference
from ..backends.dispatch import choose
from .call import Call, Tensors
from .compiled import run
from .graph import Graph
from .prepare import trusted


def _check_rows(graph: Graph, x: Tensor, rows: int) -> None:
    if x.dim() not in (2, 3) or x.size(0) != rows:
        raise ValueError(f"Expected [{rows}, width] or [{rows}, heads, width], got {list(x.shape)}")
    check_device(graph, x)


def check_device(graph: Graph, *tensors: Tensor | None) -> None:
    device = graph.edge_index.device
    for x in tensors:
        if x is not None and x.device != device:
            raise ValueError(f"The edges are on {device}, the values on {x.device}")


def spmm(
    graph: Graph,
    x: Tensor,
    weight: Tensor | None = None,
    *,
    loops: bool = False,
    transpose: bool = False,
    exact: bool = True,
) -> Tensor:
    """Sum ``weight * x[source]`` into each edge's target, with no edges × width temporary.

    Args:
        graph: The edges.
        x: ``[sources, width]`` or ``[sources, heads, width]``.
        weight: ``[edges]`` or ``[edges, heads]``, in the order of the edges; 1 if absent.
        loops: Add each node's own row.
        transpose: Sum against the edges.
        exact: Accumulate in float64, so that a hub rounds once.
    """
    _check_rows(graph, x, graph.num_rows(not transpose))
    if loops and graph.num_sources != graph.num_targets:
        raise ValueError("'loops' needs as many sources as targets")
    if weight is not None:
        if weight.shape != (graph.num_edges, *x.shape[1:-1]):
            expected = [graph.num_edges, *x.shape[1:-1]]
            raise ValueError(f"Expected edge weights of shape {expected}, got {list(weight.shape)}")
        check_device(graph, weight)
        weight = weight if weight.dtype == x.dtype else weight.to(x.dtype)
    backend = choose("sparse", x, weight)
    if backend is None:
        return reference.gathered_spmm(graph, x, weight, loops, transpose)
    return run(_Spmm, backend, graph, (loops, transpose, exact), x, weight)


def sddmm(graph: Graph, at_target: Tensor, at_source: Tensor) -> Tensor:
    """``at_target[target] · at_source[source]`` for each edge, and for each head."""
    _check_rows(graph, at_target, graph.num_targets)
    _check_rows(graph, at_source, graph.num_sources)
    if at_target.shape[1:] != at_source.shape[1:] or at_target.dtype != at_source.dtype:
        raise ValueError("The rows at the targets and at the sources must match in shape and dtype")
    backend = choose("sparse", at_target, at_source)
    if backend is None:
        return reference.gathered_sddmm(graph, at_target, at_source)
    return run(_Sddmm, backend, graph, (), at_target, at_source)


def edge_sum(graph: Graph, values: Tensor, *, transpose: bool = False) -> Tensor:
    """The sum of ``values`` ``[edges]`` at each target, or with ``transpose`` at each source."""
    if choose("edge_sum", values) is None:
        ends = graph.ends(transpose)[1]
        return values.new_zeros(graph.num_rows(transpose)).index_add(0, ends, values)
    ones = values.new_ones(graph.num_rows(not transpose), 1)  # a GPU's index_add has no fixed order
    return spmm(graph, ones, values, transpose=transpose).squeeze(1)


def edge_peak(graph: Graph, score: Tensor) -> Tensor:
    """For each edge, the highest ``score`` ``[edges, heads]`` into its target, with no gradient.

    A centroid ignores the sum of its weights, so ``exp(score - peak)`` is all the softmax it needs.
    """
    if score.dim() != 2 or score.size(0) != graph.num_edges:
        raise ValueError(f"Expected scores [{graph.num_edges}, heads], got {list(score.shape)}")
    check_device(graph, score)
    backend = choose("peaks", score)
    if backend is None:
        return reference.peaks(graph, score.detach())
    return backend.peaks(trusted(graph), score.detach())


class _Spmm(Call):
    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        self.graph = trusted(self.graph)
        return (self.backend.spmm(self.graph, *tensors, *self.settings),)

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        x, transpose = tensors[0], self.settings[1]
        return (x.new_empty((self.graph.num_rows(transpose), *x.shape[1:])),)

    def kept(self, tensors: Tensors, needed: Sequence[bool]) -> Tensors:
        return tensors[0] if needed[1] else None, tensors[1]

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        (x, weight), (loops, transpose, _), graph = saved, self.settings, self.graph
        grad_x = grad_weight = None
        if needed[0]:
            grad_x = spmm(graph, grad, weight, loops=loops, transpose=not transpose, exact=False)
        if needed[1]:
            grad_weight = sddmm(graph, x, grad) if transpose else sddmm(graph, grad, x)
        return grad_x, grad_weight


class _Sddmm(Call):
    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        self.graph = trusted(self.graph)
        return (self.backend.sddmm(self.graph, *tensors),)

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (tensors[0].new_empty((self.graph.num_edges, *tensors[0].shape[1:-1])),)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        at_target, at_source = saved
        grad_target = grad_source = None
        if needed[0]:
            grad_target = spmm(self.graph, at_source, grad, exact=False)
        if needed[1]:
            grad_source = spmm(self.graph, at_target, grad, transpose=True, exact=False)
        return grad_target, grad_source
