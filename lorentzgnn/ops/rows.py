"""The verbs that a formula for :func:`rowwise` may use."""

from ..geometry.rows import (
    Row,
    asinhc,
    at_least,
    cap_norm,
    dot,
    head,
    join,
    per_mass,
    prepend,
    sinhc,
    sqrt0,
    tail,
    with_norm,
)

__all__ = [
    "Row",
    "asinhc",
    "at_least",
    "cap_norm",
    "dot",
    "head",
    "join",
    "per_mass",
    "prepend",
    "sinhc",
    "sqrt0",
    "tail",
    "with_norm",
]
