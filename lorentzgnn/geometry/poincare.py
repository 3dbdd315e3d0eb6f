"""The Poincaré ball of radius 1/√c, as row formulas."""

from .hyperbolic import HyperbolicGeometry
from .rows import Row, at_least, cap_norm, dot, rescaled


class PoincareGeometry(HyperbolicGeometry):
    """Points stop just inside the rim: at radius 15.2/√c in float32, and 35/√c in float64."""

    def _stretch(self, x: Row) -> Row:
        """The conformal factor."""
        return 2.0 / self._inside(1.0 - self.c * dot(x, x))

    def space(self, x: Row) -> Row:
        return rescaled(x, self._stretch(x))

    def from_space(self, s: Row) -> Row:
        # Far out, t is |s| to the last bit. Overstating it a little keeps the point off the rim.
        t = self.time(s)
        return rescaled(s, self.R / at_least(self.R + t, t * (1 + 4 * self.eps)))

    def sqchord(self, x: Row, y: Row) -> Row:
        gap = y - x
        return dot(gap, gap) * self._stretch(x) * self._stretch(y)

    def to_frame(self, x: Row, u: Row) -> Row:
        return u * self._stretch(x)

    def from_frame(self, x: Row, v: Row) -> Row:
        return v / self._stretch(x)

    def _tangent(self, x: Row, v: Row) -> Row:
        return self.from_frame(x, self._carry_in(self.space(x), v))

    def expmap0(self, u: Row) -> Row:
        return self.from_euclidean(2.0 * u)

    def logmap0(self, y: Row) -> Row:
        return 0.5 * self.to_euclidean(y)

    def projx(self, x: Row) -> Row:
        return cap_norm(x, self.R * (1 - 4 * self.eps))

    def egrad2rgrad(self, x: Row, u: Row) -> Row:
        stretch = self._stretch(x)
        return u / (stretch * stretch)

    def defect(self, x: Row) -> Row:
        return at_least(self.c * dot(x, x) - 1.0, 0.0)
