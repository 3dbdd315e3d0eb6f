"""A linear layer's products: on our matmul where that has been seen to be faster, else torch's."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor

from .._compat import constant_under_compile
from .language import MAX_WIDTH
from .launch import Stage, run
from .matmul import affine, outer_sums
from .memory import empty
from .target import PROCESSOR, TARGET

VARIABLE = "LORENTZGNN_MATMUL"
forced = os.environ.get(VARIABLE) or None
if forced not in (None, "own", "torch"):
    raise ValueError(f"{VARIABLE} must be 'own' or 'torch', not {forced!r}")

_KERNEL_FROM = 1 << 18  # multiplications; below this, setting up costs more than it saves
_ALONE_FROM = 1 << 21  # the same, for a product that torch could differentiate by itself
_MAX_WEIGHTS = 1 << 20  # beyond this they leave the cache, and need a BLAS's blocking
_NARROW_UP_TO = 1 << 15  # weights
_RACES = {"narrow": (3072, 65), "wide": (3072, 257)}  # rows, and a width with its time


def takes_linear(x: Tensor, weight: Tensor, bias: Tensor | None, *_: Tensor | None) -> bool:
    return (
        x.dtype == weight.dtype == torch.float32
        and (bias is None or (bias.dtype == torch.float32 and bias.shape == weight.shape[:1]))
        and x.dim() > 1
        and x.layout == torch.strided
        and weight.dim() == 2
        and 0 < x.size(-1) == weight.size(1)
        and weight.size(0) > 0
        and not torch.is_autocast_enabled("cpu")
    )


def beats_blas(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    is_large = takes_linear(x, weight, bias) and x.numel() * weight.size(0) >= _ALONE_FROM
    return is_large and _is_ours(x.numel() // x.size(-1), *weight.shape)


def _is_ours(rows: int, width: int, depth: int) -> bool:
    weights = width * depth
    if rows * weights < _KERNEL_FROM or weights > _MAX_WEIGHTS or max(width, depth) > MAX_WIDTH:
        return False
    kind, least_rows = ("narrow", 96) if weights <= _NARROW_UP_TO else ("wide", 384)
    return rows >= least_rows and _chosen(kind) == "own"


@constant_under_compile
def _chosen(kind: str) -> str:
    return forced or winner(kind)


@cache
def winner(kind: str) -> str:
    """``'own'`` or ``'torch'``. They round differently, so a machine keeps its first verdict."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    capability = torch.backends.cpu.get_cpu_capability()
    name = f"matmul-{kind}-{PROCESSOR}-{TARGET.name}-torch-{torch.__version__}-{capability}"
    path = Path(home, "lorentzgnn", name)
    if verdict := _stored(path):
        return verdict
    verdict = _race(*_RACES[kind])
    with contextlib.suppress(OSError):  # the home may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        if not _stored(path):  # another process may have been first
            path.write_bytes(verdict.encode())
    return _stored(path) or verdict


def _stored(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        return {b"own": "own", b"torch": "torch"}.get(path.read_bytes())
    return None


def _race(rows: int, width: int) -> str:
    """Time a layer's three products both ways, by turns."""
    x, out, weight, of_weight = (
        torch.ones(n, width, dtype=torch.float32, device="cpu") for n in (rows, rows, width, width)
    )
    of_bias = weight[0].clone()

    def own() -> None:
        run(rows, affine(x, weight, of_bias, out, False))
        run(rows, affine(x, weight.T, None, out, False), outer_sums(x, x, of_weight, of_bias))

    def by_torch() -> None:
        torch.addmm(of_bias, x, weight.T, out=out)
        torch.mm(x, weight, out=out), torch.mm(x.T, x, out=of_weight), torch.sum(x, 0, out=of_bias)

    def seconds(work: Callable[[], None]) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    turns = [(seconds(own), seconds(by_torch)) for _ in range(8)]
    ours, theirs = map(min, zip(*turns, strict=True))
    return "own" if ours < theirs else "torch"


def linear_stages(
    x: Tensor, weight: Tensor, bias: Tensor | None, heads: int | None = None
) -> tuple[Tensor, list[Stage]]:
    """``x @ weight.T + bias``, with each row cut into ``heads``, once the stages have run."""
    (width, depth), batch = weight.shape, tuple(x.shape)[:-1]
    out = empty((*batch, width) if heads is None else (*batch, heads, width // heads), x)
    rows = x.numel() // depth
    if _is_ours(rows, width, depth):
        return out, [affine(x.contiguous(), weight, bias, out, False)]
    x, target = _as_matrix(x, depth), _as_matrix(out, width)
    if bias is None:
        torch.mm(x, weight.T, out=target)
    else:
        torch.addmm(bias, x, weight.T, out=target)
    return out, []


def linear_gradient_stages(
    grad: Tensor, x: Tensor, weight: Tensor, needed: Sequence[bool], so_far: Tensor | None = None
) -> tuple[list[Tensor | None], list[Stage], Callable[[], None] | None]:
    """The ``needed`` gradients of x, the weight and the bias, once the stages and the call ran.

    ``grad`` is contiguous, and an earlier stage may still fill it, as it may a part of the
    gradient of x, ``so_far``.
    """
    (width, depth), adds = weight.shape, so_far is not None
    of_x = so_far if adds or not needed[0] else empty(x.shape, x)
    of_weight = of_bias = None
    if needed[1] or needed[2]:
        of_weight, of_bias = empty((width, depth), x), empty((width,), x)
    grads = [of_x, of_weight if needed[1] else None, of_bias if needed[2] else None]
    if not _is_ours(x.numel() // depth, width, depth):
        return grads, [], partial(_gradients_by_torch, grad, x, weight, adds, *grads)
    stages = [] if of_x is None else [affine(grad, weight.T, None, of_x, adds)]
    if of_weight is not None and of_bias is not None:
        stages.append(outer_sums(grad, x.contiguous(), of_weight, of_bias))
    return grads, stages, None


def _gradients_by_torch(
    grad: Tensor, x: Tensor, weight: Tensor, adds: bool, *results: Tensor | None
) -> None:
    (width, depth), (of_x, of_weight, of_bias) = weight.shape, results
    grad = _as_matrix(grad, width)
    if of_x is not None:
        of_x = _as_matrix(of_x, depth)
        torch.addmm(of_x, grad, weight, beta=int(adds), out=of_x)
    if of_weight is not None:
        torch.mm(grad.T, _as_matrix(x, depth), out=of_weight)
    if of_bias is not None:
        torch.sum(grad, 0, out=of_bias)


def _as_matrix(x: Tensor, width: int) -> Tensor:
    return x if x.dim() == 2 else x.reshape(-1, width)
