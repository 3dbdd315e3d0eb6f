"""Hyperbolic geometry by the textbook, in 120 digits, on the hyperboloid."""

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 120


def numbers(tensor):
    return np.array([mp.mpf(value) for value in tensor.tolist()])


def length(a):
    return mp.sqrt(mp.fdot(a, a))


def minkowski(a, b):
    return mp.fdot(a[1:], b[1:]) - a[0] * b[0]


class Hyperboloid:
    """Reads what Lorentz stores: the space part is exact, and the time follows from it."""

    def __init__(self, c):
        self.R = 1 / mp.sqrt(mp.mpf(c))

    def over(self, s):
        return np.array([mp.sqrt(self.R**2 + mp.fdot(s, s)), *s])

    def point(self, stored):
        return self.over(numbers(stored)[1:])

    def vector(self, stored_base, stored):
        x, v = self.point(stored_base), numbers(stored)[1:]
        return np.array([mp.fdot(x[1:], v) / x[0], *v])

    def norm(self, v):
        return mp.sqrt(abs(minkowski(v, v)))

    def dist(self, x, y):
        return 2 * self.R * mp.asinh(self.norm(x - y) / (2 * self.R))

    def radius(self, x):
        return mp.asinh(length(x[1:]) / self.R)

    def exp(self, x, v):
        angle = self.norm(v) / self.R
        return x * mp.cosh(angle) + v * (mp.sinh(angle) / angle if angle else 1)

    def log(self, x, y):
        angle = self.dist(x, y) / self.R
        return (y - x * mp.cosh(angle)) * (angle / mp.sinh(angle) if angle else 1)

    def transport(self, x, y, v):
        return v + (x + y) * (minkowski(y, v) / (self.R**2 - minkowski(x, y)))


class Ball(Hyperboloid):
    """Reads what Poincare stores, through the stereographic map and its derivative."""

    def point(self, stored):
        p = numbers(stored)
        return self.over(p * (2 / (1 - mp.fdot(p, p) / self.R**2)))

    def vector(self, stored_base, stored):
        p, u = numbers(stored_base), numbers(stored)
        stretch = 2 / (1 - mp.fdot(p, p) / self.R**2)
        rise = stretch**2 * mp.fdot(p, u) / self.R
        return np.array([rise, *(u * stretch + p * (rise / self.R))])
