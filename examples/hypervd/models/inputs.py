"""What may be done to a stream before the fusion. The released model does none of it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def continues(ptr: Tensor, rows: int) -> Tensor:
    """For each packed row, whether the row before it belongs to the same video."""
    return ptr.new_ones(rows + 1, dtype=torch.bool).index_fill_(0, ptr.long(), False)[:-1]


def changes_over_time(x: Tensor, linked: Tensor, causal: bool = False) -> Tensor:
    """Each row's mean absolute difference from its neighbours in the video, or from the earlier."""
    links = F.pad(linked[1:, None].to(x.dtype), (0, 0, 1, 1))
    steps = F.pad(x.diff(dim=0).abs(), (0, 0, 1, 1)) * links
    if causal:
        return steps[:-1]
    return (steps[:-1] + steps[1:]) / (links[:-1] + links[1:]).clamp_min(1)


class InputMap(nn.Module):
    """A signed square root, then the changes over time appended, then standardisation.

    Args:
        width: The stream's width.
        std: Centre the values, and scale them all alike to this deviation; the changes likewise.
            0 leaves them as they are.
        root: Take the signed square root, which tames heavy tails.
        motion: Append :func:`changes_over_time`.
        causal: Take the changes from the past alone.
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
        causal: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.std, self.root, self.motion = width, std, root, motion
        self.causal, self.out_channels = causal, width * (1 + motion)
        if std:
            self.register_buffer("mean", torch.zeros(self.out_channels))
            self.register_buffer("scale", torch.ones(self.out_channels))

    def fit(self, x: Tensor, linked: Tensor) -> None:
        """Take the mean and the scale from these rows."""
        variance, self.mean = torch.var_mean(self._expand(x, linked), dim=0, correction=0)
        spread = variance.view(-1, self.width).mean(dim=1).sqrt()
        self.scale = torch.where(spread > 0, self.std / spread, 1).repeat_interleave(self.width)

    def forward(self, x: Tensor, linked: Tensor) -> Tensor:
        x = self._expand(x, linked)
        return torch.addcmul(-self.scale * self.mean, x, self.scale) if self.std else x

    def _expand(self, x: Tensor, linked: Tensor) -> Tensor:
        if self.root:
            x = x.abs().sqrt().copysign(x)
        if not self.motion:
            return x
        return torch.cat([x, changes_over_time(x, linked, self.causal)], dim=-1)
