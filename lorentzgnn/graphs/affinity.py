"""The row softmax of any fixed score of pairs, a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched, groupby, pairwise
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .packed import PackedOperator

_PADDED_TO = 16  # sequences whose lengths round up alike share a block
_CPU_BLOCK_ROWS, _DEVICE_BLOCK_ROWS = 512, 4096
_STRIP_ROWS = 256
_ENTRIES_KEPT = 1 << 24  # weights beyond these are computed again for each product


class _Block(NamedTuple):
    """Sequences of about one length, side by side."""

    source: Tensor  # [sequences, length]: the row at each place; padding repeats the last one
    target: Tensor  # the same, but padding points past the last row of all
    strips: list[slice]
    weights: list[Tensor]  # of each strip, if they are kept


class AffinityGraph(PackedOperator):
    """The row softmax, over each whole sequence, of a function of pairs of rows.

    It suits dense graphs whose weights need no gradient, such as the holistic and the score graph
    of Wu et al. 2020, "Not only Look, but also Listen". Time is quadratic in a sequence's length,
    and memory linear. Gradients reach what is multiplied, but not ``x``.

    Args:
        x: ``[N, width]``, sequences packed end to end. Several are joined side by side, a block
            at a time.
        ptr: ``[sequences + 1]`` bounds. They are read, so keep them on the CPU.
        affinity: From ``[B, rows, width]`` and ``[B, columns, width]`` to a new tensor
            ``[B, rows, columns]``.

    Example:
        >>> x = torch.tensor([[0.0], [1.0], [5.0]])
        >>> adj = AffinityGraph(x, torch.tensor([0, 2, 3]), lambda a, b: -(a - b.mT).abs())
        >>> (adj @ x).flatten()
        tensor([0.2689, 0.7311, 5.0000])
    """

    def __init__(
        self,
        x: Tensor | Sequence[Tensor],
        ptr: Tensor,
        affinity: Callable[[Tensor, Tensor], Tensor],
    ) -> None:
        self._parts = [part.detach() for part in ([x] if isinstance(x, Tensor) else x)]
        shapes = [list(part.shape) for part in self._parts]
        if not shapes or any(len(shape) != 2 or shape[0] != shapes[0][0] for shape in shapes):
            raise ValueError(f"'x' must be packed as [rows, width], not {shapes}")
        super().__init__(ptr, shapes[0][0])
        self.affinity = affinity
        self._blocks = list(self._lay_out())
        room = _ENTRIES_KEPT
        for block in self._blocks:
            room -= block.source.numel() * block.source.size(1)
            if room >= 0:
                block.weights.extend(self._weigh(block))

    def _lay_out(self) -> Iterator[_Block]:
        device = self._parts[0].device
        rows = _CPU_BLOCK_ROWS if device.type == "cpu" else _DEVICE_BLOCK_ROWS
        spans = sorted((end - at, at) for at, end in pairwise(self.ptr.tolist()) if end > at)
        for steps, alike in groupby(spans, lambda span: -(-span[0] // _PADDED_TO)):
            for group in batched(alike, max(rows // (steps * _PADDED_TO), 1), strict=False):
                longest = group[-1][0]
                length, start = torch.tensor(group).to(device, non_blocking=True).split(1, dim=1)
                place = torch.arange(longest, device=device)
                source = start + place.minimum(length - 1)
                strips = [slice(at, at + _STRIP_ROWS) for at in range(0, longest, _STRIP_ROWS)]
                yield _Block(source, source.where(place < length, self.size), strips, [])

    def _weigh(self, block: _Block) -> Iterator[Tensor]:
        x = torch.cat([F.embedding(block.source, part) for part in self._parts], dim=2)
        padding = (block.target == self.size).unsqueeze(1)
        for strip in block.strips:
            with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
                weights = self.affinity(x[:, strip], x).masked_fill_(padding, -torch.inf).softmax(2)
            yield weights

    def _apply(self, h: Tensor) -> Tensor:
        return _Product.apply(self, h, False)

    def _multiply(self, h: Tensor, transpose: bool) -> Tensor:
        padded = F.pad(h, (0, 0, 0, 1))
        out = torch.empty_like(padded)
        for block in self._blocks:
            given = F.embedding(block.target, padded)
            strips = zip(block.strips, block.weights or self._weigh(block), strict=True)
            total = torch.zeros_like(given)
            for strip, weights in strips:
                with torch.autocast(h.device.type, enabled=False):
                    if transpose:
                        total += weights.to(h.dtype).mT @ given[:, strip]
                    else:
                        total[:, strip] = weights.to(h.dtype) @ given
            out.index_copy_(0, block.target.flatten(), total.flatten(0, 1))
        return out[:-1].clone()  # autograd forbids changing a Function's view in place


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: AffinityGraph, h: Tensor, transpose: bool) -> Tensor:
        ctx.graph, ctx.transpose = graph, transpose
        return graph._multiply(h, transpose)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        return None, _Product.apply(ctx.graph, grad, not ctx.transpose), None
