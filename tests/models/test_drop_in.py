"""The drop-in models: their twins in flat space, and centroids elsewhere."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import GAT, GCN, GIN, GraphSAGE, to_hetero
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from lorentzgnn import Lorentz, Product, Sphere
from lorentzgnn.models import HyperGAT, HyperGCN, HyperGIN, HyperGraphSAGE
from tests.nn import reference
from tests.nn.support import EDGES, NODES, as_dense, assert_near, gradients, shaken

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* (beta state|implicitly disabled)")

TWINS = {HyperGCN: GCN, HyperGraphSAGE: GraphSAGE, HyperGAT: GAT, HyperGIN: GIN}
each_model = pytest.mark.parametrize("kind", TWINS)
WEIGHT, ATTR = torch.linspace(0.1, 2, 10), torch.linspace(-1, 1, 30).view(10, 3)


def assert_twins(kind, x, edges=EDGES, given=None, **options):
    twin = shaken(TWINS[kind](5, 8, 3, **options))
    ours = kind(5, 8, 3, manifold="euclidean", **options)
    ours.load_state_dict(twin.state_dict())
    results = []
    for model in (ours, twin):
        torch.manual_seed(1)
        out = model(x, edges, **given or {})
        results.append([out, *gradients(out, list(model.parameters()), out.detach().cos())])
    for pair in zip(*results, strict=True):
        assert_near(*pair)


@pytest.mark.parametrize(
    ("kind", "options", "given"),
    [
        *((kind, {"out_channels": 3, "dropout": 0.5}, None) for kind in TWINS),
        *((kind, {"jk": "cat", "norm": "batch_norm", "act": "elu"}, None) for kind in TWINS),
        (HyperGCN, {"improved": True, "cached": True}, {"edge_weight": WEIGHT}),
        (HyperGCN, {"normalize": False, "flow": "target_to_source"}, None),
        (HyperGraphSAGE, {"aggr": "sum", "project": True, "normalize": True}, None),
        (HyperGraphSAGE, {"root_weight": False, "bias": False}, None),
        (HyperGAT, {"heads": 4, "out_channels": 3, "edge_dim": 3}, {"edge_attr": ATTR}),
        (HyperGAT, {"heads": 2, "v2": True, "add_self_loops": False}, None),
        (HyperGIN, {"train_eps": True}, None),
    ],
)
def test_in_flat_space_a_model_is_its_twin(kind, options, given):
    assert_twins(kind, torch.randn(NODES, 5), given=given, **options)


@each_model
def test_sparse_adjacencies_and_batches_too(kind):
    adj_t = as_dense(EDGES, WEIGHT).to_sparse_csr()
    assert_twins(kind, torch.randn(NODES, 5), adj_t)
    if kind is not HyperGAT:
        assert_twins(kind, torch.randn(2, NODES, 5))


def test_a_layer_of_hypergcn_takes_the_centroid(backend, device):
    model, x = shaken(HyperGCN(5, 4, 1)), 3 * torch.randn(NODES, 5)
    (conv,), space = model.convs, reference.Hyperboloid(1.0)
    matrix = as_dense(*gcn_norm(EDGES, None, NODES)).double()
    points = space.point(conv.lin(x).double() / 2)
    expected = 2 * space.space(space.centroid(matrix, points)) * matrix.sum(1, keepdim=True)
    expected = expected + conv.bias
    assert_near(model.to(device)(x.to(device), EDGES.to(device)), expected)


@each_model
@pytest.mark.parametrize("manifold", ["lorentz", "poincare", Product(Lorentz(), Sphere())], ids=str)
def test_hooks_and_copies_change_nothing(kind, manifold):
    model, x = kind(-1, 8, 2, 3, manifold=manifold).eval(), 3 * torch.randn(NODES, 5)
    if kind is HyperGIN:  # PyG's cannot be lazy
        model = kind(5, 8, 2, 3, manifold=manifold).eval()
    out = model(x, EDGES)
    twin = TWINS[kind](5, 8, 2, 3).eval()
    twin.load_state_dict(model.state_dict(), strict=False)
    assert (out - twin(x, EDGES)).abs().max() > 1e-2
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        for conv in other.convs:
            conv.register_message_forward_hook(lambda *_: None)
        assert_near(other(x, EDGES), out)


@each_model
def test_explaining_leaves_the_model_hyperbolic(kind):
    TWINS[kind](5, 8, 2)  # which makes PyG replace methods of the twin's conv
    model, x = kind(5, 8, 2, 3).eval(), 3 * torch.randn(NODES, 5)
    before, config = model(x, EDGES), {"mode": "regression", "task_level": "node"}
    explainer = Explainer(model, GNNExplainer(3), "model", config, edge_mask_type="object")
    assert explainer(x, EDGES, index=1).edge_mask.any()
    assert_close(model(x, EDGES), before)


def test_to_hetero():
    model = to_hetero(
        HyperGraphSAGE((-1, -1), 8, 2, 3), (["a", "b"], [("a", "to", "b"), ("b", "to", "a")])
    )
    edges = {("a", "to", "b"): EDGES, ("b", "to", "a"): EDGES}
    assert model({"a": torch.randn(8, 5), "b": torch.randn(9, 2)}, edges)["b"].shape == (9, 3)


def test_what_no_centroid_can_do_is_refused():
    with pytest.raises(ValueError, match="'mean' or 'sum', not 'max'"):
        HyperGraphSAGE(5, 8, 2, aggr="max")
    with pytest.raises(ValueError, match="negative weight"):
        HyperGCN(5, 8, 2, normalize=False)(torch.randn(NODES, 5), EDGES, -WEIGHT)
