"""Plots float32 error against radius, for lorentzgnn and for geoopt, on synthetic points.

    python benchmarks/precision.py --out precision.png

Each library gets the same float32 input. The answers come from mpmath, in 120 digits.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import geoopt
import mpmath as mp
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from lorentzgnn import Lorentz

WIDTH, STEP, EPS = 16, 0.1, 2.0**-23
CEILING = 1e3  # where worse errors, and NaNs, are drawn


def exact_point(x: Tensor) -> Any:
    space = [mp.mpf(value) for value in x[1:].tolist()]
    return np.array([mp.sqrt(1 + mp.fdot(space, space)), *space])


def exact_vector(x: Any, u: Tensor) -> Any:
    space = [mp.mpf(value) for value in u[1:].tolist()]
    return np.array([mp.fdot(x[1:], space) / x[0], *space])


def norm(v: Any) -> Any:
    return mp.sqrt(abs(mp.fdot(v[1:], v[1:]) - v[0] ** 2))


def distance(x: Any, y: Any) -> Any:
    return 2 * mp.asinh(norm(x - y) / 2)


def dist_error(manifold: Any, x: Tensor, y: Tensor, u: Tensor) -> Any:
    return abs(manifold.dist(x, y).item() - distance(exact_point(x), exact_point(y)))


def expmap_error(manifold: Any, x: Tensor, y: Tensor, u: Tensor) -> Any:
    base = exact_point(x)
    v = exact_vector(base, u)
    truth = base * mp.cosh(norm(v)) + v * (mp.sinh(norm(v)) / norm(v))
    return distance(exact_point(manifold.expmap(x, u)), truth)


def logmap_error(manifold: Any, x: Tensor, y: Tensor, u: Tensor) -> Any:
    base, end = exact_point(x), exact_point(y)
    d = distance(base, end)
    truth = (end - base * mp.cosh(d)) * (d / mp.sinh(d) if d else 1)
    return norm(exact_vector(base, manifold.logmap(x, y)) - truth)


ERRORS: dict[str, Callable[..., Any]] = {
    "dist": dist_error,
    "expmap": expmap_error,
    "logmap": logmap_error,
}


def sample(radius: float, count: int) -> list[tuple[Tensor, ...]]:
    """Points x at this radius, vectors u of length STEP, and y = exp(x, u), rounded to float32."""
    m = Lorentz()
    axis, heading = torch.nn.functional.normalize(torch.randn(2, count, WIDTH).double(), dim=-1)
    x = m.from_euclidean(radius * axis)
    u = m.transp0(x, torch.nn.functional.pad(STEP * heading, (1, 0)))
    return list(zip(x.float(), m.expmap(x, u).float(), u.float(), strict=True))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("precision.png"))
    parser.add_argument("--samples", type=int, default=50, help="at each radius")
    args = parser.parse_args(argv)
    torch.manual_seed(0)
    radii = np.arange(0.5, 16.5, 0.5)
    samples = [sample(radius, args.samples) for radius in radii]
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    figure.suptitle(
        f"Worst float32 error of {args.samples} synthetic steps of length {STEP}, width {WIDTH}"
    )
    for axes, (op, error) in zip(figure.subplots(1, 3, sharey=True), ERRORS.items(), strict=True):
        for name, manifold in (("lorentzgnn", Lorentz()), ("geoopt", geoopt.Lorentz())):
            with mp.workdps(120):
                errors = np.array(
                    [[float(error(manifold, *case)) for case in group] for group in samples]
                )
            worst = np.nan_to_num(errors, nan=CEILING).max(1).clip(max=CEILING)
            axes.semilogy(radii, worst, label=name)
            print(
                op,
                name,
                *(f"r={r:g}: {e:.1e}" for r, e in zip(radii[3::4], worst[3::4], strict=True)),
            )
        axes.semilogy(radii, EPS * np.sinh(radii), "k:", label="spacing of float32 points")
        axes.axhline(STEP, color="grey", linewidth=0.8, label="the step itself")
        axes.set(title=op, xlabel="distance from the origin")
    figure.axes[0].set_ylabel(f"error (NaN is drawn at {CEILING:g})")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
