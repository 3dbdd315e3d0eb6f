"""The manifold contract: a geometry's row formulas, on tensors."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..geometry import Geometry
from ..geometry.rows import Row
from ..ops.checks import require_weights
from ..ops.linear import linear_rows
from ..ops.numbers import as_size
from ..ops.pairwise import arcs, conformal, edge_distance, scaled_cdist
from ..ops.rowwise import rowwise, working_dtype
from ..ops.space import in_geometry, on_first
from ..ops.totals import row_total, sampled_total
from ._geoopt import geoopt
from .curvature import bounded_curvature
from .nearest import nearest
from .state import check_space, write_space
from .tensor import on_manifold

# Computed in float64: far from the origin, their intermediate values overflow float32.
_OVERFLOW_FLOAT32 = (
    "boost",
    "cone_violation",
    "egrad2rgrad",
    "inner",
    "logmap",
    "norm",
    "proju",
    "sqnorm",
    "transp",
)

SAMPLED_ROWS = 8
LOOSELY = 0.05  # a defect far above bfloat16's rounding, and far below what plain features show

_Scaling = geoopt.manifolds.base.ScalingInfo
# For geoopt.Scaled: the power of the scale that each result, or argument, is multiplied by.
_SCALING = {
    **dict.fromkeys(
        ("cdist", "chords", "dist0", "edge_dist", "logmap0", "to_euclidean"), _Scaling(1)
    ),
    **dict.fromkeys(("random", "random_normal"), _Scaling(std=-1)),
    "dual": _Scaling(2),
    "expmap0": _Scaling(u=-1),
    "from_euclidean": _Scaling(v=-1),
    "topk": _Scaling(1, 0),
    "origin": _Scaling(),  # or Scaled would draw a random point
}


def sample_of(rows: np.ndarray) -> np.ndarray:
    return rows[:: -(-len(rows) // SAMPLED_ROWS)]


def _convert(source: Geometry, kind: type[Geometry], flat: bool, c: Row, x: Row) -> Row:
    target = kind(c, source.double)
    if flat:
        return target.from_euclidean(source.to_euclidean(x))
    return target.from_space(source.space(x) * (target.unit / source.unit))


def _as_column(t: Tensor | float) -> Tensor | float:
    if not isinstance(t, Tensor):
        return float(t)
    return t.unsqueeze(-1) if t.dim() and t.size(-1) != 1 else t


class Manifold(geoopt.Manifold):
    """A space whose size of curvature is ``c``. The last dimension of a tensor is the point.

    Leading dimensions broadcast. Results are float32 or, for float64 input, float64.
    """

    ndim = 1
    reversible = False
    __scaling__ = geoopt.Manifold.__scaling__.copy()
    __scaling__.update(_SCALING)

    geometry: type[Geometry]
    time_dims: int = 0
    family: ClassVar[str | None] = None  # models of one space, up to its scale
    is_flat: ClassVar[bool] = False
    is_bounded: ClassVar[bool] = False
    # A row formula of c and x: 0 if why_not_points would surely pass x, which is then not asked.
    doubt: ClassVar[Any] = None

    log_c: Any  # a parameter, if c is learnt
    _anchor: Tensor
    space_name = None  # torch.distributed.checkpoint looks up each entry of a state dict

    def __init__(self, c: float, learnable: bool) -> None:
        super().__init__()
        self._fixed_c, self.is_learnt = c, learnable
        self.log_c = torch.nn.Parameter(torch.tensor(math.log(c))) if learnable else None
        # A placeholder: .to() converts it, and new points take its dtype and device.
        self.register_buffer("_anchor", torch.zeros(()), persistent=False)

    @property
    def c(self) -> Tensor:
        """Minus the curvature; on a sphere, the curvature."""
        return self._anchor + self.curvature()

    def curvature(self) -> Tensor | float:
        """c as it is cheapest to use: a Python float, unless it is learnt."""
        return bounded_curvature(self.log_c) if self.is_learnt else self._fixed_c

    def extra_repr(self) -> str:
        learnt = ", learnable=True" if self.is_learnt else ""
        return "" if self.is_flat else f"c={self.c.item():.4g}{learnt}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        write_space(self, destination, prefix, keep_vars)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        check_space(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def ambient_dim(self, n: int) -> int:
        """The number of coordinates that a point of width ``n`` has."""
        return n + self.time_dims

    @property
    def factors(self) -> tuple[Manifold, ...]:
        """The factors of a product, or else this manifold alone."""
        return (self,)

    def split(self, x: Any) -> list[Any]:
        """Points as those of each of the :attr:`factors`."""
        return [x]

    def map_rows(
        self,
        formula: str | Callable[..., Row],
        *args: Any,
        dtype: torch.dtype | None = None,
        cancels: bool = False,
        mild: bool = False,
    ) -> Tensor:
        """Run ``formula(geometry, *args)``, or the geometry's method of that name, as one kernel.

        See :func:`lorentzgnn.ops.rowwise` for what a formula may do.
        """
        dtype = dtype or working_dtype(*args)
        bound = self.geometry, dtype == torch.float64, formula, self.curvature()
        return rowwise(in_geometry, *bound, *args, dtype=dtype, cancels=cancels, mild=mild)

    def sum_rows(self, formula: str | Callable[..., Row], *args: Any) -> Tensor:
        """The sum of :meth:`map_rows` over all rows, in float64, with no temporary."""
        double = working_dtype(*args) == torch.float64
        return row_total(in_geometry, self.geometry, double, formula, self.curvature(), *args)

    def map_product(
        self,
        formula: str | Callable[..., Row],
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        *args: Any,
        heads: int | None = None,
    ) -> Tensor:
        """:meth:`map_rows` of ``F.linear(x, weight, bias)`` and ``args``, in one pass over memory.

        With ``heads``, each row of the product is cut into so many.
        """
        bound = self.geometry, working_dtype(x, *args) == torch.float64, formula, self.curvature()
        return linear_rows(on_first, x, weight, bias, *bound, *args, heads=heads)

    def _verb(self, name: str, *rows: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        self._check_widths(name, *rows)
        return self.map_rows(name, *rows, dtype=dtype, cancels=name in _OVERFLOW_FLOAT32)

    def _check_widths(self, name: str, *rows: Tensor) -> None:
        width = rows[0].shape[-1] if rows[0].dim() else 0
        for x in rows:
            if width <= self.time_dims or x.dim() == 0 or x.shape[-1] != width:
                raise ValueError(
                    f"{type(self).__name__}.{name} needs the same last dimension, of at least "
                    f"{self.time_dims + 1}, in all arguments, but got shapes "
                    f"{[list(row.shape) for row in rows]}"
                )

    def _measure(self, name: str, keepdim: bool, *rows: Tensor) -> Tensor:
        column = self._verb(name, *rows)
        return column if keepdim else column.squeeze(-1)

    # The hooks that layers are built on.

    def lift(self, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Map points to n + 1 numbers, whose weighted sums :meth:`normalize` makes centroids of.

        A float32 sum loses eps·cosh²(radius): for points far out, ask for ``torch.float64``.
        """
        return self._verb("lift", x, dtype=dtype)

    def normalize(self, h: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """The point that a weighted sum of lifts stands for; the origin for an empty sum."""
        return self.map_rows("normalize", h, dtype=dtype, cancels=True)

    def space(self, x: Tensor) -> Tensor:
        """The n space coordinates of a hyperbolic lift: the inverse of :meth:`from_space`."""
        return self._verb("space", x)

    def from_space(self, z: Tensor) -> Tensor:
        """The point whose lift has the space coordinates ``z``. Every ``z`` is valid."""
        return self.map_rows("from_space", z)

    def features(self, x: Tensor) -> Tensor:
        """What linear layers read: the lift, with its time scaled to be 1 at the origin."""
        return self._verb("features", x)

    def dual(self, y: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """``lift(x) · dual(y)`` is minus the squared chord from x to y, up to a term in x."""
        return self._verb("dual", y, dtype=dtype)

    # Maps.

    def from_euclidean(self, v: Tensor) -> Tensor:
        """The point at distance ``|v|`` from the origin, in the direction of ``v`` (n wide)."""
        return self.map_rows("from_euclidean", v)

    def to_euclidean(self, x: Tensor) -> Tensor:
        """The inverse of :meth:`from_euclidean`."""
        return self._verb("to_euclidean", x)

    def expmap(self, x: Tensor, u: Tensor) -> Tensor:
        """Follow the tangent vector ``u`` from ``x``."""
        return self._verb("expmap", x, u)

    def retr(self, x: Tensor, u: Tensor) -> Tensor:
        """The step that optimisers take: :meth:`expmap` itself."""
        return self.expmap(x, u)

    def logmap(self, x: Tensor, y: Tensor) -> Tensor:
        """The tangent vector at ``x`` that leads to ``y``."""
        return self._verb("logmap", x, y)

    def expmap0(self, u: Tensor) -> Tensor:
        """:meth:`expmap` at the origin."""
        return self._verb("expmap0", u)

    def logmap0(self, y: Tensor) -> Tensor:
        """:meth:`logmap` at the origin."""
        return self._verb("logmap0", y)

    def transp(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """Carry ``v`` along the geodesic from ``x`` to ``y``."""
        return self._verb("transp", x, y, v)

    def transp0(self, y: Tensor, u: Tensor) -> Tensor:
        """Carry ``u`` from the origin to ``y``."""
        return self.transp(self._origin_like(y), y, u)

    def transp0back(self, x: Tensor, u: Tensor) -> Tensor:
        """Carry ``u`` from ``x`` to the origin."""
        return self.transp(x, self._origin_like(x), u)

    def geodesic(self, t: Tensor | float, x: Tensor, y: Tensor) -> Tensor:
        """The point a fraction ``t`` of the way from ``x`` to ``y``.

        A tensor ``t`` has the shape ``[...]`` or ``[..., 1]``, and broadcasts against the points.
        """
        self._check_widths("geodesic", x, y)
        return self.map_rows("geodesic", _as_column(t), x, y)

    def projx(self, x: Tensor) -> Tensor:
        """Put coordinates that have drifted back on the manifold."""
        return self._verb("projx", x)

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        """Project ``u`` onto the tangent space at ``x``."""
        if not self.time_dims and u.shape == x.shape:  # every vector is tangent
            return u.to(working_dtype(x, u))
        return self._verb("proju", x, u)

    def egrad2rgrad(self, x: Tensor, u: Tensor) -> Tensor:
        """Turn a gradient in stored coordinates into the Riemannian gradient."""
        return self._verb("egrad2rgrad", x, u)

    # Measures.

    def inner(
        self, x: Tensor | None, u: Tensor, v: Tensor | None = None, *, keepdim: bool = False
    ) -> Tensor:
        """The inner product of ``u`` and ``v`` (or ``u`` again) at ``x`` (or the origin)."""
        x = self._origin_like(u) if x is None else x
        if v is None:
            return self._measure("sqnorm", keepdim, x, u)
        return self._measure("inner", keepdim, x, u, v)

    def norm(self, x: Tensor, u: Tensor, *, keepdim: bool = False) -> Tensor:
        """The length of the tangent vector ``u`` at ``x``."""
        return self._measure("norm", keepdim, x, u)

    def dist(self, x: Tensor, y: Tensor, *, keepdim: bool = False) -> Tensor:
        """The geodesic distance. For equal points it is 0, and so is its gradient."""
        return self._measure("dist", keepdim, x, y)

    def dist2(self, x: Tensor, y: Tensor, *, keepdim: bool = False) -> Tensor:
        """The squared distance, which is smooth at equal points too."""
        return self._measure("dist2", keepdim, x, y)

    def dist0(self, x: Tensor, *, keepdim: bool = False) -> Tensor:
        """The distance from the origin."""
        return self._measure("dist0", keepdim, x)

    def chords(self, x: Tensor, y: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Like :meth:`cdist`, for the straight lines between lifts. They rank pairs alike."""
        self._check_widths("cdist", x, y)
        if min(x.dim(), y.dim()) < 2:
            raise ValueError("cdist takes sets of points, [..., count, coordinates]")
        return scaled_cdist(*conformal(self, x, y), dtype or working_dtype(x, y))

    def cdist(self, x: Tensor, y: Tensor) -> Tensor:
        """All distances from ``x`` ``[..., N, :]`` to ``y`` ``[..., M, :]``, as ``[..., N, M]``."""
        return arcs(self, self.chords(x, y))

    def edge_dist(self, x: Tensor, y: Tensor, edge_index: Tensor) -> Tensor:
        """``dist(x[edge_index[0]], y[edge_index[1]])``, with no edges × width temporary."""
        self._check_widths("edge_dist", x, y)
        if x.dim() != 2 or y.dim() != 2 or edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(
                "edge_dist takes points [count, coordinates] and an edge_index [2, edges]"
            )
        return edge_distance(self, x, y, edge_index)

    def centroid(self, x: Tensor, weight: Tensor | None = None, *, dim: int = -2) -> Tensor:
        """The weighted midpoint along ``dim``: the point of least summed squared chord.

        ``weight`` is not negative, and broadcasts against ``x.shape[:-1]``. If it sums to 0, the
        result is the origin.
        """
        dim = dim - x.dim() if dim >= 0 else dim
        if not -x.dim() <= dim < -1:
            raise ValueError("'dim' must name a dimension of 'x' other than the last, the point")
        h = self.lift(x, torch.float64)
        if weight is None:
            return self.normalize(h.sum(dim), working_dtype(x))
        require_weights(weight, "'weight'")
        weight = weight.double()[(None,) * max(x.dim() - 1 - weight.dim(), 0)]
        total = torch.einsum("...k,...kd->...d", weight.movedim(dim + 1, -1), h.movedim(dim, -2))
        return self.normalize(total, working_dtype(x))

    # Isometries and conversions.

    def rotate(self, x: Tensor, matrix: Tensor) -> Tensor:
        """Turn points about the origin by an orthogonal ``[n, n]`` matrix.

        The leading dimensions of ``[..., n, n]`` matrices broadcast against those of ``x``. In a
        product, this is an isometry only if the matrix keeps the factors apart.
        """
        if matrix.shape[-2:] != (n := x.size(-1) - self.time_dims, n):
            raise ValueError(f"'matrix' must be [..., {n}, {n}], not {list(matrix.shape)}")
        return self._through_matrix("space", matrix, "from_space", x)

    def _through_matrix(self, before: str, matrix: Tensor, after: str, x: Tensor) -> Tensor:
        vectors = self._verb(before, x, dtype=torch.float64)
        mapped = torch.einsum("...ij,...j->...i", matrix.double(), vectors)
        return self.map_rows(after, mapped, dtype=working_dtype(x))

    def boost(self, x: Tensor, to: Tensor) -> Tensor:
        """Move points by the translation that carries the origin to the point ``to``."""
        return self._verb("boost", x, to)

    def reflect(self, x: Tensor) -> Tensor:
        """The opposite point through the origin. A boost to ``reflect(a)`` undoes one to ``a``."""
        return self._verb("reflect", x)

    def convert(self, x: Tensor, target: Manifold) -> Tensor:
        """The same points on another manifold.

        Between hyperbolic manifolds, or between spheres, this is exact, and multiplies all
        distances by ``sqrt(c / target.c)``. Otherwise it keeps distances from the origin.
        """
        self._check_widths("convert", x)
        flat = self.family is None or self.family != target.family
        return self.map_rows(_convert, target.geometry, flat, target.curvature(), x)

    # The Möbius operations of Ganea et al. 2018, "Hyperbolic Neural Networks", in any space.

    def mobius_add(self, x: Tensor, y: Tensor) -> Tensor:
        """x ⊕ y: ``y``, moved by the translation that carries the origin to ``x``."""
        return self.boost(y, x)

    def mobius_scale(self, t: Tensor | float, x: Tensor) -> Tensor:
        """t ⊗ x: the point ``t`` times as far along the line from the origin to ``x``."""
        self._check_widths("mobius_scale", x)
        return self.map_rows("mobius_scale", _as_column(t), x)

    def mobius_matvec(self, matrix: Tensor, x: Tensor) -> Tensor:
        """M ⊗ x: a ``[..., m, n]`` matrix applied to the vectors that lead to the points."""
        n = x.size(-1) - self.time_dims
        if matrix.dim() < 2 or matrix.size(-1) != n:
            raise ValueError(f"'matrix' must be [..., m, {n}], not {list(matrix.shape)}")
        return self._through_matrix("to_euclidean", matrix, "from_euclidean", x)

    # Hierarchy and retrieval.

    def cone_violation(self, parent: Tensor, child: Tensor) -> Tensor:
        """The angle by which ``child`` lies outside the entailment cone of ``parent``; 0 within.

        From Desai et al. 2023, "Hyperbolic Image-Text Representations". The cone opens away from
        the origin, with the half aperture asin(0.2 / (√c ‖space part‖)). A product sums over its
        factors.
        """
        return self._measure("cone_violation", False, parent, child)

    def topk(self, queries: Tensor, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The distances to each query's ``k`` nearest keys, and their indices; nearest first.

        The search is exact, and its memory does not grow with the number of keys. ``queries`` is
        ``[..., :]`` and ``keys`` ``[count, :]``. Gradients flow through the distances. A NaN
        distance comes before all others.
        """
        self._check_widths("topk", queries, keys)
        return nearest(self, queries, keys, as_size("k", k))

    def to_inner_product(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Rows ``(q, k)`` for which a larger ``q @ k.T`` means nearer, as vector databases take.

        Each result depends on its own argument alone. In float32, squared chords that differ by
        less than about 5e-7 cosh(r₁) cosh(r₂) / c may change places.
        """
        self._check_widths("to_inner_product", queries, keys)
        if not self.geometry.is_simple:
            raise ValueError(f"No inner product ranks distances on {self}: use topk")
        return self.lift(queries), self.dual(keys)

    # New points.

    def _zeros(self, size: tuple[Any, ...], dtype: Any, device: Any) -> Tensor:
        size = tuple(size[0]) if size and isinstance(size[0], tuple | list) else size
        *batch, coordinates = [as_size("size", n) for n in size] or [0]
        if coordinates <= self.time_dims:
            raise ValueError(f"The last size counts coordinates: at least {self.time_dims + 1}")
        shape = (*batch, coordinates - self.time_dims)
        return self._anchor.new_zeros(shape, dtype=dtype, device=device)

    def origin(self, *size: Any, dtype: Any = None, device: Any = None, seed: Any = None) -> Tensor:
        """The origin, repeated to ``size``.

        As in geoopt, the last size counts coordinates, and a ``geoopt.ManifoldParameter`` of the
        result lies on this manifold.
        """
        return on_manifold(self.from_space(self._zeros(size, dtype, device)), self)

    def _origin_like(self, x: Tensor) -> Tensor:
        return self.from_space(self._zeros(x.shape[-1:], x.dtype, x.device))

    def random_normal(
        self,
        *size: Any,
        mean: Tensor | None = None,
        std: Tensor | float = 1.0,
        dtype: Any = None,
        device: Any = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Draw from the wrapped normal (Nagano et al. 2019), differentiably in its parameters.

        The last size counts coordinates. ``mean`` is a point, by default the origin; ``std`` is
        the deviation along each of the n directions there.
        """
        if mean is not None:
            dtype, device = dtype or mean.dtype, device or mean.device
        noise = self._zeros(size, dtype, device).normal_(generator=generator)
        points = self.from_euclidean(noise * std)
        return on_manifold(points if mean is None else self.boost(points, mean), self)

    random = random_normal

    # geoopt's checks. Its absolute tolerances mean nothing far out, so these are relative.

    def defect(self, x: Tensor) -> Tensor:
        """How far each row is from being a point, relative to its size; NaN if not finite."""
        return (self._verb("defect", x).squeeze(-1) + (0 * x).sum(-1)).abs()

    def are_plainly_points(self, x: Tensor) -> bool:
        """A quick look at the rows that :meth:`why_not_points` would judge."""
        if self.doubt is None or self.is_learnt:
            return False
        return sampled_total(self.doubt, self._fixed_c, x, SAMPLED_ROWS) == 0

    def why_not_points(self, rows: np.ndarray, dtype: torch.dtype) -> str | None:
        """Why a few of ``rows``, which were stored as ``dtype``, are no points; or ``None``.

        Layers ask this of their input. Rows of zeros (padding) and of NaN pass.
        """
        sample = self._anchor.new_tensor(sample_of(rows), dtype=torch.float64)
        wrong = (self.defect(sample) > LOOSELY) & sample.any(1)
        return "they lie off it" if wrong.any() else None

    def _check_point_on_manifold(
        self, x: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5
    ) -> tuple[bool, str | None]:
        wrong = ~(self.defect(x.detach()) <= max(atol, rtol))
        count = int(wrong.sum())
        return not count, f"{count} of {wrong.numel()} rows are not points" if count else None

    def _check_vector_on_tangent(
        self, x: Tensor, u: Tensor, *, atol: float = 1e-5, rtol: float = 1e-5
    ) -> tuple[bool, str | None]:
        x, u = x.detach().double(), u.detach().double()
        off = self._verb("tangent_defect", x, u).abs()
        ok = bool((off <= atol + rtol * u.norm(dim=-1, keepdim=True)).all())
        return ok, None if ok else "the vector is not tangent at this point"
