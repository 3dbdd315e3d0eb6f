"""What the ops need of a manifold."""

from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor

from ..geometry import Geometry
from ..geometry.rows import Row

# A function of a geometry and rows, or the name of a geometry's method.
GeometryFormula = str | Callable[..., Row]


class Space(Protocol):
    geometry: type[Geometry]
    time_dims: int
    is_flat: ClassVar[bool]

    @property
    def log_c(self) -> Tensor | None:
        """If a curvature is learnt."""

    def curvature(self) -> Tensor | float: ...

    def map_rows(
        self,
        formula: GeometryFormula,
        *args: Any,
        dtype: torch.dtype | None = None,
        cancels: bool = False,
        mild: bool = False,
    ) -> Tensor: ...


def split_curvature(space: Space) -> tuple[Tensor | None, float | None]:
    """c as a call takes it: among its tensors if it is learnt, and else among its settings."""
    c = space.curvature()
    return (c, None) if isinstance(c, Tensor) else (None, c)


def on_first(
    first: Row, kind: type[Geometry], double: bool, formula: GeometryFormula, c: Row, *args: Any
) -> Row:
    """:func:`in_geometry`, for an op that makes the ``first`` rows itself."""
    return in_geometry(kind, double, formula, c, first, *args)


def in_geometry(
    kind: type[Geometry], double: bool, formula: GeometryFormula, c: Row, *args: Any
) -> Row:
    """Apply ``formula`` in the geometry of this kind and curvature."""
    geometry = kind(c, double)
    if isinstance(formula, str):
        return getattr(geometry, formula)(*args)
    return formula(geometry, *args)
