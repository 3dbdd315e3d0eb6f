"""Keeping points on the manifold where ``to_hetero`` adds up relations, or types of node."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from ..manifolds import Manifold


class _Sum:
    """A sum of sets of points, which knows how many went into it."""

    def __init__(self, total: Tensor, terms: int, manifold: Manifold) -> None:
        self.total, self.terms, self.manifold = total, terms, manifold

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> _Sum:
        first, second = args
        if function is torch.add:
            return cls(first.total + second.total, first.terms + second.terms, first.manifold)
        if function is torch.div:  # aggr='mean'
            return first
        raise ValueError(
            f"aggr='{function.__name__}' of points is no point on {first.manifold}: "
            "give to_hetero aggr='sum' or aggr='mean'"
        )


def mean_point(merged: _Sum | Proxy) -> Any:
    if isinstance(merged, Proxy):
        return merged.tracer.create_proxy("call_function", mean_point, (merged,), {})
    if merged.terms == 1:
        return merged.total
    return merged.manifold.map_rows("renormalize", merged.total / merged.terms, cancels=True)


class MergesRelations:
    """For the modules whose results ``to_hetero`` aggregates: convs and pooling.

    When traced, one records a call that gives a :class:`_Sum`, and then :func:`mean_point`.
    ``to_hetero`` puts its aggregation between the two.
    """

    manifold: Manifold

    def __call__(self, *args: Any, _as_sum: bool = False, **kwargs: Any) -> Any:
        call = super().__call__  # type: ignore[misc]
        traced = [x for x in (*args, *kwargs.values()) if isinstance(x, Proxy)]
        if not traced:
            out = call(*args, **kwargs)
            return _Sum(out, 1, self.manifold) if _as_sum else out
        # A subclass's own forward may give something other than points.
        gives_points = self.forward.__module__.startswith(f"{__package__}.")  # type: ignore[attr-defined]
        if self.manifold.is_flat or not gives_points or kwargs.get("return_attention_weights"):
            return call(*args, **kwargs)
        merged = call(*args, _as_sum=True, **kwargs)
        return merged if _as_sum else mean_point(merged)  # unpickling traces a graph once more
