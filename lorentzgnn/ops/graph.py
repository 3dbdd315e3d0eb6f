"""A graph's structure, in the form that the sparse products read."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..backends import reference
from ..backends.dispatch import Backend
from ..backends.reference import Csr
from .checks import is_capturing


def for_training[Result](make: Callable[..., Result], *args: Any) -> Result:
    """``make(*args)``, for a cache: it may serve training later, as an inference tensor cannot."""
    if not torch.is_inference_mode_enabled():
        return make(*args)
    with torch.inference_mode(False):
        return make(*args)


class Graph:
    """Directed edges from sources to targets. It holds structure, never weights.

    Get one from :func:`prepare_graph`. Kernels read only the graphs that it has ``checked``.
    """

    def __init__(
        self,
        edge_index: Tensor,
        num_sources: int,
        num_targets: int,
        *,
        checked: bool = False,
        lasting: bool = False,
    ) -> None:
        self.edge_index, self.num_sources, self.num_targets = edge_index, num_sources, num_targets
        self.num_edges, self.checked, self.lasting = edge_index.size(1), checked, lasting
        self._sorted: dict[tuple[Callable, bool], Any] = {}
        self._rooted: dict[bool, Graph] = {}

    def ends(self, transpose: bool = False) -> tuple[Tensor, Tensor]:
        """Where each edge reads from, and where it writes to."""
        source, target = self.edge_index[0], self.edge_index[1]
        return (target, source) if transpose else (source, target)

    def num_rows(self, transpose: bool = False) -> int:
        """The rows that a product writes."""
        return self.num_sources if transpose else self.num_targets

    def parts(self) -> tuple[list[Tensor], list[int]]:
        """The tensors and the sizes that make this graph."""
        return [self.edge_index], [self.num_sources, self.num_targets]

    def csr(self, transpose: bool = False) -> Csr:
        """The edges grouped by target, or with ``transpose`` by source. Built at first use."""
        return self.sorted_by(reference.sort_edges, transpose)

    def sorted_by[Sorted](
        self, sort: Callable[[Tensor, bool, int, bool], Sorted], transpose: bool = False
    ) -> Sorted:
        """Like :meth:`csr`, in the form that a back end's ``sort`` gives."""
        found = self._sorted.get((sort, transpose))
        if found is not None:
            return found
        if not self.checked:
            raise ValueError("Only a graph from prepare_graph can be sorted")
        keep = self._may_keep(sort)
        found = for_training(
            sort, self.edge_index, transpose, self.num_rows(transpose), keep and self.lasting
        )
        if keep:
            self._sorted[sort, transpose] = found
        return found

    def with_roots(self, separate: bool | None) -> Graph:
        """This graph, then one more edge into each target, from the source of the same number.

        With ``separate`` those edges come from new sources, numbered after the others. With
        ``None`` there are no such edges.
        """
        if separate is None:
            return self
        if separate in self._rooted:
            return self._rooted[separate]
        index, keep = self.edge_index, self._may_keep(None)
        shift = self.num_sources if separate else 0
        targets = torch.arange(self.num_targets, dtype=index.dtype, device=index.device)
        index = torch.cat([index, torch.stack([targets + shift, targets])], 1)
        if not torch.compiler.is_compiling() and index.is_inference():
            index = for_training(index.clone)
        sizes = max(shift + self.num_targets, self.num_sources), self.num_targets
        rooted = Graph(index, *sizes, checked=self.checked, lasting=keep and self.lasting)
        if keep:
            self._rooted[separate] = rooted
        return rooted

    def _may_keep(self, sort: Callable | None) -> bool:
        """What is made during a capture has no values until the CUDA graph is replayed."""
        return not (self.lasting and is_capturing(self.edge_index))


class WatchedGraph(Graph):
    """A graph that its back end keeps equal to the user's tensor, in place and on the device."""

    def __init__(self, graph: Graph, backend: Backend) -> None:
        super().__init__(graph.edge_index, *graph.parts()[1], checked=True, lasting=True)
        self.backend, self.stale = backend, graph.edge_index.new_zeros(2)

    def refresh(self, parts: tuple[Tensor, ...], flip: bool) -> None:
        """``parts`` is an ``edge_index``, or the pointers and indices of a sparse matrix."""
        walks = (self._sorted.get((self.backend.sort_edges, side)) for side in (False, True))
        first, second = parts if len(parts) == 2 else parts[0].unbind()
        self.backend.refresh(self, first, second, len(parts) == 2, flip, *walks)

    def _may_keep(self, sort: Callable | None) -> bool:
        """Any other form of the edges would go stale."""
        return sort is self.backend.sort_edges and super()._may_keep(sort)
