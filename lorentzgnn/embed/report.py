"""``report.html``: the measures, and a disk to explore."""

import base64
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.sparse.csgraph import breadth_first_order

from lorentzgnn.embed.forest import Forest
from lorentzgnn.embed.hierarchy import pair_matrix
from lorentzgnn.embed.points import HYPERBOLIC, Points
from lorentzgnn.embed.summary import summary
from lorentzgnn.io.pages import render_page
from lorentzgnn.manifolds import Euclidean
from lorentzgnn.viz import to_disk

if TYPE_CHECKING:
    from lorentzgnn.embed.embedding import Embedding

_MAX_NODES, _MAX_NUMBERS, _MAX_EDGES = 200_000, 3_000_000, 1_000_000
_SHOWN_RADIUS = 5.0  # further out, a projection's points would all lie on the rim


def render(embedding: Embedding) -> str:
    count, (source, target) = len(embedding.names), embedding.edges
    space = Points(embedding.points, embedding.manifold)
    if embedding.is_hierarchy:
        tree = _main_tree(source, target, space.radius)
        importance, is_drawn = tree.size, tree.parent[source] == target
    else:
        importance = np.bincount(embedding.edges.ravel(), minlength=count)
        is_drawn = np.ones(len(source), dtype=bool)
    limit = min(_MAX_NODES, _MAX_NUMBERS // space.place.shape[1])
    shown = np.argsort(-importance, kind="stable")[:limit]
    row = np.full(count, -1)
    row[shown] = np.arange(len(shown))
    edges = row[embedding.edges]
    kept = np.lexsort((edges.max(0), ~is_drawn))
    kept = kept[(edges >= 0).all(0)[kept]][:_MAX_EDGES]
    edges = edges[:, kept]

    views = {"projection": _projection(space, embedding.points)}
    branch = np.zeros(count)
    if embedding.is_hierarchy:
        views = {"tree": _wedges(tree), **views}
        branch = np.arctan2(*views["tree"].T[::-1]) / (2 * np.pi)
    data = {
        "names": [embedding.names[node] for node in shown.tolist()],
        "hierarchy": embedding.is_hierarchy,
        "manifold": embedding.manifold,
        "place": _packed(space.place[shown], "<f8"),
        "radius": _packed(space.radius[shown], "<f8"),
        "hue": _packed(branch[shown] * 256 % 256, "u1"),
        "edges": _packed(edges.T, "<i4"),
        "drawn": int(is_drawn[kept].sum()),
        "views": {name: _packed(view[shown], "<f8") for name, view in views.items()},
    }
    return render_page(
        "embed/report.html",
        result=embedding.result,
        rows=summary(embedding.result),
        data=data,
        shown_edges=edges.shape[1],
    )


def _packed(array: np.ndarray, dtype: Any) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _main_tree(child: np.ndarray, parent: np.ndarray, radius: np.ndarray) -> Forest:
    """Each node under its outermost parent."""
    count, by_radius = len(radius), radius[parent].argsort()
    main = np.full(count, -1)
    main[child[by_radius]] = parent[by_radius]
    links = pair_matrix(np.stack([main % (count + 1), np.arange(count)]), count + 1)
    return Forest(main, breadth_first_order(links, count)[0][1:])


def _wedges(tree: Forest) -> np.ndarray:
    """Each subtree in a wedge of the disk, so far out that the wedge fills most of its horizon."""
    is_child = tree.parent >= 0
    # Evening out the sizes gives small branches room, at the price of depth that floats lack.
    depth = tree.along_paths(is_child * 1.0).max()
    weight = tree.size ** (0.7 if depth < 30 else 1.0)
    before, family = tree.place_among_siblings(weight)
    filled = np.where(is_child, np.exp(-min(0.25, 6 / depth)), 1)
    step = np.log(filled * weight / family)
    share = np.exp(tree.along_paths(step))
    offset = filled * ((before + weight / 2) / family - 0.5)
    angle = 2 * np.pi * tree.along_paths(offset * share / np.exp(step))
    radius = np.log1p(0.5 * (1 / share - 1))
    return np.tanh(radius / 2)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])


def _projection(space: Points, points: np.ndarray) -> np.ndarray:
    """On two principal axes. Hyperbolic points keep their radii, up to one factor."""
    if space.manifold not in HYPERBOLIC:
        return to_disk(torch.from_numpy(points - points.mean(0)), Euclidean()).numpy()
    plane = to_disk(torch.from_numpy(space.place), Euclidean()).numpy()
    angle = np.arctan2(plane[:, 1], plane[:, 0])
    radius = space.radius * min(1, _SHOWN_RADIUS / space.radius.max())
    return np.tanh(radius / 2)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
