"""Points whose space parts are those of several others, side by side."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from ..backends.dispatch import Backend, choose
from .call import Call, Tensors, gradients_by_torch
from .compiled import run
from .rowcall import RowCall, as_rows
from .space import Space, on_first


def join(space: Space, points: Sequence[Tensor]) -> Tensor:
    """``from_space`` of the concatenated space parts."""
    is_plain = len(points) > 0 and space.log_c is None and space.geometry.is_simple
    backend = choose("join", *points) if is_plain else None
    if backend is None:
        parts = [space.map_rows("space", x) for x in points]
        return space.map_rows("from_space", torch.cat(parts, -1))
    forms = tuple((x.dtype, x.size(-1).__index__()) for x in points)
    settings = space.geometry, space.time_dims, forms, space.curvature()
    return run(_Join, backend, None, settings, *points)


class _Join(Call):
    """Each tile's space parts are written where the result's will be, and then mapped in place."""

    def __init__(self, backend: Backend, graph: None, *settings: Any) -> None:
        geometry, self.time_dims, forms, c = settings
        self.backend, self.dtype = backend, forms[0][0]

        def call(formula: str, form: tuple[torch.dtype, int]) -> RowCall:
            signature = form, geometry, self.dtype == torch.float64, formula, float
            return RowCall(backend, None, (on_first, signature, self.dtype, True), c)

        self.parts = [call("space", form) for form in forms]
        self.widths = [part.plan.width for part in self.parts]
        self.whole = call("from_space", (self.dtype, sum(self.widths)))

    def _joining(self, tensors: Tensors) -> tuple[Tensor, list[Tensor], list[Any]]:
        """Room for the result, each part's place in it, and the stages that fill those."""
        batch, width = tuple(tensors[0].shape)[:-1], self.whole.plan.width
        out, count = self.backend.empty((*batch, width), tensors[0]), math.prod(batch)
        starts = accumulate(self.widths, initial=self.time_dims)
        places = [out[..., at:] for at, _ in zip(starts, tensors, strict=False)]
        stages = [
            part.plan.forward.stage(count, [*part.inputs([x], batch, count), place, width])
            for part, x, place in zip(self.parts, tensors, places, strict=True)
        ]
        return out, places, stages

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (tensors[0].new_empty((*tensors[0].shape[:-1], self.whole.plan.width)),)

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        (out, places, stages), whole = self._joining(tensors), self.whole
        width = whole.plan.width
        count, arguments = out.numel() // width, [*whole.numbers, places[0], width, out, width]
        self.backend.run(count, *stages, whole.plan.forward.stage(count, arguments))
        return (out,)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        if not self.is_first_order(grad):
            return gradients_by_torch(self._definition, saved, needed, grad)
        (_, places, stages), whole = self._joining(saved), self.whole
        batch, width = tuple(grad.shape)[:-1], whole.plan.width
        count, joined, grads = math.prod(batch), (places[0], width), []
        arguments = [*whole.numbers, *joined, *as_rows(grad, width, batch, count), *joined]
        stages.append(whole.plan.backward((True,)).stage(count, arguments))
        for part, x, place, wanted in zip(self.parts, saved, places, needed, strict=True):
            arguments = [*part.inputs([x], batch, count), place, width]
            grads += part.add_gradients(arguments, [x], [wanted], batch)
            stages += [part.plan.backward((True,)).stage(count, arguments)] if wanted else []
        self.backend.run(count, *stages)
        return grads

    def _definition(self, tensors: Tensors) -> Tensor:
        parts = [part.definition([x]) for part, x in zip(self.parts, tensors, strict=True)]
        return self.whole.definition([torch.cat(parts, -1)])
