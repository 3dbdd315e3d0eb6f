"""How tree-like a set of feature vectors is."""

import numpy as np
import torch
from torch import Tensor

from lorentzgnn.ops.numbers import plain_numbers

_STRIP = 4  # rows of the max-min product at a time


@plain_numbers
def relative_delta(
    features: Tensor | np.ndarray, *, samples: int = 500, trials: int = 3, seed: int = 0
) -> float:
    """2δ / diameter of the Euclidean distances between rows: 0 for a tree metric, and at most 1.

    From Khrulkov et al. 2020, "Hyperbolic Image Embeddings". δ is taken over the quadruples that
    hold one base point, which gives at least half of the true δ. Beyond ``samples`` rows, the
    result is the mean over random subsets of that size.

    Args:
        features: ``[count, width]``.
        samples: The most rows in one trial. The time grows with its cube.
        trials: How many subsets, or base points, to try.
        seed: Seeds their choice.

    Example:
        >>> round(relative_delta(torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])), 3)
        0.586
    """
    x = torch.as_tensor(features).detach()
    if x.dim() != 2 or samples < 4 or trials < 1:
        raise ValueError(
            "relative_delta takes 'features' [count, width], 'samples' of at least 4 and 'trials' "
            f"of at least 1, but got {list(x.shape)}, {samples} and {trials}"
        )
    if not x.isfinite().all():
        raise ValueError("'features' holds a NaN or an infinity")
    if len(x) < 4:
        return 0.0
    generator = np.random.default_rng(seed)
    subsets = (generator.choice(len(x), min(samples, len(x)), replace=False) for _ in range(trials))
    found = [_from_first(x[torch.from_numpy(rows)].double()) for rows in subsets]
    return max(found) if len(x) <= samples else sum(found) / trials


def _from_first(x: Tensor) -> float:
    distance = torch.cdist(x, x, compute_mode="donot_use_mm_for_euclid_dist")
    products = (distance[0, :, None] + distance[0] - distance) / 2  # Gromov's
    gaps = (
        (torch.minimum(strip[:, :, None], products).amax(1) - strip).max()
        for strip in products.split(_STRIP)
    )
    diameter = distance.max().item()
    return 2 * max(gaps).item() / diameter if diameter else 0.0
