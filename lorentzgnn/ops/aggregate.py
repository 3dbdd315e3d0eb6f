"""Weighted means of points: lift, weighted sum, normalise."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..backends.dispatch import Backend, choose
from ..backends.reference import Groups
from ..backends.trace import Exchange, Rule
from ..geometry.rows import Row
from .graph import Graph
from .mean import WeightedMean, staged_mean
from .messages import fusing_backend, pass_messages
from .numbers import as_size
from .precision import lift_for_sum
from .rowwise import working_dtype
from .space import GeometryFormula, Space, in_geometry
from .sparse import check_device, spmm
from .totals import group_totals, require_groups

Mean = tuple[GeometryFormula, GeometryFormula]  # what is summed, and what is made of the sum
CENTROID: Mean = "lift", "normalize"


@dataclass(frozen=True)
class _Averaging(Rule):
    mean: WeightedMean

    def sent(self, c: Row, *source: Row) -> list[Row]:
        return [self.mean.sent(c, *source)]

    def message(self, c: Row, received: list[Row], sent: list[Row], edge: list[Row]) -> Row:
        return sent[0] if edge[0] is None else sent[0] * edge[0]

    def finish(self, c: Row, total: Row, received: list[Row]) -> Row:
        return self.mean.finish(c, total, *received)


def _rule(*fields: Any) -> Rule:
    return _Averaging(WeightedMean(*fields))


def aggregate(
    space: Space,
    graph: Graph,
    source: Tensor,
    root: Tensor | None,
    weight: Tensor | None,
    mean: Mean = CENTROID,
    *,
    fresh: bool = False,
    then: tuple[Any, ...] = (),
) -> Tensor:
    """The weighted mean of the points that each target receives, and of its ``root``.

    Args:
        space: Where the points lie.
        graph: The edges.
        source: ``[sources, coordinates]``.
        root: ``[targets, coordinates]``, with the weight 1; it may be ``source`` itself.
        weight: ``[edges]``, none negative; 1 if absent.
        mean: The two formulas that define the mean.
        fresh: The points come straight from a manifold's map, so their time can be trusted.
        then: A formula to apply to each mean, and its further rows, which broadcast.
    """
    dtype, roots = working_dtype(source), () if root is None or root is source else (root,)
    if weight is not None and not weight.is_floating_point():
        weight = weight.to(dtype)
    if backend := fusing_backend(space, source, root, *then[1:]):
        check_device(graph, source, weight)
        own = tuple(x.expand(graph.num_targets, x.size(-1) if x.dim() else 1) for x in then[1:])
        edges = (None if weight is None else weight.unsqueeze(1),)
        given = Exchange(space.curvature(), (source,), own, roots, edges, root is source)
        return _fused(backend, space, graph, given, mean, *then[:1])
    if backend := choose("sparse_rows", source, weight, root, space.log_c, *then[1:]):
        check_device(graph, source)
        double, last = dtype == torch.float64, then[0] if then else None
        formulas, apart = WeightedMean(space.geometry, double, *mean, last), (*roots, None)[0]
        tensors: tuple[Any, ...] = source, weight, apart, *then[1:]
        loops = root is source
        return staged_mean(backend, space, graph, formulas, *tensors, fresh=fresh, loops=loops)
    if mean == CENTROID:
        lifts = lift_for_sum(space, source, *roots, fresh=fresh)
    else:
        lifts = [space.map_rows(mean[0], x) for x in (source, *roots)]
    total = spmm(graph, lifts[0], weight, loops=root is source)
    total = total + lifts[1] if roots else total
    out = space.map_rows(mean[1], total, dtype=dtype, cancels=mean == CENTROID)
    return space.map_rows(then[0], out, *then[1:], cancels=True) if then else out


def pool(space: Space, x: Tensor, index: Tensor, size: int | None, dim: int) -> Tensor:
    """The centroid of the points along ``dim`` that share an ``index``, for each of ``size``."""
    if index.shape != (x.size(dim),) or index.dtype not in (torch.int64, torch.int32):
        raise ValueError(
            f"The groups must be {x.size(dim)} integers, one for each point, "
            f"but are {index.dtype} {list(index.shape)}"
        )
    if size is None:
        size = int(index.max()) + 1 if index.numel() else 0
    size = as_size("size", size)
    rows = x.movedim(dim, 0) if x.dim() > 2 else x
    require_groups(index, size)
    groups = Groups(index.to(torch.int32, copy=True), size)  # the backward pass reads it too
    if x.device == index.device and (backend := fusing_backend(space, rows)):
        given = Exchange(space.curvature(), (rows,), edges=(None,))
        return _fused(backend, space, groups, given, CENTROID).movedim(0, dim)
    total = group_totals(groups, in_geometry, space.geometry, True, "lift", space.curvature(), rows)
    out = space.map_rows("normalize", total, dtype=working_dtype(x), cancels=True)
    return out.movedim(0, dim) if x.dim() > 2 else out


def _fused(
    backend: Backend,
    space: Space,
    graph: Any,
    given: Exchange,
    mean: Mean,
    then: GeometryFormula | None = None,
) -> Tensor:
    dtype = working_dtype(*given.sources, *given.targets[:1])
    fields = space.geometry, dtype == torch.float64, *mean, then
    return pass_messages(backend, graph, given, dtype, _rule, *fields)
