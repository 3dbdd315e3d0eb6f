"""The manifolds' verbs against geoopt's, in float64 (which is right) and in float32."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import geoopt
import torch
from torch import Tensor

from lorentzgnn import Lorentz, Poincare

from .case import Call, Case

PEERS = {Lorentz: geoopt.Lorentz, Poincare: geoopt.PoincareBall}
ARGUMENTS = {
    "expmap0": "o",
    "logmap0": "x",
    "expmap": "xu",
    "logmap": "xy",
    "transp": "xyu",
    "dist": "xy",
    "dist0": "x",
    "inner": "xuv",
    "projx": "x",
    "proju": "xy",
    "egrad2rgrad": "xy",
}


def verb(kind: Any, name: str, count: int, width: int) -> dict[str, Call]:
    m = kind()
    x, y = m.random_normal(2, count, m.ambient_dim(width), std=width**-0.5)
    rows = {"x": x, "y": y, "u": m.logmap(x, y), "v": m.proju(x, y), "o": m.logmap0(x)}

    def call(manifold: Any, dtype: torch.dtype) -> Call:
        method = getattr(manifold.to(dtype), name)
        args = tuple(rows[k].to(dtype, copy=True).requires_grad_() for k in ARGUMENTS[name])
        if name == "inner":  # without it, geoopt's ball broadcasts to [count, count]
            return Call(partial(method, keepdim=True), args)
        if name == "egrad2rgrad" and isinstance(manifold, geoopt.Lorentz):  # it writes to its input
            return Call(lambda x, u: method(x, u.clone()), args)
        return Call(method, args)

    return {
        "ours": call(m, torch.float32),
        "geoopt float64": call(PEERS[kind](), torch.float64),
        "geoopt float32": call(PEERS[kind](), torch.float32),
    }


def centroid(count: int, width: int) -> dict[str, Call]:
    x = Poincare().random_normal(count // 10, 10, width, std=width**-0.5)

    def peer(dtype: torch.dtype) -> Call:
        midpoint = partial(geoopt.PoincareBall().to(dtype).weighted_midpoint, reducedim=[1])
        return Call(midpoint, (x.to(dtype, copy=True).requires_grad_(),))

    ours = Call(Poincare().centroid, (x.clone().requires_grad_(),))
    return {
        "ours": ours,
        "geoopt float64": peer(torch.float64),
        "geoopt float32": peer(torch.float32),
    }


def _naive_cdist(x: Tensor, y: Tensor) -> Tensor:
    return (torch.cat([x[:, :1], -x[:, 1:]], 1) @ y.T).clamp_min(1 + 1e-7).acosh()


def cdist(count: int, width: int, clustered: bool) -> dict[str, Call]:
    m, shape = Lorentz(), (2, count, width + 1)
    centers = m.random_normal(4, width + 1, std=8 * width**-0.5)[torch.randint(4, (count,))]
    points = m.random_normal(
        *shape, mean=centers if clustered else None, std=0.01 if clustered else width**-0.5
    )
    args = tuple(x.clone().requires_grad_() for x in points)
    return {"ours": Call(m.cdist, args), "naive": Call(_naive_cdist, args)}


def cases(quick: bool) -> Iterator[Case]:
    for count, width in [(50, 8)] if quick else [(1000, 2), (1000, 32), (10**6, 2), (10**6, 32)]:
        size = f"synthetic {count:,} × {width}"
        for kind in PEERS:
            for name in ARGUMENTS:
                yield Case(
                    kind.__name__, f"{name}, {size}", partial(verb, kind, name, count, width)
                )
        yield Case("Poincare", f"centroid, {size}", partial(centroid, count, width))
    for count, width in [(50, 8)] if quick else [(5000, 2), (5000, 32), (5000, 256)]:
        for clustered in (False, True):
            label = f"synthetic {count:,} × {width}{', clustered' if clustered else ''}"
            yield Case("cdist", label, partial(cdist, count, width, clustered))
