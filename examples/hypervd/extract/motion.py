"""How much, how erratically and where a snippet moves, from its optical flow.

A network that sees two frames through patches of 32 pixels notices little of that, and the
people on a surveillance camera may fill two of its patches.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

SIDE, FRAME_STEP = 112, 3  # 8 pictures a second, so that a slow camera's repeats look like no jerk
_LEVELS, _WINDOW, _DAMPING = 3, 5, 3e-4
_CELL = 4  # pixels
_NOISE = 0.02  # pixels a step
_WEIGHT = 0.5  # or these features would crowd out the network's
_QUANTILES = 1 - torch.from_numpy(np.geomspace(0.5, 1e-3, 32)).float()
_ZOOMS, _HELD = (0.5, 0.7), 0.85  # of the short side, and the share of the agitation to hold


class Window(NamedTuple):
    """A square, as a share of the short side, and of the room that it has to move in."""

    size: float = 1.0
    down: float = 0.5
    right: float = 0.5


class Motion:
    """Of grey bytes ``[frames, 112, 112]``. The camera's own movement is taken off the flow."""

    def __init__(self, pictures: np.ndarray) -> None:
        grey = torch.from_numpy(pictures).unsqueeze(1) / 255
        flow = optical_flow(grey[:-1], grey[1:])
        flow = F.avg_pool2d(flow - flow.flatten(2).median(dim=2).values[..., None, None], _CELL)
        change = 10 * F.avg_pool2d(grey.diff(dim=0).abs(), _CELL)[:, 0]
        speed, travel = flow.norm(dim=1).mean(dim=0), flow.mean(dim=0).norm(dim=0)
        self._agitation = (speed - travel).relu()  # movement that leads nowhere, unlike walking
        acceleration = flow.diff(dim=0).norm(dim=1).mean(dim=0)
        vertical = flow[:, 1].abs().mean(dim=0)
        shear = torch.cat(torch.gradient(flow, dim=(2, 3)), dim=1).norm(dim=1).mean(dim=0)
        changes = change.mean(dim=0), change.median(dim=0).values
        self._maps = speed, travel, self._agitation, acceleration, vertical, shear, *changes

    def features(self) -> Tensor:
        """``[256]``: the upper quantiles of eight measures over the picture. 0 if it is still."""
        quantiles = torch.stack(self._maps).flatten(1).quantile(_QUANTILES, dim=1)
        return _WEIGHT * torch.log1p(quantiles.T.flatten() / _NOISE)

    def window(self, aspect: float) -> Window:
        """The smallest square that holds most of the agitation, in a picture of this shape."""
        mass = (self._agitation - _NOISE).relu().square()
        if not mass.any():
            return Window()
        for size in (*_ZOOMS, 1.0):
            cells = [max(round(len(mass) * size / max(1, r)), 1) for r in (1 / aspect, aspect)]
            held = F.avg_pool2d(mass[None], cells, stride=1, divisor_override=1)[0]
            if held.max() >= _HELD * mass.sum():
                break
        # The middle of the places that are nearly as good, so that the action is not at an edge.
        place = (held >= 0.95 * held.max()).nonzero().float()
        place = place[(place - place.mean(dim=0)).norm(dim=1).argmin()]
        down, right = (place / (torch.tensor(held.shape) - 1).clamp(min=1)).tolist()
        return Window(size, down, right)


def optical_flow(before: Tensor, after: Tensor) -> Tensor:
    """Lucas and Kanade's, from coarse to fine: ``[N, 1, S, S]`` to x and y, ``[N, 2, S, S]``."""
    flow = before.new_zeros(len(before), 2, 1, 1)
    for level in reversed(range(_LEVELS)):
        first, second = F.avg_pool2d(before, 2**level), F.avg_pool2d(after, 2**level)
        side = first.size(-1)
        flow = 2 * F.interpolate(flow, size=side, mode="bilinear")
        still = F.affine_grid(torch.eye(2, 3)[None], [1, 1, side, side], align_corners=False)
        places = still + flow.permute(0, 2, 3, 1) * 2 / side
        second = F.grid_sample(second, places, padding_mode="border", align_corners=False)
        (dy, dx), dt = torch.gradient((first + second) / 2, dim=(2, 3)), second - first
        products = torch.cat([dx * dx, dx * dy, dy * dy, dx * dt, dy * dt], dim=1)
        means = F.avg_pool2d(products, _WINDOW, 1, _WINDOW // 2, count_include_pad=False)
        xx, xy, yy, xt, yt = means.unbind(dim=1)
        xx, yy = xx + _DAMPING, yy + _DAMPING
        step = torch.stack([yy * xt - xy * yt, xx * yt - xy * xt], dim=1)
        flow = flow - step / (xx * yy - xy * xy).unsqueeze(1)
    return flow
