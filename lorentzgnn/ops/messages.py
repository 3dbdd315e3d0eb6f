"""Message passing by a rule of row formulas, on a back end that fuses all its steps."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..backends import reference
from ..backends.dispatch import Backend, choose
from ..backends.trace import Exchange, Rule
from .call import Call, Tensors, gradients_by_torch
from .compiled import run
from .graph import Graph
from .prepare import trusted
from .space import Space


def fusing_backend(space: Space, *rows: Tensor | None) -> Backend | None:
    """The back end that has one kernel for a rule on these rows, if any does."""
    return choose("messages", *rows, space.log_c)


def pass_messages(
    backend: Backend,
    graph: Any,
    given: Exchange,
    dtype: torch.dtype,
    rule: Callable[..., Rule],
    *fields: Any,
) -> Tensor:
    """Run ``rule(*fields)`` over a graph, groups or lists."""
    c, *tensors = given.flat()
    learnt = c if isinstance(c, Tensor) else None
    settings = rule, fields, given.counts(), given.loops, dtype, c if learnt is None else None
    return run(_Messages, backend, graph, settings, learnt, *tensors)


class _Messages(Call):
    def __init__(self, backend: Backend, graph: Any, *settings: Any) -> None:
        super().__init__(backend, graph)
        rule, fields, self.counts, self.loops, self.dtype, self.fixed_c = settings
        self.rule = rule(*fields)

    def _exchange(self, tensors: Tensors) -> Exchange:
        c = self.fixed_c if tensors[0] is None else tensors[0]
        return Exchange.from_flat([c, *tensors[1:]], self.counts, self.loops)

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        given = self._exchange(tensors)
        if isinstance(self.graph, Graph):
            self.graph = trusted(self.graph)
        return self.backend.messages(self.graph, self.rule, given, self.dtype, recording)

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        given = self._exchange(tensors)
        return self.backend.message_outputs(self.graph, self.rule, given, self.dtype, recording)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        tensors, sums = saved[: len(needed)], saved[len(needed) :]
        if not self.is_first_order(grad):
            return gradients_by_torch(self._definition, tensors, needed, grad)
        given = self._exchange(tensors)
        wanted = given.holding(needed)
        return self.backend.message_gradients(
            self.graph, self.rule, given, wanted, sums, grad
        ).flat()

    def _definition(self, tensors: Tensors) -> Tensor:
        return reference.messages(self.graph, self.rule, self._exchange(tensors))
