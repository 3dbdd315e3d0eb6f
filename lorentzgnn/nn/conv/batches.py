"""Several sets of points on one graph, as PyG's convs take them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import torch
from torch import Tensor


def over_batches[Forward: Callable[..., Tensor]](forward: Forward) -> Forward:
    """Let a conv's ``forward`` take ``[..., nodes, :]``, as so many copies of the graph."""

    @wraps(forward)
    def batched(
        conv: Any,
        x: Any,
        edge_index: Tensor,
        edge_weight: Any = None,
        size: Any = None,
        **options: Any,
    ) -> Tensor:
        sides = (x,) if isinstance(x, Tensor) else tuple(x)
        if sides[0].dim() <= 2:
            return forward(conv, x, edge_index, edge_weight, size, **options)
        batch = sides[0].shape[:-2]
        if sides[-1] is not None and sides[-1].shape[:-2] != batch:
            raise ValueError("The sources and the targets in 'x' must have the same batch shape")
        one = [p if p is None else p.new_empty(p.shape[-2:]) for p in sides]
        source, target, graph, weight = conv.prepare(
            one[0] if len(one) == 1 else one, edge_index, edge_weight, size
        )
        if len(sides) == 1 and target is not source:  # 'size' has chosen the targets
            sides = x, None if target is None else x[..., : graph.num_targets, :]
        copies, counts = batch.numel(), (graph.num_sources, graph.num_targets)
        numbers = torch.arange(copies, device=graph.edge_index.device)[:, None]
        ends = [(end + n * numbers).flatten() for end, n in zip(graph.ends(), counts, strict=True)]
        rows = [p if p is None else p.flatten(0, -2) for p in sides]
        out = forward(
            conv,
            rows[0] if len(rows) == 1 else tuple(rows),
            torch.stack(ends[::-1] if conv.flow == "target_to_source" else ends),
            weight if weight is None else weight.repeat(copies),
            tuple(copies * count for count in counts),
            **options,
        )
        return out.view(*batch, graph.num_targets, out.size(-1))

    return cast(Forward, batched)
