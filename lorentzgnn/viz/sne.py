"""CO-SNE: t-SNE with hyperbolic distances on both sides."""

import math

import numpy as np
import torch
from torch import Tensor

from ..ops.numbers import plain_numbers

MAX_POINTS = 10_000
_GAMMA = 0.1  # width of the Cauchy kernel in the disk
_EXAGGERATION = 12.0
_NORM_WEIGHT = 30.0
_MAX_NORM = 1 - 1e-5  # further out, float32 cannot tell neighbours apart
_BLOCK_PAIRS = 2**17  # a block's temporaries stay in the processor's cache


@torch.no_grad()
@plain_numbers
def cosne(
    distances: Tensor | np.ndarray,
    *,
    norms: Tensor | np.ndarray | None = None,
    perplexity: float = 30,
    seed: int = 0,
    steps: int = 400,
) -> Tensor:
    r"""Lay points out in the unit Poincaré disk with CO-SNE (Guo et al. 2022).

    Gaussian affinities of the given distances are matched by :math:`\gamma^2 / (d^2 + \gamma^2)`
    of the distances in the disk, with :math:`\gamma = 0.1`. Time and memory grow as :math:`N^2`.

    Args:
        distances: Hyperbolic distances ``[N, N]``, as from ``manifold.cdist(x, x)``, between at
            most 10,000 points.
        norms: Each point's norm in the unit ball, ``[N]``. A penalty keeps it in the picture, so
            that depth in a hierarchy stays visible.
        perplexity: The effective number of neighbours, lowered to ``(N - 1) / 3`` if above it.
        seed: Seeds the first layout. The global random state is left alone.
        steps: Gradient steps.

    Returns:
        Float32 points ``[N, 2]`` on the CPU, of norm below 1.
    """
    distances = torch.as_tensor(distances).cpu()
    _check_distances(distances)
    if not perplexity >= 1:
        raise ValueError(f"perplexity must be at least 1, got {perplexity}")
    count = len(distances)
    if norms is not None:
        norms = torch.as_tensor(norms).cpu().double()
        if norms.shape != (count,) or not ((norms >= 0) & (norms <= 1)).all():
            raise ValueError(f"norms must be {count} numbers from 0 to 1: norms in the unit ball")
    if count < 2:
        return torch.zeros(count, 2) if norms is None else _to_plane(_inside(norms + 0j))

    affinities = _affinities(distances, min(perplexity, max((count - 1) / 3, 1)))
    generator = torch.Generator().manual_seed(seed)
    points = 0.01 * torch.randn(count, dtype=torch.complex128, generator=generator)
    momentum, power = torch.zeros_like(points), torch.zeros(count, dtype=torch.float64)
    for step in range(steps):
        progress = step / steps
        gradient = _divergence_gradient(points, affinities, _EXAGGERATION if progress < 0.25 else 1)
        squared_norms = points.abs().square()
        if norms is not None and progress >= 0.4:  # once the clusters have found their directions
            gradient += _NORM_WEIGHT * 4 / count * (squared_norms - norms.square()) * points
        gradient *= (1 - squared_norms) / 2  # per unit of hyperbolic length
        momentum = 0.8 * momentum + 0.2 * gradient
        power = 0.95 * power + 0.05 * gradient.abs().square()
        move = -0.05 * min(1, 4 * (1 - progress)) * momentum / (power.sqrt() + 1e-30)
        points = _inside((points + move / 2) / (1 + points.conj() * move / 2))
    return _to_plane(points)


def _check_distances(distances: Tensor) -> None:
    if distances.dim() != 2 or distances.size(0) != distances.size(1):
        raise ValueError(
            f"distances must be a square matrix, got shape {list(distances.shape)}; "
            "for points, pass manifold.cdist(x, x)"
        )
    if len(distances) > MAX_POINTS:
        raise ValueError(f"distances has {len(distances)} points; sample at most {MAX_POINTS}")
    if not (distances.isfinite() & (distances >= 0)).all():
        raise ValueError("distances must be finite and not negative")


def _inside(points: Tensor) -> Tensor:
    return points * (_MAX_NORM / points.abs()).clamp(max=1)


def _to_plane(points: Tensor) -> Tensor:
    return torch.view_as_real(points).float()


def _row_blocks(count: int) -> list[slice]:
    rows = max(_BLOCK_PAIRS // count, 1)
    return [slice(start, start + rows) for start in range(0, count, rows)]


def _affinities(distances: Tensor, perplexity: float) -> Tensor:
    """Symmetric Gaussian affinities that sum to 1; bisection finds each row's bandwidth."""
    count = len(distances)
    conditional = torch.zeros(count, count)
    nearest = min(count - 1, math.ceil(5 * perplexity))  # the Gaussian is negligible further out
    for rows in _row_blocks(count):
        squared = distances[rows].double().square()
        squared.diagonal(rows.start).fill_(math.inf)
        squared, columns = squared.topk(nearest, largest=False)
        squared = squared - squared[:, :1]
        squared /= squared[:, -1:].clamp(min=1e-300)
        log_precision = torch.zeros(len(squared), 1, dtype=torch.float64)
        for halving in range(20):
            weights = torch.softmax(-squared * log_precision.exp(), dim=1)
            entropy = torch.special.entr(weights).sum(1, keepdim=True)
            log_precision += (entropy - math.log(perplexity)).sign() * 16 / 2**halving
        conditional[rows].scatter_(1, columns, weights.float())
    return (conditional + conditional.T).div_(2 * count)


def _divergence_gradient(points: Tensor, affinities: Tensor, exaggeration: float) -> Tensor:
    """The gradient of KL(affinities, kernel) at complex ``points``, block by block."""
    plane = _to_plane(points)
    conformal = (1 / (1 - points.abs().square())).float()
    forces = torch.empty(2, len(points), 2)  # attraction, and repulsion before it is normalised
    kernel_sum = 0.0
    for rows in _row_blocks(len(points)):
        across, up = (plane[rows, axis, None] - plane[:, axis] for axis in (0, 1))
        # sinh²(distance / 2)
        chord = (across.square() + up.square()).mul_(conformal).mul_(conformal[rows, None])
        chord.clamp_(min=1e-20)
        root = torch.addcmul(chord, chord, chord).sqrt_()
        distance = (chord + root).mul_(2).log1p_()
        kernel = distance.square().add_(_GAMMA**2).reciprocal_()
        kernel.diagonal(rows.start).zero_()
        kernel_sum += kernel.sum().item()
        slope = distance.div_(root).mul_(kernel)
        for force, weight in zip(forces, (affinities[rows] * slope, kernel * slope), strict=True):
            pull = torch.stack([(weight * across) @ conformal, (weight * up) @ conformal], dim=1)
            force[rows] = pull + (weight * chord).sum(1, keepdim=True) * plane[rows]
    gradient = 8 * conformal[:, None] * (exaggeration * forces[0] - forces[1] / kernel_sum)
    return torch.view_as_complex(gradient.double())
