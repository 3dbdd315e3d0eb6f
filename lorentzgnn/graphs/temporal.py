"""The graph that links each step of a sequence to those around it."""

import math
from typing import Any

import torch
from torch import Tensor

from ..ops import Graph, prepare_graph, spmm
from ..ops.checks import require
from ..ops.numbers import as_float
from ..ops.scan import decaying_sum
from .packed import MAX_REACH, PackedOperator, checked_window

_NEGLIGIBLE = 36.0  # exp(-36) is float64's last bit


class TemporalGraph(PackedOperator):
    r"""The adjacency :math:`A_{ij} = \exp(-|i - j|^\gamma / b)` within each sequence.

    From Peng et al. 2023, "Learning Weakly Supervised Audio-Visual Violence Detection in
    Hyperbolic Space". Time and memory are linear in the number of rows: γ = 1 is a recursion, and
    any other γ a band, cut where float64 no longer sees the weights.

    Args:
        ptr: ``[sequences + 1]`` bounds of the packed rows, on any device.
        bandwidth: b, in steps. A tensor receives gradients.
        gamma: γ. The band that it implies may reach 2,048 steps at most.
        window: Look only back: a row is linked to itself and the ``window - 1`` before it.

    Example:
        >>> adj = TemporalGraph(torch.tensor([0, 2, 3]), bandwidth=1.0)
        >>> (adj @ torch.ones(3, 1)).flatten()
        tensor([1.3679, 1.3679, 1.0000])
    """

    def __init__(
        self,
        ptr: Tensor,
        *,
        bandwidth: float | Tensor = math.e,
        gamma: float = 1.0,
        window: int | None = None,
    ) -> None:
        super().__init__(ptr)
        gamma = as_float("gamma", gamma)
        if not gamma > 0:
            raise ValueError(f"'gamma' must be above 0, not {gamma}")
        self.gamma, self.window = gamma, checked_window(window)
        self._recursive = gamma == 1 and window is None
        self.bandwidth: Tensor | float
        if isinstance(bandwidth, Tensor):
            self.bandwidth = bandwidth.double().reshape(())
            require(~(self.bandwidth <= 0), "'bandwidth' must be above 0")
        else:
            self.bandwidth = as_float("bandwidth", bandwidth)
            require(not self.bandwidth <= 0, "'bandwidth' must be above 0")
        self._bands: dict[torch.device, tuple[Graph, Tensor]] = {}

    def _follow(self, h: Tensor) -> None:
        if self._recursive:  # a band's size is read from ptr, which is free on the CPU
            super()._follow(h)

    def _apply(self, h: Tensor) -> Tensor:
        bandwidth = self.bandwidth
        if isinstance(bandwidth, Tensor):
            bandwidth = bandwidth.to(h.device)
        if self._recursive:
            exp: Any = torch.exp if isinstance(bandwidth, Tensor) else math.exp
            return decaying_sum(h, self.ptr, exp(-1 / bandwidth))
        if h.device not in self._bands:
            self._bands[h.device] = self._band(h.device)
        graph, steps = self._bands[h.device]
        return spmm(graph, h, (-(steps**self.gamma) / bandwidth).exp(), loops=True)

    def _band(self, device: torch.device) -> tuple[Graph, Tensor]:
        """The pairs of rows whose weight float64 can see, and how many steps lie between them."""
        longest = int(self.lengths.max()) if self.size else 0
        bandwidth = torch.as_tensor(self.bandwidth, dtype=torch.float64)
        felt = ((_NEGLIGIBLE * bandwidth) ** (1 / self.gamma)).nan_to_num(1.0).item()
        reach = int(max(min(felt, longest - 1, (self.window or longest) - 1), 0))
        if reach > MAX_REACH:
            raise ValueError(
                f"gamma={self.gamma} links steps {reach} apart, and the limit is {MAX_REACH}: "
                "use gamma=1, which has no limit, a larger gamma or a smaller bandwidth"
            )
        edges = self._nearby_pairs(reach, device)
        if self.window is None:
            edges = torch.cat([edges, edges.flip(0)], 1)
        return prepare_graph(edges, self.size, self.size)[0], (edges[1] - edges[0]).abs().double()
