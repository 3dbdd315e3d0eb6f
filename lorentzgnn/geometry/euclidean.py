"""Flat space, as row formulas."""

from .base import Geometry
from .rows import Row, dot, head, per_mass, prepend, sqrt0, tail


class EuclideanGeometry(Geometry):
    """A point is its own space part, and a vector its own frame coordinates."""

    unit = 1.0
    sums_cancel = False

    def space(self, x: Row) -> Row:
        return x

    from_space = from_euclidean = to_euclidean = space  # type: ignore[assignment]

    def lift(self, x: Row) -> Row:
        return prepend(1.0, x)

    features = conformal = lift

    def normalize(self, h: Row) -> Row:
        return per_mass(tail(h), head(h))

    def dual(self, y: Row) -> Row:
        return prepend(-dot(y, y), 2.0 * y)

    def sqchord(self, x: Row, y: Row) -> Row:
        gap = y - x
        return dot(gap, gap)

    def arc(self, sqchord: Row) -> Row:
        return 1.0

    def dist0(self, x: Row) -> Row:
        return sqrt0(dot(x, x))

    def to_frame(self, x: Row, u: Row) -> Row:
        return u

    from_frame = egrad2rgrad = to_frame  # type: ignore[assignment]

    def expmap(self, x: Row, u: Row) -> Row:
        return x + u

    boost = expmap  # type: ignore[assignment]

    def step(self, x: Row, h: Row) -> Row:
        return x + (tail(h) - head(h) * x)

    def logmap(self, x: Row, y: Row) -> Row:
        return y - x

    def transp(self, x: Row, y: Row, v: Row) -> Row:
        return v

    def geodesic(self, t: Row, x: Row, y: Row) -> Row:
        return (1.0 - t) * x + t * y

    def defect(self, x: Row) -> Row:
        return dot(x, 0.0 * x)
