"""One comparison, and the contenders in it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lorentzgnn.backends.llvm import linear


@dataclass
class Call:
    """``function(*args)``. The backward pass reaches its parameters and its arguments."""

    function: Any
    args: tuple[Any, ...]
    next_args: Callable[[], tuple[Any, ...]] | None = None  # for input that changes at each step

    def work(self, backward: bool, compiled: bool) -> Callable[[], object]:
        function = torch.compile(self.function) if compiled else self.function
        parameters: Iterable[Tensor] = getattr(self.function, "parameters", tuple)()
        own = list(parameters)
        seeds: dict[torch.Size, Tensor] = {}

        def run() -> None:
            args = self.next_args() if self.next_args else self.args
            with torch.set_grad_enabled(backward):
                out = function(*args)
            if backward:
                if out.shape not in seeds:
                    seeds[out.shape] = torch.randn_like(out)
                leaves = own + [a for a in args if isinstance(a, Tensor) and a.requires_grad]
                torch.autograd.grad(out, leaves, seeds[out.shape], allow_unused=True)

        return run


@dataclass
class Variant:
    """One of our own contenders: ``compiled`` in any mode, or on the matmul of this name."""

    call: Any
    compiled: bool = False
    matmul: str | None = None

    def work(self, backward: bool, compiled: bool) -> Callable[[], object]:
        work = self.call.work(backward, compiled or self.compiled)

        def run() -> None:
            before, linear.forced = linear.forced, self.matmul or linear.forced
            work()
            linear.forced = before

        return run


def on_each_matmul(call: Call) -> dict[str, Variant]:
    if torch.get_default_device().type != "cpu":
        return {}
    return {f"ours, {name} matmul": Variant(call, matmul=name) for name in ("own", "torch")}


@dataclass
class Whole:
    """Work that holds its own backward pass, such as an epoch."""

    model: torch.nn.Module
    run: Callable[[Any], object]

    def work(self, backward: bool, compiled: bool) -> Callable[[], object]:
        model = torch.compile(self.model) if compiled else self.model
        return lambda: self.run(model)


@dataclass
class Case:
    """The first contender is ours. ``make`` builds them, only if the case is run."""

    group: str
    name: str
    make: Callable[[], dict[str, Any]]
    only: str | None = None  # the one pass that makes sense
