"""How well stored points rank and recognise ancestors: against all nodes, and exactly if it can."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from lorentzgnn.embed.caps import members_of_caps
from lorentzgnn.embed.hierarchy import holds
from lorentzgnn.embed.points import HYPERBOLIC, Points, detour_limit
from lorentzgnn.manifolds import resolve_manifold

_SLACK = 0.4  # the caps that are searched hold detours longer than the limit by this
_NEAR_ORIGIN = 1.5  # further in, a node's ancestors lie in no narrow cap
_MAX_FULL_PAIRS, _LEAST_FULL_ROWS = 200_000_000, 500  # for nodes measured against every other
_CAP_PAIRS_A_NODE, _LEAST_CAP_PAIRS = 25, 4_000_000
_MAX_CAP_NODES = 150_000
_BLOCK = 1 << 21

# Nodes, how many others each stands for, and pairs of one of them and a candidate ancestor
_Batch = tuple[np.ndarray, float, np.ndarray, np.ndarray]


class Ranking:
    """Ranks the pairs in ``asked`` among the nodes that are not the child's ``ancestors``."""

    def __init__(
        self, points: np.ndarray, manifold: str, ancestors: csr_array, asked: csr_array
    ) -> None:
        self._stored, self._points = torch.from_numpy(points), Points(points, manifold)
        self._ancestors, self._asked = ancestors, asked
        self._rng = np.random.default_rng(0)
        self._child, self._ancestor = asked.nonzero()
        self._lengths = self._distances(self._child, self._ancestor)
        self._horizon = np.full(len(points), -np.inf)  # up to which a node's rivals matter
        np.maximum.at(self._horizon, self._child, self._lengths)

    def measure(self, *, is_a: bool = False) -> dict[str, Any]:
        """MAP and mean rank; with ``is_a``, its precision, recall and F1 over all pairs too."""
        points, count = self._points, len(self._stored)
        horizon = self._horizon
        if is_a:
            horizon = np.maximum(horizon, points.radius + detour_limit(points.manifold))
        weight, intruders = np.zeros(count), np.zeros(len(self._child))
        false_claims = 0.0
        for nodes, share, node, rival in self._batches(horizon):
            weight[nodes] = share
            intrudes = (node != rival) & ~holds(self._ancestors, node, rival)
            node, rival = node[intrudes], rival[intrudes]
            lengths = self._distances(node, rival)
            false_claims += share * points.is_a(node, rival, lengths).sum()
            self._count(intruders, nodes, node, lengths)

        starts, pair_weight = self._asked.indptr, weight[self._child]
        by_length = np.lexsort((self._lengths, self._child))
        found = 1 + np.arange(len(by_length)) - starts[self._child]
        precision = found / (found + intruders[by_length])
        node_weight = pair_weight / np.diff(starts)[self._child]
        result: dict[str, Any] = {
            "map": float(np.average(precision, weights=node_weight)),
            "mean_rank": float(1 + np.average(intruders, weights=pair_weight)),
            "exact": bool((weight[np.isfinite(horizon)] == 1).all()),
        }
        if is_a:
            true = int(points.is_a(self._child, self._ancestor, self._lengths).sum())
            result["is_a"] = {
                "precision": float(true / max(true + false_claims, 1)),
                "recall": true / len(found),
                "f1": float(2 * true / (true + false_claims + len(found))),
            }
        return result

    def _count(
        self, intruders: np.ndarray, nodes: np.ndarray, node: np.ndarray, lengths: np.ndarray
    ) -> None:
        """For the asked pairs of ``nodes``, how many rivals lie as near as the ancestor."""
        close = lengths <= self._horizon[node]
        rivals = np.sort(node[close] + 1j * lengths[close])  # by node, and then by distance
        sizes = np.diff(self._asked.indptr)[nodes]
        pairs = (self._asked.indptr[nodes] - sizes.cumsum() + sizes).repeat(sizes)
        pairs += np.arange(len(pairs), dtype=pairs.dtype)
        child = self._child[pairs]
        last = rivals.searchsorted(child + 1j * self._lengths[pairs], side="right")
        intruders[pairs] = last - rivals.searchsorted(child - 1j)

    def _batches(self, horizon: np.ndarray) -> Iterator[_Batch]:
        """Pairs that include, for each node given, all the nodes within its horizon."""
        points, count = self._points, len(horizon)
        far = np.flatnonzero(np.isfinite(horizon))
        if points.manifold in HYPERBOLIC and len(far) * count > _MAX_FULL_PAIRS // 20:
            longest = detour_limit(points.manifold) + _SLACK
            is_near = (horizon - points.radius <= longest) & (points.radius >= _NEAR_ORIGIN)
            near, far = far[is_near[far]], far[~is_near[far]]
            if len(near):
                yield self._through_caps(near, longest)
        rows = max(_MAX_FULL_PAIRS // count, _LEAST_FULL_ROWS)
        chosen = np.sort(self._rng.permutation(far)[:rows])
        manifold, step = resolve_manifold(points.manifold), max(_BLOCK // count, 8)
        for start in range(0, len(chosen), step):
            nodes = chosen[start : start + step]
            chords = manifold.chords(self._stored[torch.from_numpy(nodes)], self._stored).numpy()
            bound = horizon[nodes] + 0.1  # the distances that decide are taken afterwards
            bound = bound if manifold.is_flat else 2 * np.sinh(bound / 2)
            row, rival = np.divmod(np.flatnonzero(chords <= bound[:, None]), count)
            yield nodes, len(far) / len(chosen), nodes[row], rival

    def _through_caps(self, nodes: np.ndarray, detour: float) -> _Batch:
        # cosh d ≥ sinh r sinh r' chord² / 2, and cosh(r + detour) / sinh r falls as r grows.
        points, inner = self._points, self._points.radius[nodes].min()
        ratio = np.cosh(inner + detour) / np.sinh(inner)
        chords = np.sqrt(2 * ratio / np.sinh(points.radius).clip(min=1e-9))
        chosen = np.sort(self._rng.permutation(nodes)[:_MAX_CAP_NODES])
        limit = max(_CAP_PAIRS_A_NODE * len(points.place), _LEAST_CAP_PAIRS)
        searched, member, cap = members_of_caps(
            points.place[chosen], points.place, chords, limit, self._rng
        )
        return chosen[searched], len(nodes) / len(searched), chosen[member], cap

    def _distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        lengths, step = np.empty(len(first)), _BLOCK // 16 // self._stored.size(1)
        for start in range(0, len(first), step):
            part = slice(start, start + step)
            lengths[part] = self._points.distance(first[part], second[part])
        return lengths
