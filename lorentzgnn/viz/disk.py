"""Points and geodesic edges, drawn in the Poincaré disk."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from torch import Tensor

from lorentzgnn.metrics.hops import adjacency_matrix

from ..manifolds._geoopt import geoopt
from ..ops.numbers import plain_numbers

_MAX_LEGEND_ENTRIES = 20


@torch.no_grad()
def to_disk(x: Tensor, manifold: geoopt.Manifold) -> Tensor:
    """Bring points of any width and curvature to the unit disk.

    At width 2 the map is exact. Wider points keep their distance from the origin, and take their
    direction from the two principal axes of the tangent space there. Euclidean points are
    projected on those axes and scaled to fit.

    Args:
        x: Points ``[N, ambient width]``.
        manifold: The manifold that they lie on.

    Returns:
        Float64 points ``[N, 2]`` on the CPU.
    """
    if x.dim() != 2:
        raise ValueError(f"x must hold one point a row, got shape {list(x.shape)}")
    if not x.isfinite().all():
        raise ValueError("x holds NaN or infinite values")
    if not (manifold.is_flat or manifold.family == "hyperbolic"):
        raise ValueError(f"A disk shows hyperbolic or flat space, not {manifold}")
    tangent = manifold.to_euclidean(x).cpu().double()
    if tangent.size(1) > 2:
        plane = tangent @ torch.linalg.eigh(tangent.T @ tangent).eigenvectors[:, [-1, -2]]
    else:
        plane = torch.nn.functional.pad(tangent, (0, 2 - tangent.size(1)))
    if manifold.is_flat:
        return 0.95 * plane / max(plane.norm(dim=1).numpy().max(initial=0), 1e-300)
    norms = torch.tanh(float(manifold.c) ** 0.5 * tangent.norm(dim=1) / 2)
    return torch.view_as_real(torch.polar(norms, plane[:, 1].atan2(plane[:, 0])))


@plain_numbers
def geodesic_arcs(start: Tensor, end: Tensor, samples: int = 24) -> Tensor:
    """Trace the geodesics between pairs of points in the unit disk.

    Args:
        start: Points ``[E, 2]``.
        end: Points ``[E, 2]``.
        samples: Points on each arc, evenly spaced to the eye.

    Returns:
        Polylines ``[E, samples, 2]``.
    """
    a, b = (torch.complex(*point.unbind(1))[:, None] for point in (start, end))
    half_turn = (1 - a.conj() * b).angle()  # between the chord and the arc
    t = torch.linspace(0, 1, samples, dtype=start.dtype, device=start.device)
    length = t * torch.sinc(t * half_turn / torch.pi) / torch.sinc(half_turn / torch.pi)
    return torch.view_as_real(a + (b - a) * torch.polar(length, half_turn * (t - 1)))


def plot_disk(
    x: Tensor,
    manifold: geoopt.Manifold,
    *,
    edge_index: Tensor | None = None,
    color: Tensor | np.ndarray | Sequence[Any] | str | None = None,
    labels: Sequence[Any] | Mapping[int, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw points in the Poincaré disk, placed by :func:`to_disk`.

    Args:
        x: Points ``[N, ambient width]``. Draw a result of :func:`cosne` with ``Poincare()``.
        manifold: The manifold that they lie on. A flat one gets straight edges and no rim.
        edge_index: Edges ``[2, E]``, drawn as geodesics.
        color: One Matplotlib colour, or a value for each point. Floats get a colour bar;
            integers, booleans and strings are classes, with a legend if there are at most 20.
        labels: Text for every point, or a mapping from some points' indices to text. It is shown
            as it is, never read as mathematics.
        ax: Where to draw; by default a new figure.

    Returns:
        The axes.
    """
    points = to_disk(x, manifold)
    texts = _texts_by_index(labels, len(points))
    if ax is None:
        ax = plt.subplots(figsize=(6, 6), layout="constrained")[1]
    if not manifold.is_flat:
        ax.add_patch(Circle((0, 0), 1, facecolor="0.98", edgecolor="0.3", linewidth=0.8, zorder=0))
    if edge_index is not None:
        source, target = adjacency_matrix(edge_index, len(points)).nonzero()
        start, end = points[source[source < target]], points[target[source < target]]
        lines = torch.stack([start, end], dim=1) if manifold.is_flat else geodesic_arcs(start, end)
        ax.add_collection(LineCollection(list(lines.numpy()), colors="0.6", lw=0.5, zorder=1))
    _scatter(ax, points.numpy(), color)
    for index, text in texts.items():
        ax.annotate(
            str(text),
            tuple(points[index].tolist()),
            xytext=(3, 3),
            textcoords="offset points",
            fontsize=8,
            parse_math=False,
        )
    ax.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), aspect="equal")
    ax.set_axis_off()
    return ax


def _texts_by_index(
    labels: Sequence[Any] | Mapping[int, Any] | None, count: int
) -> Mapping[int, Any]:
    if labels is None:
        return {}
    if isinstance(labels, Mapping):
        if strays := [index for index in labels if index not in range(count)]:
            raise ValueError(f"labels names point {strays[0]!r}, but x has {count} points")
        return labels
    if len(labels) != count:
        raise ValueError(f"labels has {len(labels)} entries for {count} points")
    return dict(enumerate(labels.tolist() if isinstance(labels, Tensor) else labels))


def _scatter(ax: Axes, points: np.ndarray, color: Any) -> None:
    size = float(np.clip(5000 / max(len(points), 1), 3, 30))
    style: dict[str, Any] = {"s": size, "linewidths": 0, "zorder": 2}
    if color is None or isinstance(color, str):
        ax.scatter(points[:, 0], points[:, 1], color=color, **style)
        return
    values = np.asarray(color.tolist() if isinstance(color, Tensor) else color)
    if values.shape != (len(points),):
        raise ValueError(f"color has shape {list(values.shape)} for {len(points)} points")
    if values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise ValueError("color holds NaN or infinite values")
        ax.figure.colorbar(
            ax.scatter(points[:, 0], points[:, 1], c=values, **style), ax=ax, shrink=0.6
        )
        return
    classes, members = np.unique(values, return_inverse=True)
    palette = plt.get_cmap("tab10" if len(classes) <= 10 else "tab20")
    ax.scatter(points[:, 0], points[:, 1], c=palette(members % palette.N), **style)
    if 0 < len(classes) <= _MAX_LEGEND_ENTRIES:
        handles = [plt.Line2D([], [], marker="o", ls="", c=palette(i)) for i in range(len(classes))]
        legend = ax.legend(
            handles,
            ["class"] * len(classes),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
        )
        # Set afterwards, since Matplotlib drops entries that start with an underscore.
        for text, name in zip(legend.get_texts(), classes, strict=True):
            text.set(text=str(name), parse_math=False)
