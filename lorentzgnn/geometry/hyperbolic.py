"""Hyperbolic space on space parts, arranged so that nothing large is subtracted.

Throughout, R = 1/√c, s is a space part, t = sqrt(R² + |s|²) its time, and s / (R + t) its place
in the unit Poincaré ball.
"""

from abc import abstractmethod

import torch

from .base import Geometry
from .rows import Row, asinhc, at_least, dot, head, prepend, rescaled, sinhc, tail

# In units of R. Squared coordinates overflow float32 at 44; float64 keeps room for their products.
MAX_RADIUS, MAX_RADIUS_DOUBLE = 42.0, 170.0


class HyperbolicGeometry(Geometry):
    """What the hyperboloid and the ball share."""

    reach = 10.0  # float32 centroids are tested to here, and float16 holds the coordinates

    def __init__(self, c: Row, double: bool) -> None:
        super().__init__(c, double)
        self.R = c**-0.5
        self.max_radius = MAX_RADIUS_DOUBLE if double else MAX_RADIUS

    @property
    def unit(self) -> Row:
        return self.R

    @abstractmethod
    def _tangent(self, x: Row, v: Row) -> Row:
        """The vector at x whose space part on the hyperboloid is v."""

    def time(self, s: Row) -> Row:
        return (1.0 / self.c + dot(s, s)).sqrt()

    def lift(self, x: Row) -> Row:
        s = self.space(x)
        return prepend(self.time(s), s)

    def features(self, x: Row) -> Row:
        h = self.lift(x)
        return prepend(head(h) / self.R, tail(h))

    def normalize(self, h: Row) -> Row:
        time, s = head(h), tail(h)
        time = torch.where(time <= 0.0, 1.0, time)
        # 1 - |s/t|² is rounding noise below float64's last bit, which limits a centroid to radius
        # 18.
        gap = at_least(1.0 - dot(s, s) / (time * time), 2.0**-52)
        return self.from_space(rescaled(s, self.R / (time * gap.sqrt())))

    def dual(self, y: Row) -> Row:
        s = self.space(y)
        # t - R, without the cancellation at small c
        above_origin = dot(s, s) / (self.time(s) + self.R)
        return prepend(-2.0 * above_origin, 2.0 * s)

    def conformal(self, x: Row) -> Row:
        s = self.space(x)
        g = self.R + self.time(s)
        return prepend(g.sqrt(), s / g)

    def _chord(self, sx: Row, sy: Row) -> tuple[Row, Row]:
        """``(w, ratio)``: the squared chord is ``ratio |w|²``; in the ball, w points from x to y.

        It expands about the point nearer the origin, where the difference keeps its digits.
        """
        tx, ty, gap = self.time(sx), self.time(sy), sy - sx
        rise = dot(gap, sx + sy) / (tx + ty)
        x_inside = tx <= ty
        inner = self.R + torch.where(x_inside, tx, ty)
        outer = self.R + torch.where(x_inside, ty, tx)
        return gap - torch.where(x_inside, sx, sy) * (rise / inner), inner / outer

    def sqchord(self, x: Row, y: Row) -> Row:
        w, ratio = self._chord(self.space(x), self.space(y))
        return dot(w, w) * ratio

    def _exp0(self, v: Row, limit: Row) -> Row:
        q, most = self.c * dot(v, v), limit * limit
        over = q > most
        shrink = torch.where(over, limit / torch.where(over, q, 1.0).sqrt(), 1.0)
        return rescaled(v, shrink * sinhc(torch.where(over, most, q)))

    def from_euclidean(self, v: Row) -> Row:
        return self.from_space(self._exp0(v, self.max_radius))

    def to_euclidean(self, x: Row) -> Row:
        s = self.space(x)
        return rescaled(s, asinhc(self.c * dot(s, s)))

    def _carry_in(self, s: Row, v: Row) -> Row:
        """The frame coordinates of the vector at s whose space part is v."""
        t = self.time(s)
        return v - s * (dot(s, v) / t / (self.R + t))

    def _carry_out(self, s: Row, v: Row) -> Row:
        return v + s * (dot(s, v) / (self.R + self.time(s)) / self.R)

    def _boost(self, s: Row, to: Row) -> Row:
        return s + to * ((self.time(s) + dot(to, s) / (self.R + self.time(to))) / self.R)

    def boost(self, x: Row, to: Row) -> Row:
        return self.from_space(self._boost(self.space(x), self.space(to)))

    def seen_from(self, x: Row, y: Row) -> Row:
        if self.double:
            return super().seen_from(x, y)
        # This loses cosh²(radius) of float64's digits, which float32 points do not have.
        s = self._boost(self.space(y), -self.space(x))
        return rescaled(s, asinhc(self.c * dot(s, s)))

    def _follow(self, s: Row, frame: Row) -> Row:
        spent = (2.0 * self.time(s) / self.R).detach().log()
        return self.from_space(
            self._boost(self._exp0(frame, at_least(self.max_radius - spent, 0.0)), s)
        )

    def step(self, x: Row, h: Row) -> Row:
        s, v = self.space(x), tail(h)
        outward = dot(s, v) / (self.R + self.time(s)) - head(h)
        return self._follow(s, v + s * (outward / self.R))

    def expmap(self, x: Row, u: Row) -> Row:
        return self._follow(self.space(x), self.to_frame(x, u))

    def logmap(self, x: Row, y: Row) -> Row:
        s, q = self.space(x), self.sqchord(x, y)
        factor = self.log_factor(q)
        return self._tangent(x, factor * (self.space(y) - s) - (factor * q * (self.c / 2)) * s)

    def transp(self, x: Row, y: Row, v: Row) -> Row:
        # In frame coordinates, transport is a rotation in the plane of x and y.
        sx, sy, R = self.space(x), self.space(y), self.R
        gx, gy = R + self.time(sx), R + self.time(sy)
        w, ratio = self._chord(sx, sy)
        q = dot(w, w) * ratio
        two_cosh = (4.0 + self.c * q).sqrt()  # 2 cosh(distance / 2R)
        e, p = w * (ratio.sqrt() / (R * two_cosh)), sx / gx
        cosine = (gx + gy + q / (2.0 * R)) / two_cosh / (gx.sqrt() * gy.sqrt())

        def turn(z: Row) -> Row:
            return p * dot(e, z) - e * dot(p, z)

        frame = self.to_frame(x, v)
        turned = turn(frame)
        return self.from_frame(y, frame + 2.0 * (cosine * turned + turn(turned)))

    def to_klein(self, x: Row) -> Row:
        s = self.space(x)
        return s * (self.R / self.time(s))

    def from_klein(self, k: Row) -> Row:
        return self.from_space(k / self._inside(1.0 - self.c * dot(k, k)).sqrt())

    def _inside(self, gap: Row) -> Row:
        """1 - c|p|² for a point of a ball: rounding onto its rim is mended, outside it is NaN."""
        return torch.where(gap < -1e-2, float("nan"), at_least(gap, self.eps))
