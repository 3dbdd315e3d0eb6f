"""How a primitive's kernels meet autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..backends._compat import direct_apply
from ..backends.dispatch import Backend, choose, request

Tensors = Sequence[Any]  # each a tensor or None


class Call:
    """One use of a primitive: its back end, its graph if it has one, and its settings."""

    keeps_output = False
    is_compiled = False  # its two passes then run on different instances

    def __init__(self, backend: Backend, graph: Any = None, *settings: Any) -> None:
        self.backend, self.graph, self.settings = backend, graph, settings

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        """The result and, if autograd is ``recording``, what else the backward pass needs."""
        raise NotImplementedError

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        """Empty tensors like those of :meth:`forward`, for ``torch.compile``."""
        raise NotImplementedError

    def kept(self, tensors: Tensors, needed: Sequence[bool]) -> Tensors:
        """The inputs that the ``needed`` gradients depend on."""
        return tensors

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        """A gradient for each input. ``saved`` is what was kept, and then the further results."""
        raise NotImplementedError

    def is_first_order(self, grad: Tensor) -> bool:
        """False if torch needs to see the backward pass: to differentiate it, or to batch it."""
        return not torch.is_grad_enabled() and choose("rows", grad) is self.backend


def apply(call: Call, *tensors: Any) -> Tensor:
    """Run ``call``, outside ``torch.compile``."""
    if torch.is_grad_enabled():
        for x in tensors:
            if x is not None and x.requires_grad:
                return _record(call, *tensors)
    return call.forward(tensors, False)[0]


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *tensors: Any) -> Tensor:
        outputs = call.forward(tensors, True)
        ctx.call = call
        kept = call.kept(tensors, ctx.needs_input_grad[1:])
        ctx.save_for_backward(*kept, *(outputs if call.keeps_output else outputs[1:]))
        return outputs[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        # Restore the forward pass's back end: its use_backend block may have ended, and on a GPU
        # autograd calls this from another thread.
        before, request.name = request.name, ctx.call.backend.NAME
        try:
            return None, *ctx.call.backward(ctx.saved_tensors, ctx.needs_input_grad[1:], grad)
        finally:
            request.name = before


_record = direct_apply(_Recorded)


def gradients_by_torch(
    definition: Any, tensors: Tensors, needed: Sequence[bool], grad: Tensor
) -> Tensors:
    """The gradients of ``definition(tensors)``, which torch can differentiate again."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view each, so that a tensor that is passed twice gets a gradient for each use.
        tensors = [x if x is None else x.view_as(x) for x in tensors]
        out = definition(tensors).to(grad.dtype)
    inputs = [x for x, wanted in zip(tensors, needed, strict=True) if wanted]
    if not out.requires_grad:
        return spread_over(needed, [torch.zeros_like(x) for x in inputs])
    grads = torch.autograd.grad(out, inputs, grad, create_graph=again, materialize_grads=True)
    return spread_over(needed, grads)


def spread_over(needed: Sequence[bool], values: Sequence[Any]) -> list[Any]:
    """``values`` in the places that are ``needed``, and ``None`` in the others."""
    remaining = iter(values)
    return [next(remaining) if wanted else None for wanted in needed]
