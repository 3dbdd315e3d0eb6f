"""Checks for your own layers, and a way to find where a model first goes wrong."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from . import nn
from .backends._compat import tree_leaves
from .manifolds import Manifold
from .models import HyperGNN

__all__ = [
    "Fault",
    "assert_equivariant",
    "assert_on_manifold",
    "find_first_fault",
    "random_isometry",
]

# Modules that keep a manifold, but give Euclidean values.
_GIVE_FEATURES = (nn.ToEuclidean, nn.HyperClassifier, nn.HyperMLR, nn.FermiDiracDecoder, HyperGNN)


def _off_manifold(x: Tensor, manifold: Manifold, tol: float) -> str | None:
    if x.dim() == 0 or x.size(-1) <= manifold.time_dims:
        return f"shape {list(x.shape)} cannot hold points of {manifold}"
    defect = manifold.defect(x.detach())
    wrong = ~(defect <= tol)
    if not wrong.any():
        return None
    return (
        f"{int(wrong.sum())} of {wrong.numel()} rows are not on {manifold}: the first is "
        f"{wrong.nonzero()[0].tolist()}, and the worst is off by {defect.max():.2g}"
    )


def assert_on_manifold(x: Tensor, manifold: Manifold, *, tol: float = 1e-5) -> None:
    """Assert that each row of ``x`` is finite, and a point to within the relative error ``tol``."""
    problem = _off_manifold(x, manifold, tol)
    if problem:
        raise AssertionError(problem)


def random_isometry(
    manifold: Manifold, like: Tensor, *, boost: float = 1.0, seed: int = 0
) -> Callable[[Tensor], Tensor]:
    """A random rotation, then a translation by the distance ``boost``, for points like ``like``."""
    width, generator = like.size(-1) - manifold.time_dims, torch.Generator().manual_seed(seed)
    matrix = torch.randn(width, width, dtype=torch.float64, generator=generator)
    step = width // len(manifold.factors)  # each factor turns on its own
    blocks = (matrix[at : at + step, at : at + step] for at in range(0, width, step))
    rotation = torch.block_diag(*(torch.linalg.qr(block).Q for block in blocks)).to(like.device)
    to = manifold.from_euclidean((boost * matrix[0] / matrix[0].norm()).to(like))
    return lambda x: manifold.boost(manifold.rotate(x, rotation), to)


@torch.no_grad()
def assert_equivariant(
    function: Callable[..., Tensor],
    manifold: Manifold,
    x: Tensor,
    *args: Any,
    boost: float = 1.0,
    tol: float = 1e-4,
    trials: int = 3,
) -> None:
    """Assert that moving ``x`` by an isometry moves ``function(x, *args)`` in the same way.

    Aggregations are equivariant; a layer with a weight matrix, as a rule, is not.

    Args:
        function: From points to points of the same width.
        manifold: Where they lie.
        x: The points to try.
        *args: Further arguments, which do not move.
        boost: How far each isometry translates; 0 tries rotations alone.
        tol: The greatest distance allowed between the two results.
        trials: The number of isometries.
    """
    out = function(x, *args)
    for seed in range(trials):
        move = random_isometry(manifold, x, boost=boost, seed=seed)
        error = manifold.dist(function(move(x), *args), move(out))
        if not (error <= tol).all():
            raise AssertionError(f"Not equivariant: the results lie up to {error.max():.2g} apart")


class Fault(NamedTuple):
    """The module, by its name within the model, and what is wrong with its output."""

    name: str
    module: Module
    problem: str

    def __str__(self) -> str:
        return f"{self.name or 'the model'} ({type(self.module).__name__}): {self.problem}"


class _Found(Exception):
    pass


def _finite(values: Any) -> bool:
    tensors = (x for x in tree_leaves(values) if isinstance(x, Tensor))
    return all(x.isfinite().all() for x in tensors if x.layout == torch.strided)


def find_first_fault(model: Module, *args: Any, tol: float = 1e-4, **kwargs: Any) -> Fault | None:
    """Run ``model(*args, **kwargs)``, and name the first module whose output is wrong.

    Every output must be finite. That of a module with a ``.manifold`` must also lie on it, unless
    the module is or holds one of our heads, or sets ``returns_points = False``. A module that has
    no ``.manifold`` but breaks points, such as a plain ``ReLU``, is named too if the next layer
    needs points.

    Returns:
        The fault, or ``None`` if there is none.
    """
    latest: list[tuple[str, Module, Any]] = []

    def check_output(name: str, module: Module, inputs: Any, options: Any, output: Any) -> None:
        latest[:] = [(name, module, output)]
        if not _finite(output):
            cause = "" if _finite(inputs) else ", and neither was its input"
            raise _Found(Fault(name, module, f"the output is not finite{cause}"))
        manifold, first = getattr(module, "manifold", None), next(iter(tree_leaves(output)), None)
        if options.get("tangent"):  # TangentLinear, asked for vectors
            return
        if isinstance(manifold, Manifold) and isinstance(first, Tensor) and _gives_points(module):
            problem = _off_manifold(first, manifold, tol)
            if problem:
                raise _Found(Fault(name, module, problem))

    def check_input(name: str, module: Module, inputs: Any) -> None:
        manifold: Any = getattr(module, "source", module.manifold)
        x = next(iter(tree_leaves(inputs)), None)
        if isinstance(x, Tensor) and x.is_floating_point():
            problem = _off_manifold(x[x.isfinite().all(-1) & x.any(-1)], manifold, tol)
            if problem and latest and latest[0][2] is x:
                raise _Found(Fault(*latest[0][:2], problem))
            if problem:
                raise _Found(Fault(name, module, f"in its input, {problem}"))

    hooks = []
    for name, module in model.named_modules():
        hooks.append(module.register_forward_hook(partial(check_output, name), with_kwargs=True))
        if _takes_points(module):
            hooks.append(module.register_forward_pre_hook(partial(check_input, name)))
    try:
        with torch.no_grad():
            model(*args, **kwargs)
    except _Found as found:
        return found.args[0]
    finally:
        for hook in hooks:
            hook.remove()
    return None


def _gives_points(module: Module) -> bool:
    # A model that holds a head may give Euclidean values, so only its layers are checked.
    is_model = any(isinstance(inner, _GIVE_FEATURES) for inner in module.modules())
    return getattr(module, "returns_points", not is_model)


def _takes_points(module: Module) -> bool:
    ours = any(kind.__module__.startswith(nn.__name__) for kind in type(module).__mro__)
    takes_features = isinstance(module, (nn.ToManifold, nn.Renormalize, HyperGNN))
    return ours and hasattr(module, "manifold") and not takes_features
