"""The matrix product of a linear layer, for dense and for sparse input."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends.dispatch import Backend, choose
from .call import Call, Tensors, gradients_by_torch
from .compiled import run
from .prepare import prepare_graph
from .rowcall import Formula, Key, RowCall, runs_on, split_arguments
from .rowwise import rowwise, working_dtype
from .sparse import spmm


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``, on the quickest kernel. ``x`` may be a sparse COO, CSR or CSC matrix."""
    if x.layout != torch.strided:
        graph, values = prepare_graph(x, weight.size(1), x.size(0))
        out = spmm(graph, weight.T, values, exact=False)
        return out if bias is None else out + bias
    backend = choose("linear", x, weight, bias)
    if backend is None:
        return F.linear(x, weight, bias)
    return run(_Linear, backend, None, (), x, weight, bias)


def linear_rows(
    formula: Formula,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *args: Any,
    heads: int | None = None,
) -> Tensor:
    """``rowwise(formula, linear(x, weight, bias), *args)``, a tile of rows at a time.

    With ``heads``, each row of the product is cut into so many. ``args`` broadcast to those rows.
    """
    signature, numbers, tensors = split_arguments(args)
    backend = choose("linear_rows", x, weight, bias, *tensors)
    if backend is not None:
        product = torch.float32, operator.index(weight.size(0)) // (heads or 1)
        key = formula, (product, *signature), working_dtype(*tensors), True
        if runs_on(backend, key):
            settings = heads, key, *numbers
            return run(_LinearRows, backend, None, settings, x, weight, bias, *tensors)
    return rowwise(formula, in_heads(linear(x, weight, bias), heads), *args)


def in_heads(z: Tensor, heads: int | None) -> Tensor:
    return z if heads is None else z.unflatten(-1, (heads, z.size(-1) // heads))


class _Linear(Call):
    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        out, stages = self.backend.linear_stages(*tensors)
        self.backend.run(out.numel() // out.size(-1), *stages)
        return (out,)

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        x, weight = tensors[:2]
        return (x.new_empty((*x.shape[:-1], weight.size(0))),)

    def kept(self, tensors: Tensors, needed: Sequence[bool]) -> Tensors:
        return tensors[:2]

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        (x, weight), (wants_x, wants_weight, wants_bias) = saved, needed
        if self.is_first_order(grad):
            return _gradients(self.backend, grad.contiguous(), x, weight, needed)
        rows = grad.reshape(-1, weight.size(0))
        return (
            grad @ weight if wants_x else None,
            rows.T @ x.reshape(-1, x.size(-1)) if wants_weight else None,
            rows.sum(0) if wants_bias else None,
        )


def _gradients(
    backend: Backend,
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    needed: Sequence[bool],
    *first: Any,
    so_far: Tensor | None = None,
) -> list[Tensor | None]:
    """Of a product, whose own gradient the stages that come ``first`` write."""
    grads, stages, afterwards = backend.linear_gradient_stages(grad, x, weight, needed, so_far)
    backend.run(x.numel() // x.size(-1), *first, *stages)
    if afterwards is not None:
        afterwards()
    return grads


class _LinearRows(Call):
    """Its tensors are x, the weight, the bias, and then the formula's further ones."""

    def __init__(
        self, backend: Backend, graph: None, heads: int | None, key: Key, *numbers: float
    ) -> None:
        self.backend, self.heads, self.rows = backend, heads, RowCall(backend, None, key, *numbers)

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        backend, rows, heads = self.backend, self.rows, self.heads or 1
        x, weight, bias, *others = tensors
        z, stages = backend.linear_stages(x, weight, bias, self.heads)
        out, count = rows.room_for_result(z, not recording), x.numel() // x.size(-1)
        arguments = rows.inputs([z, *others], tuple(z.shape)[:-1], count * heads)
        arguments += out, rows.plan.width
        backend.run(count, *stages, rows.plan.forward.stage(count, arguments, heads))
        return (out, z) if recording else (out,)

    def allocate(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        x, plan = tensors[0], self.rows.plan
        batch = x.shape[:-1] if self.heads is None else (*x.shape[:-1], self.heads)
        out = x.new_empty((*batch, plan.width), dtype=plan.dtype)
        return (out, x.new_empty((*batch, plan.widths[0]))) if recording else (out,)

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        if not self.is_first_order(grad):
            return gradients_by_torch(self._definition, saved[:-1], needed, grad)
        x, weight, _, *others, z = saved
        grads, kernel, arguments = self.rows.gradient_kernel(
            [z, *others], (True, *needed[3:]), grad, tuple(z.shape)[:-1]
        )
        first, so_far = kernel.stage(x.numel() // x.size(-1), arguments, self.heads or 1), None
        # If the formula reads x too, its two gradients are added while they are in the cache.
        if others and others[-1] is x and needed[0] and needed[-1] and grads[-1].shape == x.shape:
            so_far, grads[-1] = grads[-1], None
        own = _gradients(self.backend, grads[0], x, weight, needed, first, so_far=so_far)
        return *own, *grads[1:]

    def _definition(self, tensors: Tensors) -> Tensor:
        return self.rows.definition([in_heads(F.linear(*tensors[:3]), self.heads), *tensors[3:]])
