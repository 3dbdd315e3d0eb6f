"""Every primitive on empty, strided, expanded and very wide input, against plain float64."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lorentzgnn import Lorentz, nn, ops
from lorentzgnn.graphs import TemporalGraph
from lorentzgnn.ops.rows import dot
from tests.nn.support import assert_near, gradients

M = Lorentz()


def within_nans(x):
    """A view whose neighbours in memory are NaN, so that any stray read shows."""
    wide = F.pad(x, (3, 3) * x.dim(), value=torch.nan if x.is_floating_point() else -(2**30))
    return wide[tuple(slice(3, 3 + n) for n in x.shape)]


LAYOUTS = {
    "plain": lambda x: x,
    "inside": within_nans,
    "transposed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "every other": lambda x: torch.stack([x, -x], -1)[..., 0],
    "one row": lambda x: x[:1].expand_as(x),
    "one column": lambda x: x[..., :1].expand_as(x),
}


def formula(x, y):
    return x * dot(x, y) - y


def lift(x):
    return torch.cat([(1 + dot(x[..., 1:], x[..., 1:])).sqrt(), x[..., 1:]], -1)


def normalize(h):
    square = h[:, :1].square() - dot(h[:, 1:], h[:, 1:])
    return lift(h / torch.where(square > 0, square, 1).sqrt())


def distance(x, y):
    gap = lift(x) - lift(y)
    return 2 * ((gap[..., 1:].square().sum(-1) - gap[..., 0].square()).sqrt() / 2).asinh()


def summed(values, index, rows):
    return values.new_zeros(rows, values.size(1)).index_add(0, index, values)


def graph(edges, x):
    return ops.prepare_graph(edges, len(x), len(x))[0]


def bounds(x):
    return torch.tensor([0, len(x) // 2, len(x) // 2, len(x)])


def same_segment(x):
    later = torch.arange(len(x)) >= len(x) // 2
    return later[:, None] == later


def decays(x):
    steps = torch.arange(len(x), dtype=x.dtype)
    return (-(steps[:, None] - steps).abs() / 2).exp() * same_segment(x)


# Each takes rows x and y, edges e and their weights w: our call, and its equation.
PRIMITIVES = {
    "rowwise": (lambda x, y, e, w: ops.rowwise(formula, x, y), lambda x, y, e, w: formula(x, y)),
    "spmm": (
        lambda x, y, e, w: ops.spmm(graph(e, x), x, w),
        lambda x, y, e, w: summed(w[:, None] * x[e[0]], e[1], len(x)),
    ),
    "sddmm": (
        lambda x, y, e, w: ops.sddmm(graph(e, x), x, y),
        lambda x, y, e, w: (x[e[1]] * y[e[0]]).sum(1),
    ),
    "edge_peak": (
        lambda x, y, e, w: ops.edge_peak(graph(e, x), w[:, None])[:, 0],
        lambda x, y, e, w: F.pad(w.detach() * (e[1, :, None] == e[1]), (0, 1)).amax(1),
    ),
    "linear": (
        lambda x, y, e, w: ops.linear(x.repeat(50, 1), y),
        lambda x, y, e, w: x.repeat(50, 1) @ y.T,
    ),
    "segment_totals": (
        lambda x, y, e, w: ops.segment_totals(x, within_nans(bounds(x))),
        lambda x, y, e, w: same_segment(x).to(x) @ x,
    ),
    "scan": (
        lambda x, y, e, w: TemporalGraph(bounds(x), bandwidth=2.0) @ x,
        lambda x, y, e, w: decays(x) @ x,
    ),
    "aggregate": (
        lambda x, y, e, w: nn.HyperAgg(M)(within_nans(M.projx(x)), e, w),
        lambda x, y, e, w: normalize(lift(x) + summed(w[:, None] * lift(x)[e[0]], e[1], len(x))),
    ),
    "pool": (
        lambda x, y, e, w: nn.global_centroid_pool(M.projx(x)[e[0]], e[1], M, len(x)),
        lambda x, y, e, w: normalize(summed(lift(x)[e[0]], e[1], len(x))),
    ),
    "dense": (
        lambda x, y, e, w: nn.DenseHyperAgg(M)(M.projx(x), within_nans(decays(x))),
        lambda x, y, e, w: normalize(lift(x) + decays(x) @ lift(x)),
    ),
    "cdist": (lambda x, y, e, w: M.cdist(x, y), lambda x, y, e, w: distance(x[:, None], y)),
    "edge_dist": (
        lambda x, y, e, w: M.edge_dist(x, y, e),
        lambda x, y, e, w: distance(x[e[0]], y[e[1]]),
    ),
}
layouts = st.sampled_from(list(LAYOUTS))


@pytest.mark.parametrize("name", PRIMITIVES)
@pytest.mark.may_launch_nothing
@settings(max_examples=6)
@given(st.integers(0, 20), st.just(5), st.integers(0, 40), layouts, layouts)
@example(0, 5, 0, "plain", "plain")
@example(3, 5, 0, "inside", "inside")
@example(1, 5, 3, "inside", "every other")
@example(4, 2100, 9, "inside", "transposed")
def test_any_layout(name, sweep, rows, width, edges, first, second):
    width = min(width, sweep(width, 70)[0])  # the interpreter loops over a wide row too slowly
    torch.manual_seed(rows + edges)
    x, y = (torch.randn(2, rows, width) / width**0.5).unbind()
    edges = LAYOUTS[second](torch.randint(max(rows, 1), (2, edges if rows else 0)))
    leaves = [z.clone().requires_grad_() for z in (x, y, torch.rand(edges.size(1)))]
    x, y, w = LAYOUTS[first](leaves[0]), LAYOUTS[second](leaves[1]), LAYOUTS[first](leaves[2])
    ours, equation = PRIMITIVES[name]
    found, expected = ours(x, y, edges, w), equation(x.double(), y.double(), edges, w.double())
    assert_near(found, expected)
    seed = LAYOUTS[second](torch.randn_like(found))
    for pair in zip(
        *(gradients(out, leaves, seed, retain_graph=True) for out in (found, expected)), strict=True
    ):
        assert_near(*pair, name="gradient")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.may_launch_nothing
def test_dropout_in_any_layout(layout, backend):
    x = LAYOUTS[layout](torch.rand(33, 7) + 1)
    assert (ops.dropout(x, 0.5) / x).unique().tolist() == [0, 2]


@pytest.mark.backends("llvm")
def test_a_kernel_refuses_memory_of_another_type(backend):
    x = torch.ones(64, 5, dtype=torch.float64, requires_grad=True)
    out = ops.rowwise(formula, x, x)
    x.data = x.data.float()
    with pytest.raises(TypeError, match="expects torch.float64"):
        out.sum().backward()


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("edges", "sizes"),
    [([[0], [5]], (5, 5)), ([[-1], [0]], (5, 5)), ([[0], [1], [1]], (5, 5)), ([[], []], (5, -1))],
)
def test_a_graph_made_by_hand_is_checked(edges, sizes):
    with pytest.raises(ValueError, match="edge_index|size"):
        ops.spmm(ops.Graph(torch.tensor(edges, dtype=torch.long), *sizes), torch.ones(5, 2))
