"""The sphere of radius R = 1/√c, as row formulas. A stored point means its direction.

The origin is the pole ``[R, 0, ..., 0]``. A space part is the stereographic projection from the
opposite pole, scaled to keep lengths at the origin, so that any n numbers name a point.
"""

import torch

from .base import Geometry
from .rows import Row, angle_per_sine, at_least, dot, head, prepend, rescaled, sinc, sqrt0, tail

_NUDGE = 1e-15  # in units; opposite points are joined along the direction (1, ..., 1)


def _mirrored(v: Row, normal: Row) -> Row:
    q = dot(normal, normal)
    return v - normal * (2.0 * dot(normal, v) / torch.where(q <= 0.0, 1.0, q))


def _flipped(v: Row) -> Row:
    return prepend(-head(v), tail(v))


def _cos(q: Row) -> Row:
    half = sinc(0.25 * q)
    return 1.0 - 0.5 * q * half * half


class SphereGeometry(Geometry):
    """Points are ``[time, rest]`` with a squared norm of 1/c. The curvature is +c."""

    stores_lifts, sums_cancel = True, False
    reach = 3.0  # short of the opposite pole, where all directions meet

    def __init__(self, c: Row, double: bool) -> None:
        super().__init__(c, double)
        self.R = c**-0.5

    @property
    def unit(self) -> Row:
        return self.R

    def lift(self, x: Row) -> Row:
        q = dot(x, x)
        is_empty = q <= 0.0
        scale = self.R / torch.where(is_empty, 1.0, q).sqrt()
        return prepend(torch.where(is_empty, 1.0, head(x)) * scale, rescaled(tail(x), scale))

    normalize = projx = shrunk = lift  # type: ignore[assignment]

    def features(self, x: Row) -> Row:
        p = self.lift(x)
        return prepend(head(p) / self.R, tail(p))

    def conformal(self, x: Row) -> Row:
        return prepend(1.0, self.lift(x))

    def _sides(self, x: Row) -> tuple[Row, Row, Row]:
        """The time; the rest, which is moved off the opposite pole; and R + time."""
        p = self.lift(x)
        time, s = head(p), tail(p)
        is_back = time < 0.0
        is_pole = torch.where(is_back, dot(s, s), 1.0) < (_NUDGE * self.R) ** 2 / 2
        s = torch.where(is_pole, _NUDGE * self.R + 0.0 * s, s)
        wide = self.R + torch.where(is_back, -time, time)
        return time, s, torch.where(is_back, dot(s, s) / wide, wide)

    def space(self, x: Row) -> Row:
        _, s, above_pole = self._sides(x)
        return rescaled(s, 2.0 * self.R / above_pole)

    def from_space(self, s: Row) -> Row:
        shrink = 1.0 / (1.0 + dot(s, s) * (self.c / 4))
        return prepend(self.R * (2.0 * shrink - 1.0), rescaled(s, shrink))

    def dual(self, y: Row) -> Row:
        p = self.lift(y)
        time, s = head(p), tail(p)
        is_back = time < 0.0
        # R - time, without the cancellation at small c
        wide = self.R + torch.where(is_back, -time, time)
        return prepend(-2.0 * torch.where(is_back, wide, dot(s, s) / wide), 2.0 * s)

    def sqchord(self, x: Row, y: Row) -> Row:
        gap = self.lift(y) - self.lift(x)
        return dot(gap, gap)

    def _halfway(self, x: Row) -> Row:
        """Two reflections, in the origin and in this, make the rotation that carries it to x."""
        _, s, above_pole = self._sides(x)
        return prepend(above_pole, s)

    def to_frame(self, x: Row, u: Row) -> Row:
        return tail(_mirrored(u, self._halfway(x)))

    def from_frame(self, x: Row, v: Row) -> Row:
        return _mirrored(prepend(0.0, v), self._halfway(x))

    def boost(self, x: Row, to: Row) -> Row:
        return _mirrored(_flipped(self.lift(x)), self._halfway(to))

    def reflect(self, x: Row) -> Row:
        return -_flipped(self.lift(x))

    def from_euclidean(self, v: Row) -> Row:
        q = self.c * dot(v, v)
        return prepend(self.R * _cos(q), rescaled(v, sinc(q)))

    def to_euclidean(self, x: Row) -> Row:
        time, s, _ = self._sides(x)
        return rescaled(s, angle_per_sine(self.c * dot(s, s), time / self.R))

    def expmap0(self, u: Row) -> Row:
        return self.from_euclidean(tail(u))

    def logmap0(self, y: Row) -> Row:
        return prepend(0.0, self.to_euclidean(y))

    def tangent_defect(self, x: Row, u: Row) -> Row:
        return dot(self.lift(x), u) / self.R

    def proju(self, x: Row, u: Row) -> Row:
        p = self.lift(x)
        return u - p * (self.c * dot(p, u))

    egrad2rgrad = proju

    def inner(self, x: Row, u: Row, v: Row) -> Row:
        return dot(u, v)

    def expmap(self, x: Row, u: Row) -> Row:
        u = self.proju(x, u)
        q = self.c * dot(u, u)
        return self.lift(x) * _cos(q) + u * sinc(q)

    step = expmap  # type: ignore[assignment]

    def logmap(self, x: Row, y: Row) -> Row:
        p, other = self.lift(x), self.lift(y)
        cosine = self.c * dot(p, other)
        is_back = cosine < 0.0
        # Of y - x and y + x, which project alike, the shorter keeps its digits.
        w = self.proju(x, other + p * torch.where(is_back, 1.0, -1.0))
        is_opposite = torch.where(is_back, dot(w, w), 1.0) < (_NUDGE * self.R) ** 2 / 2
        w = torch.where(is_opposite, self.from_frame(x, _NUDGE * self.R + 0.0 * tail(w)), w)
        return rescaled(w, angle_per_sine(self.c * dot(w, w), cosine))

    def transp(self, x: Row, y: Row, v: Row) -> Row:
        return _mirrored(v, self.lift(x) + self.lift(y))

    def geodesic(self, t: Row, x: Row, y: Row) -> Row:
        return self.expmap(x, t * self.logmap(x, y))

    def dist2(self, x: Row, y: Row) -> Row:
        u = self.logmap(x, y)
        return dot(u, u)

    def dist(self, x: Row, y: Row) -> Row:
        return sqrt0(self.dist2(x, y))

    def dist0(self, x: Row) -> Row:
        v = self.to_euclidean(x)
        return sqrt0(dot(v, v))

    def sine(self, length: Row) -> Row:
        return length * sinc(self.c * length * length)

    def cosine(self, length: Row) -> Row:
        return _cos(self.c * length * length)

    def arcsine(self, sine: Row) -> Row:
        return sine * self.arc(4.0 * sine * sine)

    def arc(self, sqchord: Row) -> Row:
        q = sqchord * (self.c / 4)
        return angle_per_sine(q, sqrt0(1.0 - q))

    def log_factor(self, sqchord: Row) -> Row:
        return self.arc(sqchord) / at_least(1.0 - sqchord * (self.c / 4), self.eps).sqrt()

    def defect(self, x: Row) -> Row:
        return sqrt0(self.c * dot(x, x)) - 1.0
