"""What a geometry must define, as row formulas, and what follows from that for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

import torch

from .rows import Row, angle, asinhc, dot, head, sinhc, sqrt0, with_norm

_CONE = 0.1  # K: within 2K of the origin, a cone is a half-space


class Geometry(ABC):
    """The formulas of a space of curvature ``-c``. Points are x, y; tangent vectors u, v.

    Each model of the space is described through two shared sets of coordinates:

    - the *space part* of a point, n numbers: its place on the hyperboloid, without the time;
    - the *frame* coordinates of a tangent vector, n numbers: the vector carried to the origin,
      where its Euclidean norm is its true norm.

    Args:
        c: Minus the curvature: a float, or a column if it is learnt.
        double: Whether results are stored in float64.
    """

    # What ops and layers may assume, to save work.
    stores_lifts: ClassVar[bool] = False  # a point that a map has just made is its own lift
    is_simple: ClassVar[bool] = True  # it has one curvature, and a lift's time comes first
    sums_cancel: ClassVar[bool] = True  # far out, a sum of lifts needs float64
    space_is_mild: ClassVar[bool] = False  # space parts can be read and squared in float32
    reach: ClassVar[float | None] = None  # in units: the radius that features are mapped within

    def __init__(self, c: Row, double: bool) -> None:
        self.c, self.double = c, double
        self.eps = 2.0**-52 if double else 2.0**-23

    @property
    @abstractmethod
    def unit(self) -> Row:
        """The unit of length: 1/√c, or 1 in flat space."""

    @abstractmethod
    def space(self, x: Row) -> Row:
        """The space part of a point."""

    @abstractmethod
    def from_space(self, s: Row) -> Row:
        """The point with this space part."""

    @abstractmethod
    def lift(self, x: Row) -> Row:
        """n + 1 numbers, whose weighted sums :meth:`normalize` turns into centroids."""

    @abstractmethod
    def normalize(self, h: Row) -> Row:
        """The point that a sum of lifts stands for. An empty sum stands for the origin."""

    @abstractmethod
    def features(self, x: Row) -> Row:
        """The lift with its time in units, so that it is 1 at the origin of every geometry."""

    @abstractmethod
    def dual(self, y: Row) -> Row:
        """``lift(x) · dual(y)`` is the squared chord from x to the origin, minus that to y."""

    @abstractmethod
    def conformal(self, x: Row) -> Row:
        """``[a, p]`` such that the chord between two points is ``a a' |p - p'|``."""

    @abstractmethod
    def sqchord(self, x: Row, y: Row) -> Row:
        """The squared length of the straight line between two lifts."""

    @abstractmethod
    def to_frame(self, x: Row, u: Row) -> Row:
        """The frame coordinates of a vector at x."""

    @abstractmethod
    def from_frame(self, x: Row, v: Row) -> Row:
        """The vector at x with these frame coordinates."""

    @abstractmethod
    def from_euclidean(self, v: Row) -> Row:
        """Follow frame coordinates from the origin."""

    @abstractmethod
    def to_euclidean(self, x: Row) -> Row:
        """The frame coordinates that lead from the origin to x."""

    @abstractmethod
    def step(self, x: Row, h: Row) -> Row:
        """Follow from x the projection, onto its tangent space, of a sum of lifts."""

    @abstractmethod
    def boost(self, x: Row, to: Row) -> Row:
        """Move x by the translation that carries the origin to ``to``."""

    @abstractmethod
    def expmap(self, x: Row, u: Row) -> Row:
        """Follow u from x."""

    @abstractmethod
    def logmap(self, x: Row, y: Row) -> Row:
        """The vector that leads from x to y."""

    @abstractmethod
    def transp(self, x: Row, y: Row, v: Row) -> Row:
        """Carry v along the geodesic from x to y."""

    @abstractmethod
    def egrad2rgrad(self, x: Row, u: Row) -> Row:
        """The Riemannian gradient, from the gradient in stored coordinates."""

    @abstractmethod
    def defect(self, x: Row) -> Row:
        """How far stored coordinates are from being a point, relative to their size; signed."""

    def tangent_defect(self, x: Row, u: Row) -> Row:
        """How far stored coordinates are from being a vector at x; signed."""
        return dot(u, 0.0 * u)

    def projx(self, x: Row) -> Row:
        return x

    def proju(self, x: Row, u: Row) -> Row:
        return u

    def renormalize(self, h: Row) -> Row:
        """The point that a mean of stored coordinates stands for."""
        return self.projx(h)

    def expmap0(self, u: Row) -> Row:
        return self.from_euclidean(u)

    def logmap0(self, y: Row) -> Row:
        return self.to_euclidean(y)

    def seen_from(self, x: Row, y: Row) -> Row:
        """The frame coordinates of the vector that leads from x to y. It needs float64 inside."""
        return self.to_frame(x, self.logmap(x, y))

    def inner(self, x: Row, u: Row, v: Row) -> Row:
        return dot(self.to_frame(x, u), self.to_frame(x, v))

    def sqnorm(self, x: Row, u: Row) -> Row:
        return self.inner(x, u, u)

    def norm(self, x: Row, u: Row) -> Row:
        return sqrt0(self.sqnorm(x, u))

    def on_factors(self, formula: Callable[[Self, Row], Row], v: Row) -> Row:
        """The point that ``formula`` makes of n numbers, for each factor of a product alone."""
        return formula(self, v)

    def shrunk(self, x: Row) -> Row:
        """Coordinates whose Euclidean distances never exceed the true ones."""
        return self.to_euclidean(x)

    def sine(self, length: Row) -> Row:
        """How far from the time axis a point at this signed distance from the origin is lifted."""
        return length * sinhc(self.c * length * length)

    def cosine(self, length: Row) -> Row:
        """The derivative of :meth:`sine`."""
        sine = self.sine(length)
        return (1.0 + self.c * sine * sine).sqrt()

    def arcsine(self, sine: Row) -> Row:
        return sine * asinhc(self.c * sine * sine)

    def sqchord0(self, x: Row) -> Row:
        """The squared chord from the origin."""
        return -self.unit * head(self.dual(x))

    def mobius_scale(self, t: Row, x: Row) -> Row:
        return self.from_euclidean(t * self.to_euclidean(x))

    def cone_violation(self, x: Row, y: Row) -> Row:
        s, toward = self.space(x), self.seen_from(x, y)
        outward, v = with_norm(s, 1.0), with_norm(toward, 1.0)
        along = dot(outward, v)
        aside = v - outward * along
        q = dot(s, s) / (2 * _CONE * self.unit) ** 2
        sine = torch.where(q < 1.0, 1.0, q) ** -0.5
        excess = angle(sqrt0(dot(aside, aside)), along) - angle(sine, sqrt0(1.0 - sine * sine))
        # A point entails itself. The origin has no outward ray, and entails everything.
        excess = torch.where(self.sqchord(x, y) <= 0.0, 0.0, excess)
        return torch.where(torch.where(q < 1e-20, 0.0, excess) <= 0.0, 0.0 * along, excess)

    def arc(self, sqchord: Row) -> Row:
        """The length of a geodesic over that of its chord."""
        return asinhc(sqchord * (self.c / 4))

    def from_chord(self, chord: Row) -> Row:
        return chord * self.arc(chord * chord)

    def dist(self, x: Row, y: Row) -> Row:
        q = self.sqchord(x, y)
        return sqrt0(q) * self.arc(q)

    def dist2(self, x: Row, y: Row) -> Row:
        q = self.sqchord(x, y)
        arc = self.arc(q)
        return q * arc * arc

    def dist0(self, x: Row) -> Row:
        s = self.space(x)
        q = dot(s, s)
        return sqrt0(q) * asinhc(self.c * q)

    def log_factor(self, sqchord: Row) -> Row:
        """What lift(y), projected onto the tangent space at x, is multiplied by in logmap(x, y)."""
        return self.arc(sqchord) / (1.0 + sqchord * (self.c / 4)).sqrt()

    def geodesic(self, t: Row, x: Row, y: Row) -> Row:
        q = self.c * self.dist2(x, y)
        whole, rest = sinhc(q), 1.0 - t
        a, b = rest * (sinhc(rest * rest * q) / whole), t * (sinhc(t * t * q) / whole)
        return self.from_space(a * self.space(x) + b * self.space(y))

    def reflect(self, x: Row) -> Row:
        return self.from_space(-self.space(x))
