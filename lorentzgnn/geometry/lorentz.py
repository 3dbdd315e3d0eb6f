"""The hyperboloid, as row formulas. A point or a vector means its space part; time is derived."""

import torch

from .hyperbolic import HyperbolicGeometry
from .rows import Row, dot, head, prepend, tail


class LorentzGeometry(HyperbolicGeometry):
    """Points are ``[time, space]`` with ⟨x, x⟩ = -1/c."""

    stores_lifts = space_is_mild = True

    def space(self, x: Row) -> Row:
        return tail(x)

    def from_space(self, s: Row) -> Row:
        return prepend(self.time(s), s)

    def features(self, x: Row) -> Row:
        return prepend(head(x) / self.R, tail(x))

    def _tangent(self, x: Row, v: Row) -> Row:
        s = tail(x)
        return prepend(dot(s, v) / self.time(s), v)

    def to_frame(self, x: Row, u: Row) -> Row:
        return self._carry_in(tail(x), tail(u))

    def from_frame(self, x: Row, v: Row) -> Row:
        return self._tangent(x, self._carry_out(tail(x), v))

    def expmap0(self, u: Row) -> Row:
        return self.from_euclidean(tail(u))

    def logmap0(self, y: Row) -> Row:
        return prepend(0.0, self.to_euclidean(y))

    def projx(self, x: Row) -> Row:
        return self.from_space(tail(x))

    def renormalize(self, h: Row) -> Row:
        return self.normalize(h)

    def _split_time(self, x: Row, u: Row) -> tuple[Row, Row]:
        """The time that u would have as a vector at x, and its excess over that.

        An excess that is only rounding counts as none: far out it would swamp the vector.
        """
        v = tail(u)
        due = head(self._tangent(x, v))
        excess = head(u) - due
        rounding = excess * excess <= (16 * self.eps) ** 2 * dot(v, v)
        return due, torch.where(rounding, excess - excess.detach(), excess)

    def tangent_defect(self, x: Row, u: Row) -> Row:
        return self._split_time(x, u)[1]

    def proju(self, x: Row, u: Row) -> Row:
        s = tail(x)
        return self._tangent(x, tail(u) - s * (self.c * self.time(s) * self.tangent_defect(x, u)))

    def inner(self, x: Row, u: Row, v: Row) -> Row:
        (u_due, u_excess), (v_due, v_excess) = self._split_time(x, u), self._split_time(x, v)
        return super().inner(x, u, v) - u_excess * (v_due + v_excess) - v_excess * u_due

    def egrad2rgrad(self, x: Row, u: Row) -> Row:
        s, g = tail(x), tail(u)
        return self._tangent(x, g + s * (self.c * (dot(s, g) + self.time(s) * head(u))))

    def defect(self, x: Row) -> Row:
        return head(x) / self.time(tail(x)) - 1.0
