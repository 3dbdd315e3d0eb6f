"""LeakyReLU and dropout in one pass, with no mask stored."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..backends.dispatch import choose
from .call import Call, Tensors, apply
from .numbers import as_float

_SLOPE_ALONE_FROM = 1 << 18  # numbers; torch's own operation then spends its time on page faults


def dropout(x: Tensor, p: float, training: bool = True, negative_slope: float = 1.0) -> Tensor:
    """``F.dropout(F.leaky_relu(x, negative_slope), p, training)``, seeded by torch's generator."""
    p, negative_slope = as_float("p", p), as_float("negative_slope", negative_slope)
    if not 0 <= p <= 1:
        raise ValueError(f"A dropout probability must be between 0 and 1, not {p}")
    p = p if training else 0.0
    has_work = p > 0 or (negative_slope != 1 and x.numel() >= _SLOPE_ALONE_FROM)
    if has_work and p < 1 and negative_slope >= 0 and (backend := choose("dropout", x)):
        if not p:
            x = x.contiguous()
            return apply(_Dropout(backend, None, 0, p, negative_slope), x, x.detach())
        call = _Dropout(backend, None, int(torch.randint(2**62, ())), p, negative_slope)
        # The slope's gradient needs the input's signs. Kept entries of the output have the same
        # signs, and the next layer saves the output anyway, so this costs no memory.
        call.keeps_output = negative_slope != 1
        return apply(call, x, None)
    x = x if negative_slope == 1 else F.leaky_relu(x, negative_slope)
    return F.dropout(x, p) if p else x


class _Dropout(Call):
    """Linear once the signs are fixed, so its gradient is itself, given the forward's signs."""

    def forward(self, tensors: Tensors, recording: bool) -> Sequence[Tensor]:
        return (self.backend.dropout(*tensors, *self.settings),)

    def kept(self, tensors: Tensors, needed: Sequence[bool]) -> Tensors:
        return tensors[1:]

    def backward(self, saved: Tensors, needed: Sequence[bool], grad: Tensor) -> Tensors:
        sign = None if saved[-1] is None else saved[-1].detach()
        again = _Dropout(self.backend, None, *self.settings)
        if choose("dropout", grad):
            return apply(again, grad, sign), None
        return grad * apply(again, torch.ones(grad.shape, dtype=grad.dtype), sign), None
