"""Exact nearest neighbours at the speed of a matmul.

Inner products bound each block of keys from above. The best blocks are then measured exactly, and
a query is settled if no other block's bound reaches its last neighbour. What float32 leaves
unsettled is tried in float64, and what that leaves is measured against every key.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Geometry
from ..geometry.rows import Row, dot, join
from ..ops.rowwise import working_dtype

_BLOCK, _SPARE_BLOCKS = 32, 8
_QUERIES, _ENTRIES = 1024, 1 << 21  # of a tile of products
_KEYS, _PAIRS = 1 << 14, 1 << 17  # whose rows are held at once


def nearest(manifold: Any, queries: Tensor, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if keys.dim() != 2 or k > len(keys):
        raise ValueError(
            f"topk needs 'keys' [count, coordinates] with at least k={k} rows, "
            f"but got {list(keys.shape)}"
        )
    rows = queries.reshape(-1, queries.size(-1))
    with torch.no_grad(), torch.autocast(keys.device.type, enabled=False):
        index = torch.cat([_search(manifold, part, keys, k) for part in rows.split(_QUERIES)])
    step = max(_PAIRS // max(k, 1), 1)
    parts = zip(rows.split(step), index.split(step), strict=True)
    # In float64, so that rounding keeps their order.
    distance = torch.cat([manifold.dist(x[:, None].double(), keys[i].double()) for x, i in parts])
    shape = *queries.shape[:-1], k
    return distance.to(working_dtype(queries, keys)).view(shape), index.view(shape)


def _search(manifold: Any, queries: Tensor, keys: Tensor, k: int) -> Tensor:
    index = queries.new_empty((len(queries), k), dtype=torch.long)
    pending = torch.arange(len(queries) if k else 0, device=queries.device)
    is_worthwhile = manifold.geometry.is_simple and 4 * (k + _SPARE_BLOCKS) * _BLOCK <= len(keys)
    for dtype in (torch.float32, torch.float64) if is_worthwhile else ():
        if len(pending):
            index[pending], settled = _by_bounds(manifold, queries[pending], keys, k, dtype)
            pending = pending[~settled]
    if len(pending):
        index[pending] = _by_distances(manifold, queries[pending], keys, k)
    return index


def _best(kept: tuple[Tensor, Tensor] | None, score: Tensor, first: int, k: int) -> Any:
    """The ``k`` highest so far and their numbers, where these scores count from ``first``."""
    score, number = score.topk(min(k, score.size(1)))
    if kept is None:
        return score, number + first
    score, number = torch.cat([kept[0], score], 1), torch.cat([kept[1], number + first], 1)
    score, place = score.topk(min(k, score.size(1)))
    return score, number.gather(1, place)


def _by_distances(manifold: Any, queries: Tensor, keys: Tensor, k: int) -> Tensor:
    step, kept = min(_ENTRIES // len(queries), _KEYS), None
    for start in range(0, len(keys), step):
        distance = manifold.cdist(queries.double(), keys[start : start + step].double())
        kept = _best(kept, distance.neg_(), start, k)
    assert kept is not None
    return kept[1]


def _query_row(geometry: Geometry, x: Row, rounding: Row) -> Row:
    h = geometry.lift(x)
    return join(h, rounding * dot(h, h).sqrt())


def _key_row(geometry: Geometry, y: Row) -> Row:
    """With the query's last number, this one's adds the most that the product can be off by."""
    h = geometry.dual(y)
    return join(h, dot(h, h).sqrt())


def _by_bounds(
    manifold: Any, queries: Tensor, keys: Tensor, k: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Each query's nearest keys, and whether they are sure to be."""
    rounding = _rounding(dtype, queries)
    rows = manifold.map_rows(_query_row, queries, rounding, dtype=dtype, cancels=True)
    across, kept = min(_ENTRIES // len(queries), _KEYS) // _BLOCK, None
    tile = across * _BLOCK  # a block is every ``across``-th key of a tile
    for number, part in enumerate(keys.split(tile)):
        products = rows @ manifold.map_rows(_key_row, part, dtype=dtype, cancels=True).T
        if len(part) < tile:
            products = F.pad(products, (0, tile - len(part)), value=-torch.inf)
        bounds = products.view(len(rows), _BLOCK, across).amax(1)
        kept = _best(kept, bounds, number * across, k + _SPARE_BLOCKS)
    assert kept is not None
    (bounds, blocks), found, settled = kept, [], []
    steps = across * torch.arange(_BLOCK, device=keys.device)
    step = max(_PAIRS // (blocks.size(1) * _BLOCK), 1)
    for x, bound, block in zip(*(t.split(step) for t in (queries, bounds, blocks)), strict=True):
        index = ((block // across * tile + block % across)[..., None] + steps).flatten(1)
        members = keys[index.clamp(max=len(keys) - 1)]
        chords = manifold.map_rows("sqchord", x[:, None], members, dtype=torch.float64).squeeze(2)
        least, place = chords.neg_().masked_fill_(index >= len(keys), -torch.inf).topk(k)
        found.append(index.gather(1, place))
        last = manifold.map_rows("sqchord0", x, dtype=torch.float64).squeeze(1) + least[:, -1]
        settled.append((last >= bound[:, -1]) & bound[:, 0].isfinite())
    return torch.cat(found), torch.cat(settled)


def _rounding(dtype: torch.dtype, rows: Tensor) -> float:
    """Relative to the norms of its two rows, no product is off by more.

    torch may have been allowed to multiply float32 numbers with far fewer bits.
    """
    is_full = dtype == torch.float64 or torch.get_float32_matmul_precision() == "highest"
    return (rows.size(1) + 8) * torch.finfo(dtype).eps + (0.0 if is_full else 2.0**-6)
