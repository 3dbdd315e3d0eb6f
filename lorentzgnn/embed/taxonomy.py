"""From a hierarchy to points: inner nodes are fitted, and leaves set beside their parents."""

import numpy as np
from scipy.spatial import KDTree

from lorentzgnn.embed.caps import radius_of_cap
from lorentzgnn.embed.forest import Forest
from lorentzgnn.embed.hierarchy import Hierarchy
from lorentzgnn.embed.nesting import CapLayout, FlatLayout, train

# In float64, directions stay apart up to these radii; and the ball's rim is reached at 35.
_MAX_RADIUS = {"lorentz": 64.0, "poincare": 32.0}
_MAX_SHRINK = {"lorentz": 24.0, "poincare": 10.0}
_LEAF_SPREAD = 0.03  # of the room around a parent: less than the margin that the fit leaves


def embed_hierarchy(
    hierarchy: Hierarchy, width: int, manifold: str, seed: int, progress: str | None
) -> np.ndarray:
    """Points from each of which its ancestors are the nearest, as far as that can be had."""
    rng, count = np.random.default_rng(seed), len(hierarchy.order)
    descendants = np.bincount(hierarchy.ancestors.indices, minlength=count)
    if manifold == "euclidean":
        points = train(FlatLayout(hierarchy, width, rng), np.ones(count), progress)[0]
        return points - points[descendants.argmax()]
    direction, radius = _directions_and_radii(
        hierarchy, descendants, width, manifold, rng, progress
    )
    radius = radius.clip(max=_MAX_RADIUS[manifold])[:, None]
    if manifold == "poincare":
        return np.tanh(radius / 2) * direction
    return np.hstack([np.cosh(radius), np.sinh(radius) * direction])


def _directions_and_radii(
    hierarchy: Hierarchy,
    descendants: np.ndarray,
    width: int,
    manifold: str,
    rng: np.random.Generator,
    progress: str | None,
) -> tuple[np.ndarray, np.ndarray]:
    count, parent = len(descendants), hierarchy.main_parents()
    # At the origin it is everyone's ancestor, so it is fitted only as a place for its own leaves.
    is_top = descendants == count - 1
    is_plain = (descendants == 0) & (np.diff(hierarchy.parents.indptr) == 1)
    forest = Forest(parent, hierarchy.order)
    walk = forest.start.argsort()  # relatives then lie side by side in memory
    core = walk[~is_plain[walk]]
    has_cap = ((descendants > 0) & ~is_top)[core]
    fitted = hierarchy.among(core, has_cap)
    layout = CapLayout(fitted, width, rng, _MAX_SHRINK[manifold], np.flatnonzero(has_cap))
    leaves = np.flatnonzero(is_plain)
    followers = np.bincount(parent[leaves], minlength=count)
    points, reach = train(layout, np.sqrt(1 + followers[core]), progress)

    direction, chord, room = np.zeros((count, width)), np.ones(count), np.ones(count)
    nearest = KDTree(points).query(points, [2], eps=0.5, workers=-1)[0][:, 0]
    room[core] = np.minimum(reach, nearest).clip(min=1e-13)
    direction[core], chord[core] = points, np.where(has_cap, reach, 0.3 * room[core])
    place = forest.place_among_siblings(is_plain)[0][leaves]
    cells, spacing = _lattice(place.astype(int), followers[parent[leaves]], width - 1)
    spread = _LEAF_SPREAD * room[parent[leaves]]
    direction[leaves] = _beside(direction[parent[leaves]], spread[:, None] * cells)
    chord[leaves] = 0.3 * spread * spacing
    return direction, np.where(is_top, 0, radius_of_cap(chord))


def _lattice(place: np.ndarray, family: np.ndarray, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each one's cell on its family's grid, in the unit ball and off its centre; and the pitch."""
    used = np.minimum(np.ceil(np.log2(family + 1)), axes)
    side = 2 * np.ceil(family ** (1 / used) / 2).astype(int)
    pitch = 2 / ((side - 1) * np.sqrt(used))
    cells = np.zeros((len(place), axes))
    for axis in range(int(used.max(initial=0))):
        place, digit = np.divmod(place, side)
        cells[:, axis] = (digit - (side - 1) / 2) * pitch * (axis < used)
    return cells, pitch


def _beside(direction: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Unit vectors after a ``step`` along their sphere, which has one coordinate fewer."""
    mirror = direction.copy()  # it takes the first axis to the direction, and the others across it
    mirror[:, 0] += np.copysign(1, direction[:, 0])
    along = 2 * (step * mirror[:, 1:]).sum(1) / np.square(mirror).sum(1)
    moved = direction + np.pad(step, [(0, 0), (1, 0)]) - along[:, None] * mirror
    return moved / np.linalg.norm(moved, axis=1, keepdims=True)
