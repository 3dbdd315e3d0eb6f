"""Every conv, on every manifold, against its equation: outputs and all gradients."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import EdgeIndex

from tests.nn.support import (
    CONVS,
    DENSE,
    EDGES,
    LEARNING_CONVS,
    MANIFOLDS,
    NODES,
    WIDTH,
    as_dense,
    assert_conv_follows,
    assert_follows,
    assert_near,
    conv_equation,
    features,
    make_conv,
    make_manifold,
    weights,
)

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* (beta state|implicitly disabled)")


def coo(edges, weight):
    return torch.sparse_coo_tensor(edges.flip(0), weight, (NODES, NODES), check_invariants=True)


def sorted_index(order):
    def convert(edges, weight):
        index, permutation = EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by(order)
        return index, weight[permutation]

    return convert


FORMATS = {
    "int32": lambda edges, w: (edges.int(), w),
    "strided": lambda edges, w: (edges.T.contiguous().T, w.unsqueeze(1)),
    "EdgeIndex": lambda edges, w: (EdgeIndex(edges), w),
    "EdgeIndex by row": sorted_index("row"),
    "EdgeIndex by column": sorted_index("col"),
    "EdgeIndex with a false order": lambda edges, w: (EdgeIndex(edges, sort_order="col"), w),
    "COO": lambda edges, w: (coo(edges, w),),
    "CSR": lambda edges, w: (as_dense(edges, w).to_sparse_csr(),),
    "CSC": lambda edges, w: (as_dense(edges, w).to_sparse_csc(),),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["float32", "float64"])
@pytest.mark.parametrize("root_weight", [True, False])
@pytest.mark.interpreted_cases(72)
def test_equation(kind, manifold, backend, device, root_weight, dtype):
    conv = make_conv(kind, manifold, root_weight=root_weight)
    assert_conv_follows(conv, conv_equation(kind, root_weight=root_weight), device, dtype=dtype)


@pytest.mark.parametrize("name", MANIFOLDS[:2])
@pytest.mark.parametrize("c", [1.0, 2.0])
def test_fixed_curvature(kind, name, c, device, backend):
    conv = make_conv(kind, make_manifold(name, c, learnable=False))
    assert_conv_follows(conv, conv_equation(kind), device)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("hyper", {"gate": "time", "act": torch.nn.LeakyReLU(0.2)}),
        ("hyper", {"gate": None, "act": torch.tanh}),
        ("attention", {"gate": None, "heads": 1}),
        ("origin", {"act": torch.nn.ReLU()}),
    ],
)
def test_options(kind, options, manifold, backend, device):
    conv = make_conv(kind, manifold, **options)
    assert_conv_follows(conv, conv_equation(kind, **options), device)


def test_formats(kind, manifold, sweep, device, subtests):
    conv, edges = make_conv(kind, manifold), EDGES.to(device)
    for name, convert in FORMATS.items() if kind == "agg" else sweep(*FORMATS.items()):
        with subtests.test(name):

            def call(x, w, convert=convert):
                return conv(x, *convert(edges, w))

            assert_conv_follows(conv, conv_equation(kind), device, call=call)


def test_no_weights_means_ones(kind, manifold, backend, device):
    conv, edges = make_conv(kind, manifold), EDGES.to(device)

    def equation(geometry, parameters, source, target, edges, weight):
        return conv_equation(kind)(
            geometry, parameters, source, target, edges, weight.detach() ** 0
        )

    assert_conv_follows(conv, equation, device, call=lambda x, w: conv(x, edges))


@pytest.mark.parametrize("form", ["strided", "EdgeIndex by row", "EdgeIndex by column"])
def test_reversed_flow(kind, manifold, device, form):
    conv, reverse = make_conv(kind, manifold, flow="target_to_source"), EDGES.flip(0).to(device)

    def call(x, w):
        return conv(x, *FORMATS[form](reverse, w))

    assert_conv_follows(conv, conv_equation(kind), device, call=call)


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_hooks_see_each_edge_and_change_nothing(kind, manifold, device, flow):
    conv, seen = make_conv(kind, manifold, flow=flow), []
    conv.register_message_forward_hook(lambda module, inputs, out: seen.append(len(out)))
    edges = (EDGES if flow == "source_to_target" else EDGES.flip(0)).to(device)
    assert_conv_follows(conv, conv_equation(kind), device, call=lambda x, w: conv(x, edges, w))
    assert seen == [EDGES.size(1)]


@pytest.mark.parametrize("root_weight", [True, False])
@pytest.mark.parametrize("kind", DENSE)
def test_dense(kind, manifold, backend, device, root_weight):
    dense = make_conv(kind, manifold, cls=DENSE[kind], root_weight=root_weight)
    dense.load_state_dict(make_conv(kind, manifold).state_dict())

    def call(x, w):
        return dense(x, as_dense(EDGES.to(device), w))

    assert_conv_follows(dense, conv_equation(kind, root_weight=root_weight), device, call=call)


@pytest.mark.parametrize("padding", [0.0, torch.nan])
@pytest.mark.parametrize("kind", DENSE)
def test_dense_padding_has_no_effect(kind, manifold, device, padding, backend):
    dense = make_conv(kind, manifold, cls=DENSE[kind])
    mask = torch.arange(NODES + 2, device=device).expand(2, -1) < NODES

    def call(x, w):
        x = torch.nn.functional.pad(x, (0, 0, 0, 2), value=padding)
        adj = torch.nn.functional.pad(as_dense(EDGES.to(device), w), (0, 2, 0, 2), value=1.0)
        out = dense(x.expand(2, -1, -1), adj.expand(2, -1, -1), mask)
        assert not manifold.dist0(out[~mask]).any()
        return out[1, :NODES]

    assert_conv_follows(dense, conv_equation(kind), device, call=call)


class Product:
    def __init__(self, matrix):
        self.matrix = matrix

    def __matmul__(self, h):
        return self.matrix.double() @ h


@pytest.mark.parametrize("kind", ["agg", "hyper", "origin"])
def test_operator(kind, manifold, device, backend):
    dense = make_conv(kind, manifold, cls=DENSE[kind])

    def call(x, w):
        return dense(x, Product(as_dense(EDGES.to(device), w)))

    assert_conv_follows(dense, conv_equation(kind), device, call=call)


@pytest.mark.parametrize("root_weight", [True, False])
@pytest.mark.parametrize("nodes", [0, 3])
@pytest.mark.may_launch_nothing
def test_no_edges(kind, manifold, backend, device, nodes, root_weight):
    conv = make_conv(kind, manifold, root_weight=root_weight)
    equation = conv_equation(kind, root_weight=root_weight)
    assert_conv_follows(conv, equation, device, EDGES[:, :0], nodes=nodes)


def test_more_edges_than_pairs(kind, manifold, backend, device):
    edges = torch.tensor([[0, 1, 0, 1, 0, 0], [1, 0, 1, 0, 0, 1]])
    assert_conv_follows(make_conv(kind, manifold), conv_equation(kind), device, edges, nodes=2)


BIPARTITE = torch.tensor([[4, 0, 1, 3, 0], [1, 0, 1, 0, 1]])  # 5 sources, and 3 targets


@pytest.mark.parametrize("form", ["plain", "pair of widths", "adj_t", "reversed", "hooked"])
def test_bipartite(kind, manifold, backend, device, form):
    narrow = form == "pair of widths" and kind != "agg"
    flow = "target_to_source" if form in ("reversed", "hooked") else "source_to_target"
    conv = make_conv(kind, manifold, (WIDTH, 3) if narrow else WIDTH, flow=flow)
    edges = (BIPARTITE if flow == "source_to_target" else BIPARTITE.flip(0)).to(device)
    if form == "hooked":
        conv.register_propagate_forward_hook(lambda *_: None)

    def run(source, target, w):
        x = manifold.from_euclidean(source), manifold.from_euclidean(target)
        if form == "adj_t":
            return conv(x, as_dense(edges, w, 5, 3).to_sparse_csr())
        return conv(x, edges, w, (5, 3))

    def equation(geometry, parameters, source, target, w):
        x = geometry.exp0(source), geometry.exp0(target)
        return conv_equation(kind)(geometry, parameters, *x, BIPARTITE, w)

    inputs = features(5), features(3, 3 if narrow else WIDTH), weights(5)
    assert_follows(conv, run, equation, inputs, device)


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("kind", ["agg", "hyper", "origin"])
def test_targets_without_points(kind, manifold, flow, backend):
    conv = make_conv(kind, manifold, flow=flow, root_weight=False)
    source, target = (manifold.from_euclidean(features(count)) for count in (5, 3))
    edges, shape = BIPARTITE, (5, 3)
    if flow == "target_to_source":
        edges, shape = edges.flip(0), shape[::-1]
    expected = conv((source, target), edges)
    assert_near(conv((source, None), edges, size=(5, 3)), expected)
    assert_near(conv((source, None), EdgeIndex(edges, sparse_size=shape)), expected)


@pytest.mark.parametrize("kind", LEARNING_CONVS)
@pytest.mark.parametrize("lazy", [-1, (-1, -1)])
def test_lazy_widths(kind, manifold, device, lazy):
    conv = make_conv(kind, manifold, lazy)
    conv(manifold.from_euclidean(features()), EDGES)
    eager = make_conv(kind, manifold, WIDTH if lazy == -1 else (WIDTH, WIDTH))
    eager.load_state_dict(conv.state_dict())
    assert_conv_follows(conv, conv_equation(kind), device)
    with pytest.raises(ValueError, match="width 4"):
        conv(manifold.from_euclidean(features(NODES, 3).to(device)), EDGES.to(device))


def test_second_derivatives(kind, manifold, backend, device):
    conv, seed = make_conv(kind, manifold), torch.randn(NODES, manifold.ambient_dim(WIDTH))
    edges = EDGES[:, EDGES[0] != EDGES[1]]  # the reference's own log is not smooth at a loop

    def slope(out, v, w):
        slopes = torch.autograd.grad(out, (v, w), seed.to(out), create_graph=True)
        return torch.cat([s.flatten() for s in slopes])

    def run(v, w):
        return slope(conv(manifold.from_euclidean(v), edges.to(device), w), v, w)

    def equation(geometry, parameters, v, w):
        x = geometry.exp0(v)
        return slope(
            geometry.stored(conv_equation(kind)(geometry, parameters, x, x, edges, w)), v, w
        )

    inputs = features(), weights(edges.size(1))
    if kind == "node":
        conv.to(device, torch.float64)
        assert torch.autograd.gradcheck(
            run, [x.to(device, torch.float64).requires_grad_() for x in inputs], fast_mode=True
        )
    else:
        assert_follows(conv, run, equation, inputs, device, dtype=torch.float64, points=False)


def test_any_multigraph(sweep, device):
    @settings(max_examples=max(sweep(60, 15)))
    @given(
        kind=st.sampled_from(list(CONVS)),
        name=st.sampled_from(MANIFOLDS),
        root_weight=st.booleans(),
        pairs=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=40),
    )
    def check(kind, name, root_weight, pairs):
        torch.manual_seed(len(pairs))
        conv = make_conv(kind, make_manifold(name), root_weight=root_weight)
        equation = conv_equation(kind, root_weight=root_weight)
        edges = torch.tensor(pairs, dtype=torch.long).view(-1, 2).T
        assert_conv_follows(conv, equation, device, edges, nodes=6)

    check()
