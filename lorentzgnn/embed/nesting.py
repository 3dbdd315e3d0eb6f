"""Fit a hierarchy: rounds that each find the pairs on or near the wrong side, and mend them."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from tqdm import trange

from lorentzgnn.embed.caps import members_of_caps
from lorentzgnn.embed.forest import Forest
from lorentzgnn.embed.hierarchy import Hierarchy, holds
from lorentzgnn.manifolds import Euclidean

_ROUNDS = 20
_STEPS, _MOST_STEPS, _SMALL = 15, 60, 1_200_000  # a round takes more where pairs × steps is small
# These are in the logarithm of a distance.
_MARGIN, _WATCHED = 0.05, 0.25
_FIRST_SOFTNESS, _LAST_SOFTNESS = 0.06, 0.02
# Against a missed ancestor, an intruder costs a rank or two; and is_a sees through a descendant.
_INTRUDER_WEIGHT, _DESCENDANT_WEIGHT = 0.5, 0.15
_PAIRS_A_NODE, _LEAST_PAIRS = 20, 100_000
_FLAT_RIVALS = 40
_GENTLE_ROUNDS = 8
_LEEWAY = 0.7
_HARD_LIMIT = 2.0  # beyond the soft one, on how far caps shrink
_LIMIT_WEIGHT = 10.0
_FLAT = Euclidean()


class _AlongPaths(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, forest: Forest) -> Tensor:
        ctx.forest = forest
        return torch.from_numpy(forest.along_paths(values.detach().numpy()))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(ctx.forest.over_subtrees(grad.numpy())), None


class Layout(ABC):
    """Points that are sums of offsets along the main parents, so that a subtree moves as one."""

    rates: tuple[float, float]  # of the offsets and of the sizes
    sharpness = 1.0  # it divides the margin and the softness
    first_push = 1.0  # how much intruders count at first; fully after the gentle rounds
    offsets: Tensor
    sizes: Tensor

    def __init__(self, hierarchy: Hierarchy, rng: np.random.Generator) -> None:
        self.hierarchy, self.rng = hierarchy, rng
        self.forest = Forest(hierarchy.main_parents(), hierarchy.order)
        self.max_pairs = max(_PAIRS_A_NODE * len(hierarchy.order), _LEAST_PAIRS)

    @abstractmethod
    def place(self) -> tuple[Tensor, Tensor]:
        """The points, and the logarithm of each node's reach."""

    @abstractmethod
    def owner(self, pairs: Tensor) -> Tensor:
        """Which end of each pair of a node and a candidate ancestor must reach the other."""

    @abstractmethod
    def nearby(self, points: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, ...]:
        """The nodes that were searched, and the pairs of one of those and a node in reach."""

    def constrain(self) -> None:  # noqa: B027
        """Called after each step."""

    def overreach(self, pairs: Tensor) -> Tensor:
        """For each pair, the logarithm of its distance over the reach that counts."""
        points, log_reach = self.place()
        gaps = _FLAT.edge_dist(points, points, pairs)
        excess = (gaps + 1e-30).log() - log_reach.index_select(0, self.owner(pairs))
        return excess * self.sharpness

    def _random_offsets(self, width: int) -> np.ndarray:
        offsets = self.rng.normal(size=(len(self.forest.parent), width))
        return offsets / np.linalg.norm(offsets, axis=1, keepdims=True)


class CapLayout(Layout):
    """Hyperbolic space: directions, each with a cap. Offsets are in units of the parent's cap.

    Args:
        max_shrink: The logarithm of how many times smaller than the sphere a cap should get.
        ancestors: The nodes whose caps count.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        width: int,
        rng: np.random.Generator,
        max_shrink: float,
        ancestors: np.ndarray,
    ) -> None:
        super().__init__(hierarchy, rng)
        forest, self.ancestors = self.forest, ancestors
        before, family = forest.place_among_siblings(forest.size)
        shrink = (0.7 if width > 2 else 0.9) + np.log(family / forest.size) / (width - 1)
        self.max_shrink = min(max_shrink, max(forest.along_paths(shrink).max(), 6))
        squeeze = self._excess(shrink, self.max_shrink)
        shrink /= squeeze
        # Where room is short, the first levels would take all of it from the last.
        self._least_size = np.where(squeeze > 1.5, np.log(shrink) - 0.4, -np.inf)
        is_root = forest.parent < 0
        chord_above = 2 * np.exp(shrink - forest.along_paths(shrink))
        # Where caps shrink slowly, only short steps keep a random walk inside them.
        room = np.where(is_root, 0.5, np.sqrt(-np.expm1(-2 * shrink)))
        unit = np.minimum(room, 2.5 * np.exp(-shrink))
        if width > 2:
            offsets = self._random_offsets(width) * (np.where(is_root, 1, 0.6) * room)[:, None]
            # Nodes must gather between their parents before caps shrink away from intruders.
            self.first_push = 0.005
        else:  # on a circle subtrees cannot pass each other, so they start in order
            share = (before + forest.size / 2) / family
            turn = np.where(is_root, np.pi * share, (0.1 + 0.85 * share) * room**4)
            angle = forest.along_paths(turn * chord_above)
            points = np.column_stack([np.cos(angle), np.sin(angle)])
            offsets = (points - points[forest.parent] * ~is_root[:, None]) / chord_above[:, None]
        self._unit = torch.from_numpy(unit)
        self.offsets = torch.from_numpy(offsets / unit[:, None])
        self.sizes = torch.from_numpy(np.log(shrink))
        self.rates = 0.05 / width**0.5, 0.02

    def _excess(self, shrink: np.ndarray, limit: float) -> np.ndarray | float:
        """By what factor the worst path through each node is over the limit."""
        total = self.forest.along_paths(shrink)
        if total.max() <= limit:
            return 1.0
        return np.maximum(self.forest.greatest_below(total) / limit, 1)

    def constrain(self) -> None:
        sizes = self.sizes.detach().numpy()
        np.maximum(sizes, self._least_size, out=sizes)
        sizes -= np.log(self._excess(np.exp(sizes), self.max_shrink + _HARD_LIMIT))

    def place(self) -> tuple[Tensor, Tensor]:
        shrink = self.sizes.exp()
        log_chord = np.log(2) - _AlongPaths.apply(shrink, self.forest)
        if log_chord.requires_grad:  # the gradient of a hinge at the soft limit
            too_small = (log_chord < np.log(2) - self.max_shrink).double()
            log_chord.register_hook(lambda grad: grad - _LIMIT_WEIGHT * too_small)
        scale = self._unit * (log_chord + shrink).exp()
        sums = _AlongPaths.apply(self.offsets * scale[:, None], self.forest)
        return sums / sums.norm(dim=1, keepdim=True), log_chord

    def owner(self, pairs: Tensor) -> Tensor:
        return pairs[1]

    def nearby(self, points: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, ...]:
        caps = self.ancestors
        limit = 2 * self.max_pairs
        searched, node, cap = members_of_caps(
            points, points[caps], reach[caps], limit, self.rng, _LEEWAY
        )
        return searched, node, caps[cap]


class FlatLayout(Layout):
    """Euclidean space, where no point reaches further than another: each node has a horizon."""

    sharpness = 5.0  # its distances differ far less

    def __init__(self, hierarchy: Hierarchy, width: int, rng: np.random.Generator) -> None:
        super().__init__(hierarchy, rng)
        self.offsets = torch.from_numpy(self._random_offsets(width))
        self.sizes = torch.from_numpy(np.log1p(np.diff(hierarchy.ancestors.indptr)) / 2)
        self.rates = 0.15 / width**0.5, 0.02

    def place(self) -> tuple[Tensor, Tensor]:
        return _AlongPaths.apply(self.offsets, self.forest), self.sizes

    def owner(self, pairs: Tensor) -> Tensor:
        return pairs[0]

    def nearby(self, points: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, ...]:
        count = len(points)
        share = min(1, 2 * self.max_pairs / (self.hierarchy.ancestors.nnz + _FLAT_RIVALS * count))
        nodes = np.flatnonzero(self.rng.random(count) <= share)
        k = min(_FLAT_RIVALS, count)
        nearest = KDTree(points).query(points[nodes], k, eps=1, workers=-1)[1]
        rivals = np.hstack([nearest, self.rng.integers(count, size=(len(nodes), 4))])
        return nodes, nodes.repeat(rivals.shape[1]), rivals.ravel()


@torch.no_grad()
def _watched_pairs(layout: Layout, weight: np.ndarray, zone: float) -> tuple[Tensor, Tensor, bool]:
    """Pairs, their weights (negative where the pair must part), and whether all is well."""
    points, log_reach = (part.detach().numpy() for part in layout.place())
    ancestors = layout.hierarchy.ancestors
    searched, node, other = layout.nearby(points, np.exp(log_reach + zone))
    intrudes = (node != other) & ~holds(ancestors, node, other)
    node, other = node[intrudes], other[intrudes]
    cost = np.where(holds(ancestors, other, node), _DESCENDANT_WEIGHT, _INTRUDER_WEIGHT)
    rows, above = ancestors[searched].nonzero()
    pairs = torch.from_numpy(np.hstack([[searched[rows], above], [node, other]]))
    weights = torch.from_numpy(np.concatenate([weight[searched[rows]], -weight[node] * cost]))
    wrongness = layout.overreach(pairs) * weights.sign()
    settled = len(searched) == len(points) and bool((wrongness < -0.8 * _MARGIN).all())
    watched = wrongness > -1.5 * zone * layout.sharpness
    return pairs[:, watched], weights[watched], settled


@torch.enable_grad()
def train(layout: Layout, weight: np.ndarray, progress: str | None) -> tuple[np.ndarray, ...]:
    """The points and reaches once every node reaches its ancestors alone, or the rounds are over.

    Args:
        layout: Where to start.
        weight: How much each node's own ranking counts.
        progress: The title of a progress bar, if there is to be one.
    """
    parameters = layout.offsets.requires_grad_(), layout.sizes.requires_grad_()
    groups = [{"params": [p], "lr": lr} for p, lr in zip(parameters, layout.rates, strict=True)]
    # With this eps, a node that nothing presses on stays where it is.
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=0.02 / 3, fused=True)
    steps = min(max(_SMALL // (layout.hierarchy.ancestors.nnz + 1), _STEPS), _MOST_STEPS)
    total = _ROUNDS * steps
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: min(1, 2.01 - 2 * t / total))
    for round_ in trange(_ROUNDS, desc=progress, disable=None if progress else True, leave=False):
        zone = _WATCHED * np.clip(2 - 2 * round_ / _ROUNDS, 0.6, 1)  # short steps reach less far
        pairs, weights, settled = _watched_pairs(layout, weight / weight.mean(), zone)
        if settled:
            break
        softness = _FIRST_SOFTNESS * (_LAST_SOFTNESS / _FIRST_SOFTNESS) ** (round_ / (_ROUNDS - 1))
        slopes = weights.sign() / softness
        weights[weights < 0] *= layout.first_push ** max(1 - round_ / _GENTLE_ROUNDS, 0)
        for _ in range(steps):
            optimizer.zero_grad()
            overreach = layout.overreach(pairs)
            # The gradient of a soft hinge at the margin
            overreach.backward(
                weights * (overreach.detach() * slopes + _MARGIN / softness).sigmoid()
            )
            optimizer.step()
            schedule.step()
            layout.constrain()
    points, log_reach = (part.detach().numpy() for part in layout.place())
    return points, np.exp(log_reach)
