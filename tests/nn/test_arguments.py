"""Unusual arguments give the right answer, or an error that names them."""

import inspect

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import MaxAggregation, MeanAggregation

from lorentzgnn import Lorentz, Poincare, nn, ops
from lorentzgnn.graphs import SimilarityGraph, TemporalGraph, knn_graph, radius_graph
from lorentzgnn.models import HyperGNN
from tests.nn.support import EDGES, NODES, WIDTH, assert_near, features, make_conv, weights

each_form = pytest.mark.parametrize(
    "form",
    [lambda n: np.int32(n) if isinstance(n, int) else np.float32(n), np.array, torch.tensor],
    ids=["scalar", "array", "tensor"],
)
LAYERS = [x for x in (*map(vars(nn).get, nn.__all__), HyperGNN) if inspect.isclass(x)]


def numbers_for(layer):
    """A value for each argument that is a number, in the constructor of ``layer``."""
    for name, parameter in inspect.signature(layer.__init__).parameters.items():
        kind = str(parameter.annotation)
        if name not in ("act", "module") and ("int" in kind or "float" in kind):
            yield name, 0.5 if "float" in kind else 1 if name == "padding_idx" else 2


@each_form
@pytest.mark.parametrize("layer", [x for x in LAYERS if dict(numbers_for(x))])
def test_any_kind_of_number_makes_the_same_layer(layer, form):
    def settings(form):
        takes_manifold = "manifold" in inspect.signature(layer.__init__).parameters
        options = {name: form(value) for name, value in numbers_for(layer)}
        made = layer(**options, **({"manifold": Lorentz()} if takes_manifold else {}))
        return repr(
            [
                item
                for m in made.modules()
                for item in vars(m).items()
                if item[0].isidentifier() and item[0][0] != "_" and item[0] != "inspector"
            ]
        )

    assert settings(form) == settings(lambda n: n)


@each_form
@pytest.mark.interpreted_cases(1)
def test_any_kind_of_number_gives_the_same_call(form, backend):
    m, batch, ptr = Lorentz(), torch.arange(NODES) // 5, torch.tensor([0, 3, NODES])
    x = m.from_euclidean(features())

    def results(n):
        torch.manual_seed(0)
        return [
            nn.HyperConv(WIDTH, WIDTH, m, root_weight=False)((x, None), EDGES, size=(n(8), n(5))),
            nn.HyperSAGEConv([n(WIDTH), n(WIDTH)], WIDTH, m)(x, EDGES, size=[n(8), None]),
            nn.FastDropout(n(0.5))(torch.ones(4, 64)),
            ops.dropout(x, n(0.5), True, n(0.25)),
            ops.spmm(ops.prepare_graph(EDGES, n(8), n(8))[0], x),
            nn.global_centroid_pool(x, batch, m, n(3)),
            nn.HyperTransformerLayer(WIDTH, m)(x, batch, n(2)),
            TemporalGraph(ptr, bandwidth=n(2.0), gamma=n(2.0)) @ x,
            SimilarityGraph(x, ptr, m, threshold=n(0.25)) @ x,
            knn_graph(x, n(2), m),
            radius_graph(x, n(1.5), m, max_num_neighbors=n(2)),
            Lorentz(n(2.0)).random_normal(n(2), n(5), std=0.5),
            m.geodesic(n(0.25), x, x.flip(0)),
        ]

    assert_close(results(form), results(lambda n: n))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda m: nn.HyperConv(4, 2.5, m), "'out_channels' must be a whole number"),
        (lambda m: nn.HyperConv(4, 4, m, dropout="0.5"), "'dropout' must be a number"),
        (lambda m: nn.FastDropout(torch.ones(2)), "'p' must be a number"),
        (lambda m: nn.HyperAPPNP(2, torch.ones((), requires_grad=True), m), "cannot be learnt"),
        (lambda m: nn.HyperAgg(m)((m.origin(8, 3), None), EDGES[:, :0], size=(8, -1)), "at least"),
        (lambda m: nn.global_centroid_pool(m.origin(1, 3), EDGES[0, :1], m, 4.5), "whole number"),
    ],
)
def test_what_is_no_such_number_is_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make(Lorentz())


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "way",
    [
        lambda f, w: f(torch.where(torch.arange(10) == 0, torch.nan, w)),
        lambda f, w: torch.func.grad(f)(w),
        lambda f, w: torch.func.vmap(f)(torch.stack([w.abs(), w])),
        lambda f, w: torch.func.jvp(f, (w,), (w,)),
    ],
    ids=["beside a NaN", "grad", "vmap", "jvp"],
)
def test_a_negative_weight_is_always_refused(way):
    m, weight = Lorentz(), weights().index_fill(0, torch.tensor(4), -1.0)
    x = m.from_euclidean(features(10))
    for call in (
        lambda w: nn.HyperAgg(m)(x, EDGES, w),
        lambda w: nn.DenseHyperAgg(m)(x, w.expand(10, 10)),
        lambda w: m.centroid(x, w),
    ):
        with pytest.raises(ValueError, match="negative"):
            way(lambda w, call=call: call(w).sum(), weight)


def test_edge_types_are_not_taken_for_weights(kind):
    x, types = Lorentz().from_euclidean(features()), EDGES[0] % 3
    with pytest.raises(ValueError, match="relational conv"):
        make_conv(kind, Lorentz())(x, EDGES, types)
    with pytest.raises(ValueError, match="relational conv"):
        make_conv("attention", Lorentz(), edge_dim=1)(x, EDGES, types)


def test_entries_at_one_place_of_sparse_features_are_one_number():
    places = torch.arange(40).repeat(2, 2)
    values = torch.tensor([3.0, -2.0]).repeat_interleave(40)
    x = torch.sparse_coo_tensor(places, values, (40, 40), check_invariants=True)
    assert_close(nn.FastDropout(0.0, negative_slope=0.0)(x).to_dense(), torch.eye(40))
    assert nn.FastDropout(0.5)(x).to_dense().unique().tolist() == [0, 2]


def test_a_replaced_aggregation_is_used(kind, manifold):
    conv, x = make_conv(kind, manifold), manifold.from_euclidean(features())
    degree = EDGES[1].bincount(minlength=NODES)[EDGES[1]]
    expected = conv(x, EDGES, 1 / degree)
    conv.aggr_module = MeanAggregation()
    assert_near(conv(x, EDGES), expected)


def test_a_replaced_message_is_used(manifold):
    conv, x = nn.HyperAgg(manifold), manifold.from_euclidean(features())
    expected = conv(x, EDGES, torch.full((10,), 3.0))
    conv.message = lambda x_j, edge_weight: 3 * x_j
    assert_near(conv(x, EDGES), expected)


@pytest.mark.cpu_only
def test_messages_that_aggregate_to_no_point_are_refused():
    conv, x = nn.HyperAgg(Lorentz(), root_weight=False), Lorentz().from_euclidean(3 * torch.eye(2))
    conv.aggr_module = MaxAggregation()
    with pytest.raises(ValueError, match="aggregate to no point"):
        conv(x, torch.tensor([[0, 1], [0, 0]]))
    with pytest.raises(ValueError, match="aggregate to no point"):
        nn.Renormalize(Lorentz())(x.amax(0))
    with pytest.raises(ValueError, match="rim"):
        nn.Renormalize(Poincare())(Poincare().from_euclidean(3 * torch.eye(2)).sum(0))


def test_a_hook_on_the_merge_of_sage_runs(manifold):
    conv, x, seen = make_conv("sage", manifold), manifold.from_euclidean(features()), []
    expected = conv(x, EDGES)
    conv.merge.register_forward_hook(lambda module, inputs, out: seen.append(out))
    conv(x, EDGES)
    assert_near(*seen, expected)
