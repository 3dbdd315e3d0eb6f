"""The circular functions as float64 arithmetic on traced rows, so that no compiler needs them."""

import math
from typing import Any

import torch

Row = Any

_ROUNDER = 1.5 * 2.0**52  # adding it leaves no bits for a fraction
_PI_HIGH = 3.1415926534682512  # its last 21 bits are zero, so integer multiples are exact
_PI_LOW = 1.2154201013012384e-10
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)]
_ARCTANGENT = [(-1) ** n / (2 * n + 1) for n in range(12)]


def _odd_series(x: Row, coefficients: list[float]) -> Row:
    total, square = coefficients[-1], x * x
    for coefficient in coefficients[-2::-1]:
        total = total * square + coefficient
    return total * x


def _rounded(x: Row) -> Row:
    return (x + _ROUNDER) - _ROUNDER


def sine(x: Row) -> Row:
    turns = _rounded(x * (1 / math.pi))
    odd = turns - 2.0 * _rounded(0.5 * turns)
    rest = x - turns * _PI_HIGH - turns * _PI_LOW
    return _odd_series(rest, _SINE) * (1.0 - 2.0 * odd * odd)


def cosine(x: Row) -> Row:
    half = sine(0.5 * x)
    return 1.0 - 2.0 * half * half


def arctangent(x: Row) -> Row:
    is_steep = x * x > 1.0
    slope = torch.where(is_steep, -1.0 / x, x)
    for _ in range(2):  # halve the angle
        slope = slope / (1.0 + (1.0 + slope * slope).sqrt())
    start = torch.where(is_steep, torch.where(x > 0.0, math.pi / 2, -math.pi / 2), 0.0)
    return start + 4.0 * _odd_series(slope, _ARCTANGENT)
