import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.explain.algorithm.utils import set_masks

from lorentzgnn import Lorentz, nn
from tests.nn import reference
from tests.nn.support import (
    EDGES,
    NODES,
    WIDTH,
    assert_follows,
    assert_near,
    conv_equation,
    features,
    make_conv,
    shaken,
    weights,
)


def test_a_star_of_equal_leaves(manifold, backend):
    conv, v = make_conv("attention", manifold, root_weight=False), features(6)
    v[1:4] = v[1]
    star = torch.tensor([[1, 2, 3], [0, 0, 0]])
    out, (edges, alpha) = conv(manifold.from_euclidean(v), star, return_attention_weights=True)
    assert torch.equal(edges, star)
    assert_near(alpha, torch.full((3, 2), 1 / 3), 1e-6)
    v[4:] = features(2)
    assert torch.equal(conv(manifold.from_euclidean(v), star)[0], out[0])


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_the_returned_weights_reproduce_the_output(manifold, flow, backend):
    conv = make_conv("attention", manifold, heads=1, flow=flow)
    x = manifold.from_euclidean(features())
    out, (edges, alpha) = conv(x, EDGES, weights(), return_attention_weights=True)
    assert torch.equal(edges, torch.cat([EDGES, torch.arange(NODES).expand(2, -1)], 1))
    targets = edges[int(flow == "source_to_target")]
    assert_near(torch.zeros(NODES, 1).index_add(0, targets, alpha), torch.ones(NODES, 1))
    agg = nn.HyperAgg(manifold, root_weight=False, flow=flow)
    assert_near(agg(conv.value(x)[:, 0], edges, alpha), out)


@pytest.mark.parametrize("edge_dim", [3, -1])
def test_edge_features(manifold, backend, device, edge_dim):
    conv = nn.HyperAttentionConv(
        WIDTH, WIDTH, manifold, heads=2, edge_dim=edge_dim, gate="norm", scale=3.0
    )
    inputs = features(), weights(), features(EDGES.size(1), 3)
    x = manifold.from_euclidean(inputs[0])
    assert torch.equal(conv(x, EDGES, inputs[2]), conv(x, EDGES, edge_attr=inputs[2]))

    def run(v, w, attributes):
        return conv(manifold.from_euclidean(v), EDGES.to(device), w, edge_attr=attributes)

    def equation(geometry, parameters, v, w, attributes):
        x = geometry.exp0(v)
        return conv_equation("attention", edge_attr=attributes)(
            geometry, parameters, x, x, EDGES, w
        )

    assert_follows(conv, run, equation, inputs, device)


@pytest.mark.parametrize("removal", ["weight", "dropout", "mask"])
def test_removing_the_strongest_edge_leaves_the_others(manifold, backend, removal):
    """Node 1 outscores node 0's own term by far more than float32's exp can span."""
    dropout = float(removal == "dropout")
    conv = nn.HyperAttentionConv(WIDTH, WIDTH, manifold, gate=None, attention_dropout=dropout)
    with torch.no_grad():
        for lin, sign in ((conv.query, 1), (conv.key, -1), (conv.value, 0.1)):
            lin.linear.weight.copy_(sign * torch.eye(WIDTH + 1)[1:])
            lin.linear.bias.zero_()
    x = manifold.from_space(torch.tensor([[30.0, 0, 0, 0], [-30.0, 0, 0, 0]]))
    edge, weight = torch.tensor([[1], [0]]), torch.zeros(1, requires_grad=True)
    alone = conv(x, edge[:, :0])
    if removal == "mask":
        set_masks(conv, weight, edge, apply_sigmoid=False)
    out = conv(x, edge, weight if removal == "weight" else None)
    assert_near(out, alone)
    out.sum().backward()
    assert all(p.grad.isfinite().all() for p in [*conv.parameters(), weight] if p.grad is not None)


def test_a_zero_weight_still_gets_its_gradient(manifold, backend, device):
    conv, weight = make_conv("attention", manifold), weights()
    weight[::3] = 0

    def equation(geometry, parameters, v, w):
        x = geometry.exp0(v)
        return conv_equation("attention")(geometry, parameters, x, x, EDGES, w)

    def run(v, w):
        return conv(manifold.from_euclidean(v), EDGES.to(device), w)

    assert_follows(conv, run, equation, (features(), weight), device)


def test_attention_dropout_drops_edges_only_while_training(backend):
    conv, x = (
        make_conv("attention", Lorentz(), attention_dropout=0.5),
        Lorentz().from_euclidean(features()),
    )
    edges = torch.randint(NODES, (2, 1000))
    alpha = conv(x, edges, return_attention_weights=True)[1][1]
    assert 0.45 < (alpha[:1000] == 0).float().mean() < 0.55 and alpha[1000:].all()
    assert conv.eval()(x, edges, return_attention_weights=True)[1][1].all()


def largest_saved(run):
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: sizes.append(x.numel()) or x, lambda x: x
    ):
        run()
    return max(sizes)


def test_no_conv_keeps_a_row_for_each_edge(kind, backend):
    conv, edges = make_conv(kind, Lorentz()), torch.randint(100, (2, 5000))
    x = Lorentz().from_euclidean(features(100).requires_grad_())
    assert largest_saved(lambda: conv(x, edges, weights(5000).requires_grad_())) < 5000 * 3


@pytest.mark.parametrize("batch", ["none", "sorted", "shuffled"])
def test_transformer(manifold, backend, device, batch):
    layer = shaken(nn.HyperTransformerLayer(WIDTH, manifold, heads=2))
    graph = torch.repeat_interleave(torch.tensor([1, 16, 0, 37, 2]))  # around the tile's 16 rows
    graph = {"none": 0 * graph, "sorted": graph, "shuffled": graph[torch.randperm(56)]}[batch]

    def run(v):
        return layer(manifold.from_euclidean(v), None if batch == "none" else graph.to(device))

    def equation(geometry, parameters, v):
        return reference.transformer(geometry, parameters, geometry.exp0(v), graph, 2)

    assert_follows(layer, run, equation, [features(56)], device)


def test_transformer_never_mixes_graphs(manifold):
    layer, v, batch = (
        nn.HyperTransformerLayer(WIDTH, manifold, heads=2),
        features(40),
        torch.arange(40) % 3,
    )
    before = layer(manifold.from_euclidean(v), batch)
    v[0] = torch.nan
    after = layer(manifold.from_euclidean(v), batch)
    assert torch.equal(after[batch > 0], before[batch > 0]) and after[batch == 0].isnan().all()


@pytest.mark.parametrize("batch", [None, torch.arange(3000).clamp(max=100)], ids=["one", "uneven"])
def test_transformer_memory_is_linear(batch):
    layer, x = (
        nn.HyperTransformerLayer(WIDTH, Lorentz(), heads=2),
        Lorentz().from_euclidean(features(3000)),
    )
    assert largest_saved(lambda: layer(x, batch)) < 3000 * 20


def test_one_feature_for_each_edge():
    conv = nn.HyperAttentionConv(WIDTH, WIDTH, Lorentz(), edge_dim=1)
    x, signed, weight = Lorentz().from_euclidean(features()), torch.randn(10), weights()
    assert torch.equal(conv(x, EDGES, signed), conv(x, EDGES, edge_attr=signed[:, None]))
    with_column = conv(x, EDGES, weight[:, None], edge_attr=signed)
    assert torch.equal(with_column, conv(x, EDGES, weight, edge_attr=signed))


@given(st.lists(st.integers(0, 40), min_size=1, max_size=5))
def test_transformer_on_any_batch_equals_its_graphs_joined(sizes):
    torch.manual_seed(sum(sizes))
    layer = nn.HyperTransformerLayer(WIDTH, Lorentz(), heads=2)
    x = Lorentz().from_euclidean(features(sum(sizes)))
    out = layer(x, torch.repeat_interleave(torch.tensor(sizes)), len(sizes))
    assert_near(out, torch.cat([layer(graph) for graph in x.split(sizes)]))
