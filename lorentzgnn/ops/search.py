"""Finding close pairs of rows within packed segments, in bounded memory."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..backends import reference
from ..backends.dispatch import choose
from ..backends.reference import Lists
from .call import Call, Tensors
from .compiled import run_opaque


@torch.no_grad()
def close_pairs(x: Tensor, end: Tensor, radius: float, capacity: int) -> tuple[Tensor, Tensor]:
    """Find the pairs ``i < j < end[i]`` whose rows of ``x`` may lie within ``radius``.

    No such pair is missed; a few that lie just outside may be included.

    Returns:
        The pairs ``[2, count]`` of rows that have fewer than ``capacity`` of them, and the other,
        crowded rows, whose pairs are not listed.
    """
    x = x.float().contiguous()
    if len(x):
        low, high = x.aminmax()
        magnitude = float(torch.maximum(-low, high).nan_to_num(torch.inf))
        radius = _with_margin(radius, magnitude, x.size(1))
    return (choose("close_pairs", x, end) or reference).close_pairs(x, end, radius, capacity)


def close_lists(x: Tensor, ptr: Tensor, radius: float, capacity: int) -> Lists | None:
    """Like :func:`close_pairs`, as a list for each row; a crowded row lists its whole segment.

    Their sizes do not depend on the values, so nothing waits for the device. ``None`` if the back
    end has no such search.
    """
    backend = choose("close_lists", x, ptr)
    if backend is None:
        return None
    x = x.detach().float()
    tensors = x, ptr, _with_margin(radius, torch.linalg.vector_norm(x, dim=1), x.size(1))
    if torch.compiler.is_compiling():
        return Lists(*run_opaque(_CloseLists, backend, None, (capacity,), *tensors))
    return Lists(*backend.close_lists(*tensors, capacity))


class _CloseLists(Call):
    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return self.backend.close_lists(*tensors, *self.settings)

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return self.backend.list_outputs(tensors[0], *self.settings)


def _with_margin(radius: float, magnitude: Tensor | float, width: int) -> Any:
    """Room for float32's rounding, in the search and in the making of its rows."""
    return radius * (1 + 1e-3) + 1e-5 * width**0.5 * magnitude
