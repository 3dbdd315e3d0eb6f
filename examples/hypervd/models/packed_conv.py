"""A convolution along time, for videos that are packed end to end."""

import torch
from torch import Tensor, nn

from lorentzgnn.nn import FastLinear
from lorentzgnn.ops import prepare_graph, spmm


class PackedConv(nn.Module):
    """``Conv1d`` with zero padding, within each video. Tap k reads the row ``offsets[k]`` away."""

    def __init__(self, in_channels: int, out_channels: int, offsets: range) -> None:
        super().__init__()
        self.offsets = offsets
        self.taps = FastLinear(in_channels, len(offsets) * out_channels, bias=False)
        bound = (len(offsets) * in_channels) ** -0.5
        self.bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))

    def forward(self, x: Tensor, ptr: Tensor) -> Tensor:
        # One matmul gives what each row sends through each tap, and a graph delivers it.
        sent = self.taps(x).view(-1, len(self.bias)).to(self.bias.dtype)
        edges = self._edges(ptr.long(), len(x)).to(x.device, non_blocking=ptr.is_cpu)
        return spmm(prepare_graph(edges, len(sent), len(x))[0], sent, exact=False) + self.bias

    def _edges(self, ptr: Tensor, rows: int) -> Tensor:
        video = torch.repeat_interleave(ptr.diff(), output_size=rows).unsqueeze(1)
        offsets = torch.tensor(self.offsets, device=ptr.device)
        source = torch.arange(rows, device=ptr.device).unsqueeze(1) + offsets
        target, tap = ((ptr[video] <= source) & (source < ptr[video + 1])).nonzero(as_tuple=True)
        return torch.stack([(target + offsets[tap]) * len(offsets) + tap, target])
