"""The two jobs: each fits its points, and measures them as they will be stored."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch

from lorentzgnn.embed.hierarchy import Hierarchy, close, holds, pair_matrix, top_down_order
from lorentzgnn.embed.ranking import Ranking
from lorentzgnn.embed.stress import embed_graph
from lorentzgnn.embed.taxonomy import embed_hierarchy
from lorentzgnn.manifolds import resolve_manifold
from lorentzgnn.metrics import Estimate, distortion, reconstruction_map

_MAX_PAIRS, _LEAST_ROWS = 25_000_000, 100


class Fitted(NamedTuple):
    points: np.ndarray
    edges: np.ndarray
    measures: dict[str, Any]


def _finite(points: np.ndarray) -> np.ndarray:
    if not np.isfinite(points).all():
        raise FloatingPointError("the fit diverged: its points are not finite")
    return points


def measured_hierarchy(
    names: list[str],
    pairs: np.ndarray,
    width: int,
    manifold: str,
    seed: int,
    holdout: float,
    progress: bool,
) -> Fitted:
    def embed(hierarchy: Hierarchy, title: str) -> np.ndarray:
        return _finite(
            embed_hierarchy(hierarchy, width, manifold, seed, title if progress else None)
        )

    edges = pair_matrix(pairs, len(names))
    whole = close(edges, top_down_order(edges, names))
    points, closure = embed(whole, "fitting"), whole.ancestors
    measures = Ranking(points, manifold, closure, closure).measure(is_a=True)
    measures |= {"pairs": closure.nnz, "link_prediction": None}

    if hidden := int(holdout * closure.nnz):
        pairs = np.stack(closure.nonzero())
        is_held = np.zeros(closure.nnz, dtype=bool)
        is_held[np.random.default_rng(seed).choice(closure.nnz, hidden, replace=False)] = True
        known = close(pair_matrix(pairs[:, ~is_held], len(names)), whole.order)
        blind, held = embed(known, "link prediction"), pairs[:, is_held]

        def test(asked: np.ndarray) -> dict[str, Any]:
            ranking = Ranking(blind, manifold, closure, pair_matrix(asked, len(names)))
            return {"pairs": asked.shape[1], **ranking.measure()}

        new = held[:, ~holds(known.ancestors, *held)]
        measures["link_prediction"] = test(held) | {"not_implied": test(new) if new.size else None}
    return Fitted(points, np.stack(whole.parents.nonzero()), measures)


def measured_graph(
    count: int, pairs: np.ndarray, width: int, manifold: str, seed: int, progress: bool
) -> Fitted:
    adjacency = pair_matrix(np.hstack([pairs, pairs[::-1]]), count).astype(float)
    points = _finite(embed_graph(adjacency, width, manifold, seed, "fitting" if progress else None))
    edges = np.stack(adjacency.nonzero())
    edges = edges[:, edges[0] < edges[1]]
    subject = torch.from_numpy(points), torch.from_numpy(edges), resolve_manifold(manifold)
    measures: dict[str, Any] = {"exact": True}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sampled estimate")  # the interval is stored
        for name, metric in (("distortion", distortion), ("map", reconstruction_map)):
            value = metric(*subject, max_pairs=max(_MAX_PAIRS, _LEAST_ROWS * count))
            measures[name] = float(value)
            if isinstance(value, Estimate):
                measures |= {"exact": False, f"{name}_interval": [value.low, value.high]}
    return Fitted(points, edges, measures)
