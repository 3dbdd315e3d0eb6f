"""exp and log of a vector of doubles. Calls into the C library would take one number at a time."""

import math
from collections.abc import Sequence

from .language import F64, I64, Value

_LN2_HIGH = 0.6931471803691238  # its last 21 bits are zero, so integer multiples are exact
_LN2_LOW = 1.9082149292705877e-10
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_RANGE = 746.0
_LEAST_NORMAL = 2.0**-1022


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Estrin's scheme: a few short chains in place of Horner's long one."""
    terms = [x.like(a) for a in coefficients]
    while len(terms) > 1:
        odd_one = terms[len(terms) & ~1 :]
        terms = [a.accumulate(b * x) for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = terms + odd_one, x * x
    return terms[0]


def exp(x: Value) -> Value:
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    rest = x - k * _LN2_HIGH - k * _LN2_LOW
    # 2^k in two halves, since near float64's limits it does not fit into one exponent.
    whole = rounded.view(I64) - _ROUNDER_BITS + 2 * _EXPONENT_BIAS
    half = whole >> 1
    y = _polynomial(rest, [1 / math.factorial(n) for n in range(14)])
    y = y * (half << _MANTISSA_BITS).view(F64) * ((whole - half) << _MANTISSA_BITS).view(F64)
    return (x > _EXP_RANGE).select(x.like(math.inf), (x < -_EXP_RANGE).select(x.like(0.0), y))


def log(x: Value) -> Value:
    subnormal = x < _LEAST_NORMAL
    bits = subnormal.select(x * 2.0**_MANTISSA_BITS, x).view(I64)
    biased = (bits + ((_EXPONENT_BIAS << _MANTISSA_BITS) - _SQRT_HALF_BITS)) >> _MANTISSA_BITS
    exponent = biased - _EXPONENT_BIAS
    mantissa = (bits - (exponent << _MANTISSA_BITS)).view(F64)  # in [sqrt(1/2), sqrt(2))
    k = (exponent + _ROUNDER_BITS).view(F64) - _ROUNDER
    k = subnormal.select(k - _MANTISSA_BITS, k)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    y = k * math.log(2) + z * _polynomial(z * z, [2 / n for n in range(1, 23, 2)])
    y = (x > 0.0).select(y, (x < 0.0).select(x.like(math.nan), -math.inf))
    return (x < math.inf).select(y, x)
