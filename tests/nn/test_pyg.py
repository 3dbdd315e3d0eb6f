"""The convs within PyG's own tools."""

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.nn import HeteroConv, Sequential, to_hetero
from torch_geometric.utils import k_hop_subgraph

from lorentzgnn import Lorentz, nn
from lorentzgnn.testing import assert_on_manifold
from tests.nn import reference
from tests.nn.support import (
    CONVS,
    EDGES,
    LEARNING_CONVS,
    NODES,
    WIDTH,
    assert_conv_follows,
    assert_near,
    conv_equation,
    features,
    make_conv,
    reference_geometry,
    weights,
)


class Net(torch.nn.Module):
    def __init__(self, kind, manifold):
        super().__init__()
        self.enter, self.leave = nn.ToManifold(manifold), nn.ToEuclidean(manifold)
        self.first, self.second = make_conv(kind, manifold), make_conv(kind, manifold)

    def forward(self, x, edge_index):
        return self.leave(self.second(self.first(self.enter(x), edge_index), edge_index))


def test_a_batch_is_its_graphs_joined(kind, manifold):
    net = Net(kind, manifold)
    graphs = [
        Data(features(), EDGES),
        Data(features(1), EDGES[:, :0]),
        Data(features(), EDGES.flip(0)),
    ]
    batch = Batch.from_data_list(graphs)
    assert_near(net(batch.x, batch.edge_index), torch.cat([net(g.x, g.edge_index) for g in graphs]))


def test_a_sampled_subgraph_gives_its_seeds_their_full_result(kind, manifold):
    net, x, edges = Net(kind, manifold), features(60), torch.randint(60, (2, 120))
    nodes, sampled, seeds, _ = k_hop_subgraph([3, 7], 2, edges, relabel_nodes=True, num_nodes=60)
    assert len(nodes) < 60
    assert_near(net(x[nodes], sampled)[seeds], net(x, edges)[[3, 7]])


def test_size_keeps_the_first_nodes_as_targets(kind, manifold, backend):
    conv, x = make_conv(kind, manifold), manifold.from_euclidean(features())
    assert_near(conv(x, EDGES[:, EDGES[1] < 2], size=(NODES, 2)), conv(x, EDGES)[:2])


def test_random_node_loader(kind):
    net, data = Net(kind, Lorentz()), Data(features(60), torch.randint(60, (2, 300)))
    data.node = torch.arange(60)
    for part in RandomNodeLoader(data, num_parts=3, shuffle=True):
        inside = torch.isin(data.edge_index, part.node).all(0)
        expected = net(data.x, data.edge_index[:, inside])[part.node]
        assert_near(net(part.x, part.edge_index), expected)


def test_sequential(kind, manifold):
    net, x = Net(kind, manifold), features()
    convs = [(conv, "x, edge_index -> x") for conv in (net.first, net.second)]
    model = Sequential("x, edge_index", [(net.enter, "x -> x"), *convs, net.leave])
    assert_near(model(x, EDGES), net(x, EDGES))


RELATIONS = {
    ("paper", "cites", "paper"): EDGES,
    ("author", "writes", "paper"): torch.tensor([[0, 1, 2, 2], [0, 0, 1, 7]]),
    ("paper", "by", "author"): torch.tensor([[0, 0, 1, 7], [0, 1, 2, 2]]),
}


def assert_merges_relations(manifold, out, convs, x):
    geometry = reference_geometry(manifold)
    for target, points in out.items():
        parts = [
            conv((x[relation[0]], x[target]), RELATIONS[relation])
            for relation, conv in convs.items()
            if relation[2] == target
        ]
        parts = torch.stack(parts, 1).double()
        expected = parts.mean(1) if manifold.is_bounded else reference.mean(geometry, parts)
        assert_near(points, expected)
        assert_on_manifold(points, manifold)


class Relational(torch.nn.Module):
    def __init__(self, kind, manifold):
        super().__init__()
        self.enter, self.renormalize = nn.ToManifold(manifold), nn.Renormalize(manifold)
        self.conv = make_conv(kind, manifold, (-1, -1))

    def forward(self, x, edge_index):
        return self.renormalize(self.conv(self.enter(x), edge_index))


@pytest.mark.parametrize("kind", LEARNING_CONVS)
def test_to_hetero(kind, manifold):
    metadata = ["paper", "author"], list(RELATIONS)
    model = nn.share_manifold(to_hetero(Relational(kind, manifold), metadata, "mean"), manifold)
    x = {"paper": features(), "author": features(3, 3)}
    out = model(x, RELATIONS)
    convs = {relation: model.conv["__".join(relation)] for relation in RELATIONS}
    points = {name: manifold.from_euclidean(v) for name, v in x.items()}
    assert_merges_relations(manifold, out, convs, points)
    curvatures = [p for name, p in model.named_parameters() if name.endswith("log_c")]
    assert list(map(id, curvatures)) == list(map(id, manifold.parameters()))


def test_hetero_conv(kind, manifold):
    convs = {relation: make_conv(kind, manifold) for relation in RELATIONS}
    x = {"paper": features(), "author": features(3)}
    x = {name: manifold.from_euclidean(v) for name, v in x.items()}
    means = HeteroConv(convs, aggr="mean")(x, RELATIONS)
    out = {name: nn.Renormalize(manifold)(mean) for name, mean in means.items()}
    assert_merges_relations(manifold, out, convs, x)


def test_summed_relations_are_refused_by_the_next_layer():
    manifold = Lorentz()
    convs = {relation: make_conv("hyper", manifold) for relation in RELATIONS}
    x = {"paper": manifold.origin(NODES, WIDTH + 1), "author": manifold.origin(3, WIDTH + 1)}
    with pytest.raises(ValueError, match="Renormalize"):
        nn.HyperAgg(manifold)(HeteroConv(convs)(x, RELATIONS)["paper"], EDGES)


def test_share_manifold_ties_both_ends_of_a_change():
    source = Lorentz(learnable=True)
    change = nn.share_manifold(nn.ChangeManifold(Lorentz(learnable=True), "poincare"), source)
    assert change.source is source


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_an_explainer_mask_weighs_the_edges_in_their_order(kind, manifold, device, flow):
    conv = make_conv(kind, manifold, flow=flow)
    edges = EDGES if flow == "source_to_target" else EDGES.flip(0)

    def call(x, mask):
        set_masks(conv, mask, edges, apply_sigmoid=False)
        out = conv(x, edges)
        clear_masks(conv)
        return out

    assert_conv_follows(conv, conv_equation(kind), device, call=call)
    assert conv.is_fused


def test_gnn_explainer(kind, manifold):
    net, x = Net(kind, manifold), features()
    before = net(x, EDGES)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(net, GNNExplainer(epochs=3), "model", config, "attributes", "object")
    explanation = explainer(x, EDGES, index=3)
    assert explanation.validate()
    within_two_hops = torch.isin(EDGES[1], torch.tensor([3, 1, 5]))
    assert torch.equal(explanation.edge_mask > 0, within_two_hops)
    assert explanation.node_mask[:6].any() and not explanation.node_mask[6:].any()
    assert torch.equal(net(x, EDGES), before)


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_a_subclass_that_overrides_only_message(kind, manifold, flow):
    factors = torch.arange(2.0, 12.0)

    class Scaled(CONVS[kind][0]):
        def message(self, x_j, edge_weight):
            return super().message((x_j.movedim(0, -1) * factors).movedim(-1, 0), edge_weight)

    conv, x, weight = make_conv(kind, manifold, cls=Scaled, flow=flow), features(), weights()
    plain = make_conv(kind, manifold, flow=flow)
    plain.load_state_dict(conv.state_dict())
    x = manifold.from_euclidean(x)
    assert_near(conv(x, EDGES, weight), plain(x, EDGES, factors * weight))
    assert (conv(x, EDGES, weight) - plain(x, EDGES, weight)).abs().max() > 1e-3


@pytest.mark.parametrize("form", ["edge_index", "adj_t"])
def test_a_message_may_read_both_ends(manifold, form):
    class Gated(nn.HyperAgg):
        def message(self, x_i, x_j):
            return F.softplus(x_i[:, 1:2] - x_j[:, 2:3]) * x_j

    x = manifold.from_euclidean(features())
    space = manifold.space(x)
    weight = F.softplus(space[EDGES[1], 0] - space[EDGES[0], 1])
    adj_t = torch.sparse_coo_tensor(EDGES.flip(0), weights(), (NODES, NODES), check_invariants=True)
    out = Gated(manifold)(x, EDGES if form == "edge_index" else adj_t)
    assert_near(out, nn.HyperAgg(manifold)(x, EDGES, weight))
