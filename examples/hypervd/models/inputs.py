"""What may be done to a stream before the fusion. The released model does none of it."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import starmap

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lorentzgnn.graphs import TemporalGraph
from lorentzgnn.ops import checked_ptr


def continues(ptr: Tensor, rows: int) -> Tensor:
    """For each packed row, whether the row before it belongs to the same video."""
    return ptr.new_ones(rows + 1, dtype=torch.bool).index_fill_(0, ptr.long(), False)[:-1]


def changes_over_time(x: Tensor, linked: Tensor, causal: bool = False) -> Tensor:
    """Each row's mean absolute difference from its neighbours in the video, or from the earlier."""
    links = F.pad(linked[1:, None].to(x.dtype), (0, 0, 1, 1))
    steps = (F.pad(x.diff(dim=0).abs(), (0, 0, 1, 1)) * links)[: len(x) + 1]  # x may be empty
    if causal:
        return steps[:-1]
    return (steps[:-1] + steps[1:]) / (links[:-1] + links[1:]).clamp_min(1)


class InputMap(nn.Module):
    """A signed square root, the changes over time appended, the scene taken off, standardisation.

    Args:
        width: The stream's width.
        std: Centre the values, and scale them all alike to this deviation; the changes likewise.
            0 leaves them as they are.
        root: Take the signed square root, which tames heavy tails.
        motion: Append :func:`changes_over_time`.
        scene: Subtract this share of the video's mean, which tells the place but not the moment.
        window: Look only back, and take that mean over so many rows.
    """

    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        width: int,
        std: float,
        *,
        root: bool = False,
        motion: bool = False,
        scene: float = 0.0,
        window: int | None = None,
    ) -> None:
        super().__init__()
        self.width, self.std, self.root, self.motion = width, std, root, motion
        self.scene, self.window = scene, window
        self.out_channels = width * (1 + motion)
        if std:
            self.register_buffer("mean", torch.zeros(self.out_channels))
            self.register_buffer("scale", torch.ones(self.out_channels))

    @property
    def reach(self) -> int:
        """How many earlier rows a row depends on, given a window."""
        return self.motion + (self.window - 1 if self.window and self.scene else 0)

    def fit(self, x: Tensor, ptr: Tensor) -> None:
        """Take the mean and the scale from these rows."""
        (rows,) = self._unscaled(x, ptr, len(x))
        variance, self.mean = torch.var_mean(rows, dim=0, correction=0)
        spread = variance.view(-1, self.width).mean(dim=1).sqrt()
        self.scale = torch.where(spread > 0, self.std / spread, 1).repeat_interleave(self.width)

    def blocks(self, x: Tensor, ptr: Tensor, size: int) -> Iterator[Tensor]:
        """The mapped rows, so many at a time."""
        for rows in self._unscaled(x, ptr, size):
            yield torch.addcmul(-self.scale * self.mean, rows, self.scale) if self.std else rows

    def _unscaled(self, x: Tensor, ptr: Tensor, size: int) -> Iterator[Tensor]:
        bounds = checked_ptr(ptr, len(x), x.device)
        spans = [(at, min(at + size, len(x))) for at in range(0, len(x) or 1, size or 1)]
        expand: Callable[[int, int], Tensor] = partial(self._expand, x, continues(bounds, len(x)))
        if not self.scene:
            yield from starmap(expand, spans)
        elif self.window:
            for start, stop in spans:
                first = max(start - self.window + 1, 0)
                rows = expand(first, stop)
                past = TemporalGraph(
                    ptr.clamp(first, stop) - first, bandwidth=math.inf, window=self.window
                )
                means = (past @ rows) / (past @ torch.ones_like(rows[:, :1]))
                yield rows.sub(means, alpha=self.scene)[start - first :]
        else:
            expand = lru_cache(1)(expand)  # a single block need not be made twice
            video = torch.repeat_interleave(bounds.diff(), output_size=len(x))
            means = x.new_zeros(len(bounds) - 1, self.out_channels)
            for start, stop in spans:
                means.index_add_(0, video[start:stop], expand(start, stop))
            means = means / bounds.diff().unsqueeze(1)
            for start, stop in spans:
                yield expand(start, stop).sub(
                    means.index_select(0, video[start:stop]), alpha=self.scene
                )

    def _expand(self, x: Tensor, linked: Tensor, start: int, stop: int) -> Tensor:
        first = max(start - 1, 0)  # the changes over time need a row more on either side
        x, linked = x[first : stop + 1], linked[first : stop + 1]
        if self.root:
            x = x.abs().sqrt().copysign(x)
        if self.motion:
            x = torch.cat([x, changes_over_time(x, linked, self.window is not None)], dim=-1)
        return x[start - first : stop - first]
