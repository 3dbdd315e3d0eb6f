"""A product of spaces, as row formulas. Each factor has its own stretch of every row."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import accumulate, pairwise
from operator import add
from typing import Any, ClassVar, NamedTuple

from .base import Geometry
from .rows import Row, head, join, sqrt0, tail


class Factor(NamedTuple):
    kind: type[Geometry]
    time_dims: int
    fixed_c: float | None  # or else it is this factor's column of the product's c


def split(row: Row, extras: Sequence[int]) -> list[Row]:
    """A row as its factors' stretches: equal shares of a width, and so many ``extras`` each."""
    width = row.shape[-1] - sum(extras)
    if width < 1 or width % len(extras):
        raise ValueError(
            f"A product's width is split evenly among its {len(extras)} factors, but it is {width}"
        )
    bounds = accumulate((width // len(extras) + extra for extra in extras), initial=0)
    return [row[..., start:stop] for start, stop in pairwise(bounds)]


def _by_factor(name: str, forms: str, merge: Callable[..., Row] = join) -> Any:
    """The factors' method of this name. Its arguments are as in :meth:`ProductGeometry.split`."""

    def method(self: Any, *rows: Row) -> Row:
        stretches = (self.split(*pair) for pair in zip(forms, rows, strict=True))
        each = zip(self.parts, *stretches, strict=True)
        return merge(*(getattr(part, name)(*own) for part, *own in each))

    return method


def _total(*columns: Row) -> Row:
    return reduce(add, columns)


def _length(*columns: Row) -> Row:
    return sqrt0(_total(*(x * x for x in columns)))


class ProductGeometry(Geometry):
    """Squared distances and chords add up over the factors. Get one from :func:`product_of`."""

    factors: ClassVar[tuple[Factor, ...]]
    is_simple = False
    unit = 1.0

    def __init__(self, c: Row, double: bool) -> None:
        super().__init__(c, double)
        self.parts = [
            kind(c[..., k : k + 1] if fixed is None else fixed, double)
            for k, (kind, _, fixed) in enumerate(self.factors)
        ]

    def split(self, form: str, row: Row) -> list[Row]:
        """For a stored ``'x'``, a lift ``'h'``, n numbers ``'v'``, or a ``'t'`` that all share."""
        if form == "t":
            return [row] * len(self.factors)
        return split(row, [x.time_dims if form == "x" else int(form == "h") for x in self.factors])

    def on_factors(self, formula: Callable[[Any, Row], Row], v: Row) -> Row:
        return join(*(formula(*pair) for pair in zip(self.parts, self.split("v", v), strict=True)))

    space, from_space = _by_factor("space", "x"), _by_factor("from_space", "v")
    lift, normalize = _by_factor("lift", "x"), _by_factor("normalize", "h")
    dual = _by_factor("dual", "x")
    to_frame, from_frame = _by_factor("to_frame", "xx"), _by_factor("from_frame", "xv")
    to_euclidean = _by_factor("to_euclidean", "x")
    from_euclidean = _by_factor("from_euclidean", "v")
    expmap, expmap0 = _by_factor("expmap", "xx"), _by_factor("expmap0", "x")
    logmap, logmap0 = _by_factor("logmap", "xx"), _by_factor("logmap0", "x")
    projx, proju = _by_factor("projx", "x"), _by_factor("proju", "xx")
    boost, reflect = _by_factor("boost", "xx"), _by_factor("reflect", "x")
    step, transp = _by_factor("step", "xh"), _by_factor("transp", "xxx")
    geodesic, seen_from = _by_factor("geodesic", "txx"), _by_factor("seen_from", "xx")
    renormalize, shrunk = _by_factor("renormalize", "x"), _by_factor("shrunk", "x")
    egrad2rgrad = _by_factor("egrad2rgrad", "xx")

    sqchord, sqchord0 = _by_factor("sqchord", "xx", _total), _by_factor("sqchord0", "x", _total)
    inner, dist2 = _by_factor("inner", "xxx", _total), _by_factor("dist2", "xx", _total)
    cone_violation = _by_factor("cone_violation", "xx", _total)
    dist0, defect = _by_factor("dist0", "x", _length), _by_factor("defect", "x", _length)
    tangent_defect = _by_factor("tangent_defect", "xx", _length)

    def features(self, x: Row) -> Row:
        """All the times, and then all the rest."""
        each = [part.features(p) for part, p in zip(self.parts, self.split("x", x), strict=True)]
        return join(*map(head, each), *map(tail, each))

    def dist(self, x: Row, y: Row) -> Row:
        return sqrt0(self.dist2(x, y))

    def conformal(self, x: Row) -> Row:
        raise NotImplementedError("A product's chords are taken for each factor alone")


@cache
def product_of(factors: tuple[Factor, ...]) -> type[ProductGeometry]:
    """One class for each list of factors, as kernels are cached by it."""
    name = "×".join(f"{x.kind.__name__}({x.fixed_c})" for x in factors)
    cancels = any(x.kind.sums_cancel for x in factors)
    return type(name, (ProductGeometry,), {"factors": factors, "sums_cancel": cancels})
