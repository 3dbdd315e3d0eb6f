"""Ancestors as caps on the sphere of directions.

Seen from far out, a point at radius r is within the detour limit of exactly those nodes whose
directions lie in a cap around its own, of a chord that falls like exp(-r / 2). So a hierarchy is
embedded once each node's cap holds its descendants, and no other node.
"""

import itertools

import numpy as np
from scipy.spatial import KDTree

from lorentzgnn.embed.points import detour_limit

_REACH = np.exp(detour_limit("lorentz"))
_PROBES, _LEAF = 256, 64
_NONE = np.zeros(0, dtype=np.int64)
_CAPS_AT_ONCE = 1 << 16


def radius_of_cap(chord: np.ndarray) -> np.ndarray:
    """The r at which exp(-r) + sinh(r) chord² / 2 reaches exp(detour limit)."""
    square = chord**2
    return np.log((2 * _REACH + np.sqrt(4 * _REACH**2 - square * (4 - square))) / square)


def members_of_caps(
    points: np.ndarray,
    centres: np.ndarray,
    chords: np.ndarray,
    limit: int,
    rng: np.random.Generator,
    leeway: float = 0.0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which points lie in which caps. A ``leeway`` trades the rim of each for speed.

    Returns:
        The points that were searched: all, or as many random ones as give about ``limit`` pairs.
        Then the point and the cap of each pair.
    """
    searched = rng.permutation(len(points))
    if len(points) * len(centres) > limit:
        probes = KDTree(points[searched[:_PROBES]])
        counts = probes.query_ball_point(centres, chords, return_length=True, workers=-1)
        searched = searched[: max(int(limit * probes.n / max(counts.sum(), 1)), 1)]
    searched.sort()
    tree, members, caps = KDTree(points[searched], _LEAF), [_NONE], [_NONE]
    for start in range(0, len(centres), _CAPS_AT_ONCE):
        part = slice(start, start + _CAPS_AT_ONCE)
        lists = tree.query_ball_point(
            centres[part], chords[part], eps=leeway, return_sorted=False, workers=-1
        )
        members.append(np.fromiter(itertools.chain.from_iterable(lists), np.int32))
        caps.append(np.arange(start, start + len(lists)).repeat(list(map(len, lists))))
    return searched, searched[np.concatenate(members)], np.concatenate(caps)
