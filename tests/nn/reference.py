"""The layers' equations as the papers state them, in float64. Nothing here imports the library.

Both hyperbolic models are computed on the hyperboloid; ``stored`` gives a layer's coordinates.
"""

import math

import torch
import torch.nn.functional as F


def length(v):
    return (v.square().sum(-1, keepdim=True) + 1e-300).sqrt()


def minkowski(x, y):
    return (x[..., 1:] * y[..., 1:]).sum(-1, keepdim=True) - x[..., :1] * y[..., :1]


def with_first(first, rest):
    return torch.cat([first + torch.zeros_like(rest[..., :1]), rest], -1)


class Flat:
    radius = 1.0

    def stored(self, x):
        return x

    point = space = exp0 = log0 = stored

    def coordinates(self, x):
        return with_first(1.0, x)

    def centroid(self, weights, x):
        mass = weights.sum(-1, keepdim=True)
        return weights @ x / torch.where(mass > 0, mass, 1.0)

    def sqchord(self, x, y):
        return (x - y).square().sum(-1)

    dist2 = sqchord

    def exp(self, x, u):
        return x + u

    def log(self, x, y):
        return y - x

    def transport(self, x, y, v):
        return v

    def plane_distance(self, x, direction, offset):
        return x @ direction.T - offset


class Hyperboloid:
    def __init__(self, c, ball=False):
        self.c, self.radius, self.ball = c, c**-0.5, ball

    def stored(self, x):
        return self.radius * x[..., 1:] / (self.radius + x[..., :1]) if self.ball else x

    def from_stored(self, x):
        if self.ball:
            return self.point(2 * x / (1 - self.c * x.square().sum(-1, keepdim=True)))
        return self.point(x[..., 1:])

    def point(self, space):
        return with_first((space.square().sum(-1, keepdim=True) + 1 / self.c).sqrt(), space)

    def space(self, x):
        return x[..., 1:]

    def coordinates(self, x):
        return with_first(x[..., :1] / self.radius, x[..., 1:])

    def exp0(self, v):
        angle = length(v) / self.radius
        return self.point(v * angle.sinh() / angle)

    def log0(self, x):
        sinh = length(x[..., 1:]) / self.radius
        return x[..., 1:] * sinh.asinh() / sinh

    def centroid(self, weights, x):
        total = weights @ x
        empty = weights.sum(-1, keepdim=True) == 0
        total = torch.where(empty, self.point(0 * total[..., 1:]), total)
        return total / (-self.c * minkowski(total, total)).sqrt()

    def sqchord(self, x, y):
        return minkowski(x - y, x - y).squeeze(-1)

    def dist2(self, x, y):
        chord = (self.sqchord(x, y).abs() + 1e-300).sqrt()
        return (2 * self.radius * (chord / (2 * self.radius)).asinh()).square()

    def exp(self, x, u):
        angle = (minkowski(u, u).abs() + 1e-300).sqrt() / self.radius
        return angle.cosh() * x + angle.sinh() / angle * u

    def log(self, x, y):
        angle = self.dist2(x, y).sqrt().unsqueeze(-1) / self.radius
        return (y + self.c * minkowski(x, y) * x) * angle / angle.sinh()

    def transport(self, x, y, v):
        return v + minkowski(y, v) / (1 / self.c - minkowski(x, y)) * (x + y)

    def plane_distance(self, x, direction, offset):
        angle = (offset / self.radius).unsqueeze(-1)
        normal = with_first(angle.sinh(), direction * angle.cosh())
        return self.radius * (minkowski(normal, x.unsqueeze(-2))[..., 0] / self.radius).asinh()


class Round:
    """The sphere, whose space part is the projection from the far pole."""

    def __init__(self, c):
        self.c, self.radius = c, c**-0.5

    def stored(self, x):
        return x

    def point(self, space):
        angle = 2 * (length(space) / (2 * self.radius)).atan()
        return self.radius * with_first(angle.cos(), space * angle.sin() / length(space))

    def space(self, x):
        return 2 * self.radius * x[..., 1:] / (self.radius + x[..., :1])

    coordinates = Hyperboloid.coordinates

    def exp0(self, v):
        return self.exp(with_first(self.radius, 0 * v), with_first(0.0, v))

    def log0(self, x):
        return self.log(with_first(self.radius, 0 * x[..., 1:]), x)[..., 1:]

    def centroid(self, weights, x):
        total = weights @ x
        total = total + (weights.sum(-1, keepdim=True) == 0) * with_first(1.0, 0 * total[..., 1:])
        return self.radius * total / length(total)

    sqchord = Flat.sqchord

    def dist2(self, x, y):
        return (2 * self.radius * length(x - y).atan2(length(x + y))).square().squeeze(-1)

    def exp(self, x, u):
        angle = length(u) / self.radius
        return angle.cos() * x + angle.sin() / angle * u

    def log(self, x, y):
        angle = self.dist2(x, y).sqrt().unsqueeze(-1) / self.radius
        return (y - self.c * (x * y).sum(-1, keepdim=True) * x) * angle / angle.sin()

    def transport(self, x, y, v):
        return v - (y * v).sum(-1, True) / (1 / self.c + (x * y).sum(-1, True)) * (x + y)


class Pair:
    """The product of two spaces, each of half the width."""

    def __init__(self, *factors):
        self.factors = factors

    def _each(self, name, *rows, points=True, shared=()):
        first, second = (points and not isinstance(f, Flat) for f in self.factors)
        cut = (rows[0].size(-1) + first - second) // 2
        halves = zip(self.factors, *(x.tensor_split([cut], -1) for x in rows), strict=True)
        return [getattr(factor, name)(*shared, *own) for factor, *own in halves]

    def __getattr__(self, name):
        if name in ("sqchord", "dist2"):
            return lambda *rows: sum(self._each(name, *rows))
        points = name not in ("point", "exp0")
        return lambda *rows: torch.cat(self._each(name, *rows, points=points), -1)

    def centroid(self, weights, x):
        return torch.cat(self._each("centroid", x, shared=[weights]), -1)

    def coordinates(self, x):
        a, b = self._each("coordinates", x)
        return torch.cat([a[..., :1], b[..., :1], a[..., 1:], b[..., 1:]], -1)


def within(parameters, name):
    """The parameters of one submodule, under their own names."""
    start = f"{name}."
    return {k.removeprefix(start): v for k, v in parameters.items() if k.startswith(start)}


def affine(p, h, act):
    return F.linear(act(h) if act else h, p["linear.weight"], p.get("linear.bias"))


def hyper_linear(geometry, p, x, gate, act=None, heads=None):
    z = affine(p, geometry.coordinates(x), act)
    z = z if heads is None else z.unflatten(-1, (heads, z.size(-1) // heads))
    if gate is None:
        return geometry.point(z)
    size = p["log_scale"].exp() * z[..., :1].sigmoid()
    if gate == "time":
        size = geometry.radius * ((size + 1.1) ** 2 - 1).sqrt()
    return geometry.point(size * z[..., 1:] / length(z[..., 1:]))


def tangent_linear(geometry, p, x, act=None):
    return geometry.exp0(affine(p, geometry.log0(x), act))


def weight_matrix(edge_index, weight, sources, targets, root_weight):
    """``[targets, sources + targets]``: the edges' weights, and then each target's own."""
    matrix = weight.new_zeros(targets, sources)
    matrix = matrix.index_put((edge_index[1], edge_index[0]), weight, accumulate=True)
    return torch.cat([matrix, root_weight * torch.eye(targets).to(matrix)], 1)


def both_sides(p, name, layer, source, target):
    own = within(p, f"{name}_root") or within(p, name)
    return torch.cat([layer(within(p, name), source), layer(own, target)])


def hyper_agg(geometry, p, source, target, edge_index, weight, root_weight=True):
    matrix = weight_matrix(edge_index, weight, len(source), len(target), root_weight)
    return geometry.centroid(matrix, torch.cat([source, target]))


def hyper_conv(geometry, p, source, target, edge_index, weight, gate, root_weight=True, act=None):
    h = both_sides(p, "lin", lambda q, x: hyper_linear(geometry, q, x, gate, act), source, target)
    return hyper_agg(geometry, p, *h.tensor_split([len(source)]), edge_index, weight, root_weight)


def sage_conv(geometry, p, source, target, edge_index, weight, gate, root_weight=True, act=None):
    h = hyper_linear(geometry, within(p, "lin"), source, gate, act)
    matrix = weight_matrix(edge_index, weight, len(source), len(target), False)[:, : len(source)]
    neighbours = geometry.centroid(matrix, h)
    if not root_weight:
        return neighbours
    own = hyper_linear(geometry, within(p, "lin_root"), target, gate, act)
    return residual(geometry, within(p, "merge"), own, neighbours)


def pagerank(edge_index, weight, nodes, K, alpha):
    """Row i weighs the nodes for i: a sum over the walks of each length."""
    matrix = sum(weight_matrix(edge_index, weight, nodes, nodes, True).tensor_split(2, 1))
    degree = matrix.sum(1)
    walk = (1 - alpha) * matrix / (degree[:, None] * degree).sqrt()
    return walk.matrix_power(K) + alpha * sum(walk.matrix_power(k) for k in range(K))


def appnp(geometry, p, source, target, edge_index, weight, K, alpha):
    return geometry.centroid(pagerank(edge_index, weight, len(source), K, alpha), source)


def tangent_conv(geometry, p, source, target, edge_index, weight, at, root_weight=True, act=None):
    h = both_sides(p, "lin", lambda q, x: tangent_linear(geometry, q, x, act), source, target)
    matrix = weight_matrix(edge_index, weight, len(source), len(target), root_weight)
    mass = matrix.sum(1, keepdim=True)
    matrix = matrix / torch.where(mass > 0, mass, 1.0)
    if at == "origin":
        return geometry.exp0(matrix @ geometry.log0(h))
    own = h[len(source) :]
    return geometry.exp(own, (matrix.unsqueeze(-1) * geometry.log(own.unsqueeze(1), h)).sum(1))


def attention_conv(
    geometry,
    p,
    source,
    target,
    edge_index,
    weight,
    gate,
    heads,
    root_weight=True,
    act=None,
    edge_attr=None,
):
    def layer(q, x):
        return hyper_linear(geometry, q, x, gate, act, heads)

    query = layer(within(p, "query"), target)
    key, value = (both_sides(p, name, layer, source, target) for name in ("key", "value"))
    width, results = geometry.space(value).size(-1), []
    for head in range(heads):
        bonus = 1 if edge_attr is None else (edge_attr @ p["lin_edge.weight"][head]).exp()
        matrix = weight_matrix(edge_index, weight * bonus, len(source), len(target), root_weight)
        score = -geometry.sqchord(query[:, None, head], key[:, head]) / math.sqrt(width)
        matrix = matrix * score.exp()
        matrix = matrix / (matrix.sum(1, keepdim=True).detach() + (matrix == 0).all(1, True))
        results.append(geometry.centroid(matrix, value[:, head]))
    return mean(geometry, torch.stack(results, 1))


def mean(geometry, x):
    return geometry.centroid(torch.ones_like(x[..., 0]).unsqueeze(-2), x).squeeze(-2)


def residual(geometry, p, x, y):
    weights = torch.stack([torch.ones_like(p["log_weight"]), p["log_weight"].exp()])
    return geometry.centroid(weights[None], torch.stack([x, y], -2)).squeeze(-2)


def layer_norm(geometry, p, x):
    space = geometry.space(x)
    centered = space - space.mean(-1, keepdim=True)
    deviation = (centered.square().mean(-1, keepdim=True) + 1e-5).sqrt()
    return geometry.point(centered / deviation * p["weight"] + p["bias"])


def batch_norm(geometry, p, x):
    center, goal = mean(geometry, x), geometry.exp0(p["bias"])
    origin = geometry.point(torch.zeros_like(p["bias"]))
    offset = geometry.transport(center, origin, geometry.log(center, x))
    offset = offset * p["weight"] / (geometry.dist2(center, x).mean() + 1e-5).sqrt()
    return geometry.exp(goal, geometry.transport(origin, goal, offset))


def prototype_logits(geometry, p, x):
    return p["bias"] - geometry.sqchord(x.unsqueeze(-2), geometry.exp0(p["weight"]))


def hyperplane_logits(geometry, p, x):
    norm = length(p["weight"])
    return norm[:, 0] * geometry.plane_distance(x, p["weight"] / norm, p["bias"])


def transformer(geometry, p, x, batch, heads):
    def linear(name, h, **options):
        return hyper_linear(geometry, within(p, name), h, None, **options)

    query, key, value = (linear(name, x, heads=heads) for name in ("query", "key", "value"))
    query, key = (F.elu(geometry.space(h)) + 1 for h in (query, key))
    weights = torch.einsum("iha,jha->hij", query, key) * (batch[:, None] == batch)
    mixed = geometry.centroid(weights, value.transpose(0, 1))
    mixed = geometry.point(torch.cat(list(geometry.space(mixed)), -1))
    x = layer_norm(
        geometry, within(p, "norm1"), residual(geometry, within(p, "residual1"), x, mixed)
    )
    out = linear("contract", linear("expand", x), act=F.relu)
    return layer_norm(
        geometry, within(p, "norm2"), residual(geometry, within(p, "residual2"), x, out)
    )
