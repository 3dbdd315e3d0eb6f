"""Differentiable products over a graph's edges. Each one's gradient is made of the others."""

from typing import Any

import torch
from torch import Tensor

from . import sparse_backends as backends
from .graph import Graph
from .jit.dispatch import direct_apply, has_memory, is_transformed


def _needs_plain_ops(x: Tensor) -> bool:
    return not torch.compiler.is_compiling() and (is_transformed() or not has_memory(x))


def _records(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def _check_rows(x: Tensor, rows: int) -> None:
    if x.dim() not in (2, 3) or x.size(0) != rows:
        raise ValueError(f"Expected [{rows}, width] or [{rows}, heads, width], got {list(x.shape)}")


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
        exact: On the CPU, accumulate in float64, so that a hub rounds once.
    """
    _check_rows(x, graph.num_rows(not transpose))
    if loops and graph.num_sources != graph.num_targets:
        raise ValueError("'loops' needs as many sources as targets")
    if weight is not None:
        if weight.shape != (graph.num_edges, *x.shape[1:-1]):
            expected = [graph.num_edges, *x.shape[1:-1]]
            raise ValueError(f"Expected edge weights of shape {expected}, got {list(weight.shape)}")
        weight = weight.to(x.dtype)
    if _needs_plain_ops(x) or (weight is not None and _needs_plain_ops(weight)):
        return backends.gathered_spmm(graph, x, weight, loops, transpose)
    if _records(x, weight):
        apply = _Spmm.apply if torch.compiler.is_compiling() else _record_spmm
        return apply(x, weight, graph, loops, transpose, exact)
    return backends.spmm(graph, x, weight, loops, transpose, exact)


def sddmm(graph: Graph, at_target: Tensor, at_source: Tensor) -> Tensor:
    """``at_target[target] · at_source[source]`` for each edge, and for each head."""
    _check_rows(at_target, graph.num_targets)
    _check_rows(at_source, graph.num_sources)
    if at_target.shape[1:] != at_source.shape[1:] or at_target.dtype != at_source.dtype:
        raise ValueError("The rows at the targets and at the sources must match in shape and dtype")
    if _needs_plain_ops(at_target) or _needs_plain_ops(at_source):
        return backends.gathered_sddmm(graph, at_target, at_source)
    if _records(at_target, at_source):
        return _Sddmm.apply(at_target, at_source, graph)
    return backends.sddmm(graph, at_target, at_source)


def edge_peak(graph: Graph, score: Tensor) -> Tensor:
    """For each edge, the highest ``score`` ``[edges, heads]`` into its target, with no gradient.

    A centroid ignores the sum of its weights, so ``exp(score - peak)`` is all the softmax it needs.
    """
    if score.dim() != 2 or score.size(0) != graph.num_edges:
        raise ValueError(f"Expected scores [{graph.num_edges}, heads], got {list(score.shape)}")
    return backends.peaks(graph, score.detach())


class _Spmm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        graph: Graph,
        loops: bool,
        transpose: bool,
        exact: bool,
    ) -> Tensor:
        ctx.graph, ctx.loops, ctx.transpose = graph, loops, transpose
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        return backends.spmm(graph, x, weight, loops, transpose, exact)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), back = ctx.saved_tensors, not ctx.transpose
        grad_x = grad_weight = None
        if ctx.needs_input_grad[0]:
            grad_x = spmm(ctx.graph, grad, weight, loops=ctx.loops, transpose=back, exact=False)
        if ctx.needs_input_grad[1]:
            grad_weight = sddmm(ctx.graph, grad, x) if back else sddmm(ctx.graph, x, grad)
        return grad_x, grad_weight, None, None, None, None


_record_spmm = direct_apply(_Spmm)


class _Sddmm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, at_target: Tensor, at_source: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(at_target, at_source)
        return backends.sddmm(graph, at_target, at_source)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        at_target, at_source = ctx.saved_tensors
        grad_target = grad_source = None
        if ctx.needs_input_grad[0]:
            grad_target = spmm(ctx.graph, at_source, grad, exact=False)
        if ctx.needs_input_grad[1]:
            grad_source = spmm(ctx.graph, at_target, grad, transpose=True, exact=False)
        return grad_target, grad_source, None
