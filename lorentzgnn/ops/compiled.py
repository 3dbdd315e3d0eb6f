"""Running a :class:`Call` within ``torch.compile``, which sees it as one opaque operator."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..backends._compat import constant_under_compile
from ..backends.dispatch import Backend, load, use_backend
from .call import Call, apply, spread_over
from .graph import Graph
from .prepare import prepare_graph


def run(
    make: Callable[..., Call], backend: Backend, graph: Any, settings: Any, *tensors: Any
) -> Tensor:
    """The result of ``make(backend, graph, *settings)``. Settings are floats, or else constants."""
    if torch.compiler.is_compiling():
        return run_opaque(make, backend, graph, settings, *tensors)[0]
    return apply(make(backend, graph, *settings), *tensors)


def run_opaque(
    make: Callable[..., Call], backend: Backend, graph: Any, settings: Any, *tensors: Any
) -> list[Tensor]:
    """Like :func:`run` within ``torch.compile``, with all the results."""
    present = [x for x in tensors if x is not None]
    recipe = _register(
        make,
        backend.NAME,
        None if graph is None else type(graph),
        tuple(x is not None for x in tensors),
        *(float if isinstance(s, float) else s for s in settings),
    )
    numbers = [s for s in settings if isinstance(s, float)]
    indices, sizes = ([], []) if graph is None else graph.parts()
    recording = torch.is_grad_enabled() and any(x.requires_grad for x in present)
    operator = _on_cached_graph if isinstance(graph, Graph) else _self_contained
    return operator(recipe, numbers, indices, sizes, present, recording)


class _Recipe(NamedTuple):
    """What an operator cannot take as arguments: functions, classes and their like."""

    make: Callable[..., Call]
    backend: str
    kind_of_graph: Any
    present: tuple[bool, ...]
    settings: tuple[Any, ...]

    def call(self, numbers: Sequence[float], graph: Any) -> Call:
        remaining = iter(numbers)
        settings = [float(next(remaining)) if s is float else s for s in self.settings]
        call = self.make(load(self.backend), graph, *settings)
        call.is_compiled = True
        return call

    def graph(self, indices: Sequence[Tensor], sizes: Sequence[int], real: bool = True) -> Any:
        if self.kind_of_graph is Graph and real:
            return prepare_graph(indices[0], *sizes)[0]
        return self.kind_of_graph and self.kind_of_graph(*indices, *sizes)


_recipes: dict[str, _Recipe] = {}


@constant_under_compile
def _register(make: Any, backend: str, kind_of_graph: Any, present: Any, *settings: Any) -> str:
    """A name for the recipe. It is alike in every process, as the compiler's cache outlives one."""
    recipe = _Recipe(make, backend, kind_of_graph, present, settings)
    name = _describe(recipe)
    while _recipes.setdefault(name, recipe) != recipe:
        name += "'"
    return name


def _describe(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({' '.join(map(_describe, value))})"
    return getattr(value, "__qualname__", None) or str(value)


def _forward(
    name: str,
    numbers: Sequence[torch.types.Number],
    indices: Sequence[Tensor],
    sizes: Sequence[int],
    tensors: Sequence[Tensor],
    recording: bool,
) -> list[Tensor]:
    recipe = _recipes[name]
    with use_backend(recipe.backend):
        call = recipe.call(numbers, recipe.graph(indices, sizes))
        return [
            x.contiguous() for x in call.forward(spread_over(recipe.present, tensors), recording)
        ]


def _allocate(
    name: str, numbers: Any, indices: Any, sizes: Any, tensors: Any, recording: bool
) -> Any:
    recipe = _recipes[name]
    call = recipe.call([1.0] * len(numbers), recipe.graph(indices, sizes, real=False))
    return list(call.allocate(spread_over(recipe.present, tensors), recording))


def _backward(
    name: str,
    numbers: Sequence[torch.types.Number],
    indices: Sequence[Tensor],
    sizes: Sequence[int],
    tensors: Sequence[Tensor],
    needed: Sequence[bool],
    results: Sequence[Tensor],
    grad: Tensor,
) -> list[Tensor]:
    recipe = _recipes[name]
    inputs = spread_over(recipe.present, tensors)
    wanted = tuple(map(bool, spread_over(recipe.present, needed)))
    with use_backend(recipe.backend), torch.no_grad():
        call = recipe.call(numbers, recipe.graph(indices, sizes))
        grads = call.backward([*call.kept(inputs, wanted), *results], wanted, grad)
    pairs = compress(zip(grads, inputs, strict=True), wanted)
    # A call may have added one gradient into another, of the same tensor.
    return [
        x.new_zeros(x.shape) if g is None else g.sum_to_size(x.shape).to(x.dtype).contiguous()
        for g, x in pairs
    ]


def _allocate_gradients(name: str, numbers: Any, indices: Any, sizes: Any, *rest: Any) -> Any:
    tensors, needed, *_ = rest
    return [x.new_empty(x.shape) for x in compress(tensors, needed)]


def _define(name: str, tags: tuple[torch.Tag, ...]) -> Callable[..., list[Tensor]]:
    forward, backward = (
        torch.library.custom_op(f"lorentzgnn::{name}{suffix}", body, mutates_args=(), tags=tags)
        for suffix, body in (("", _forward), ("_backward", _backward))
    )

    def save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
        ctx.name, ctx.numbers, indices, ctx.sizes, tensors, _ = inputs
        ctx.needed, ctx.index_count = [x.requires_grad for x in tensors], len(indices)
        keeps_output = getattr(_recipes[ctx.name].make, "keeps_output", False)
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*indices, *tensors, *(output if keeps_output else output[1:]))

    def differentiate(ctx: Any, grads: list[Tensor]) -> tuple[Any, ...]:
        saved, first, last = list(ctx.saved_tensors), ctx.index_count, len(ctx.needed)
        indices, tensors, results = saved[:first], saved[first:][:last], saved[first + last :]
        found = backward(
            ctx.name, ctx.numbers, indices, ctx.sizes, tensors, ctx.needed, results, grads[0]
        )
        # torch treats an empty list argument as a list of tensors, whose gradient is a list too.
        numbers: Any = None if ctx.numbers else []
        sizes: Any = None if ctx.sizes else []
        return None, numbers, [None] * first, sizes, spread_over(ctx.needed, found), None

    forward.register_fake(_allocate)
    backward.register_fake(_allocate_gradients)
    forward.register_autograd(differentiate, setup_context=save)
    return forward


_self_contained = _define("call", ())
# The graph cache keeps tensors between calls, which Inductor's CUDA graphs do not allow.
_on_cached_graph = _define("call_on_graph", (torch.Tag.cudagraph_unsafe,))
