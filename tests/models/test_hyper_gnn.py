import pytest
import torch
import torch.nn.functional as F
from torch_geometric.explain import Explainer, GNNExplainer

from lorentzgnn import Euclidean, Lorentz, Poincare, nn
from lorentzgnn.datasets import balanced_tree
from lorentzgnn.models import HyperGNN
from tests.nn import reference
from tests.nn.support import (
    EDGES,
    MANIFOLDS,
    NODES,
    WIDTH,
    assert_follows,
    assert_near,
    conv_equation,
    features,
    make_manifold,
    shaken,
    weights,
)

CONVS = {
    "hyper": ("hyper", {"gate": "norm"}),
    "sage": ("sage", {"gate": "norm"}),
    "attention": ("attention", {"gate": "norm", "heads": 2}),
    "tangent": ("node", {"at": "node"}),
}


@pytest.mark.parametrize("conv", CONVS)
@pytest.mark.parametrize("name", MANIFOLDS)
def test_equation(name, conv, backend, device):
    edges = EDGES.to(device)
    kind, options = CONVS[conv]
    manifold = make_manifold(name)
    model = HyperGNN(
        3,
        WIDTH,
        2,
        3,
        manifold=manifold,
        conv=conv,
        residual=True,
        norm="layer",
        diffusion_steps=2,
        teleport=0.3,
        head="mlr",
        **options,
    )

    def equation(geometry, p, v, w):
        x = geometry.exp0(F.linear(v, p["lin.weight"], p["lin.bias"]))
        for k, act in enumerate([None, F.relu]):
            out = conv_equation(kind, act=act)(
                geometry, reference.within(p, f"convs.{k}"), x, x, edges, w
            )
            x = reference.residual(geometry, reference.within(p, f"residuals.{k}"), x, out)
            x = reference.layer_norm(geometry, reference.within(p, f"norms.{k}"), x)
        x = reference.appnp(geometry, {}, x, x, edges, w, 2, 0.3)
        return reference.hyperplane_logits(geometry, reference.within(p, "head"), x)

    def run(v, w):
        return model(v, EDGES.to(device), w)

    inputs = features(NODES, 3), weights()
    assert_follows(shaken(model), run, equation, inputs, device, points=False)


@pytest.mark.parametrize("head", ["mlr", "prototype", "linear"])
@pytest.mark.parametrize("conv", CONVS)
def test_one_set_of_weights_serves_every_geometry(conv, head):
    x, logits = features(), []
    for manifold in (Lorentz(), Poincare(), Lorentz(1e-7), Euclidean()):
        torch.manual_seed(1)
        logits.append(
            HyperGNN(WIDTH, WIDTH, 2, 3, manifold=manifold, conv=conv, head=head)(x, EDGES)
        )
    assert_near(logits[0], logits[1], 1e-3)
    assert_near(logits[2], logits[3], 1e-3)
    if conv != "tangent":  # whose maps at the origin cancel each other
        assert (logits[0] - logits[3]).abs().max() > 1e-2


def branches():
    """A synthetic tree, whose nodes show through noise which of three branches they are on."""
    tree = balanced_tree(3, 4)
    labels = torch.zeros(tree.num_nodes, dtype=torch.long)
    for node in range(1, tree.num_nodes):
        labels[node] = node - 1 if node <= 3 else labels[(node - 1) // 3]
    return F.one_hot(labels, WIDTH) + 0.7 * torch.randn(len(labels), WIDTH), tree.edge_index, labels


@pytest.mark.parametrize(
    ("manifold", "conv"),
    [
        ("lorentz", "hyper"),
        ("poincare", "tangent"),
        ("lorentz", "attention"),
        ("euclidean", "hyper"),
    ],
)
def test_sixteen_layers_train_with_residuals(manifold, conv):
    x, edges, labels = branches()
    model = HyperGNN(WIDTH, 16, 16, 3, manifold=manifold, conv=conv, residual=True)
    optimizer, seen = torch.optim.Adam(model.parameters(), 0.01), torch.rand(len(x)) < 0.5
    for _ in range(50):
        optimizer.zero_grad()
        F.cross_entropy(model(x, edges)[seen], labels[seen]).backward()
        optimizer.step()
    assert (model(x, edges).argmax(1) == labels)[~seen].float().mean() > 0.9


@pytest.mark.parametrize("conv", CONVS)
def test_a_trained_encoder_of_width_two_leaves_the_first_quadrant(conv):
    """A final ReLU would forbid it."""
    model, (x, edges, _) = HyperGNN(WIDTH, 2, 2, conv=conv), branches()
    decoder = nn.FermiDiracDecoder(model.manifold)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(150):
        points, others = model.encode(x, edges), torch.randint_like(edges, len(x))
        optimizer.zero_grad()
        (
            F.softplus(-decoder(points, edges)) + F.softplus(decoder(points, others))
        ).mean().backward()
        optimizer.step()
    v = model(x, edges)
    assert (v < 0).any(0).all() and (v > 0).any(0).all()


@pytest.mark.parametrize("conv", CONVS)
@pytest.mark.parametrize("seed", range(4))
def test_a_new_encoder_of_width_two_fills_the_disk(conv, seed):
    torch.manual_seed(seed)
    v = HyperGNN(4, 2, 2, conv=conv)(torch.randn(400, 4), torch.randint(400, (2, 600)))
    assert torch.bincount(2 * (v[:, 0] > 0) + (v[:, 1] > 0), minlength=4).min() >= 8


def test_without_a_head_it_gives_tangent_vectors():
    model, x = HyperGNN(-1, WIDTH, 2, manifold="poincare"), features()
    assert_near(model.manifold.from_euclidean(model(x, EDGES)), model.encode(x, EDGES))


def test_the_flow_reverses_the_diffusion_too():
    forward, backward = (
        HyperGNN(WIDTH, WIDTH, 1, diffusion_steps=3, flow=flow)
        for flow in ("source_to_target", "target_to_source")
    )
    backward.load_state_dict(forward.state_dict())
    x = features()
    assert_near(backward(x, EDGES.flip(0)), forward(x, EDGES))


def test_edge_features_are_not_taken_for_the_diffusions_weights():
    model = HyperGNN(WIDTH, WIDTH, 1, conv="attention", edge_dim=1, diffusion_steps=2)
    x, attributes = features(), weights().unsqueeze(1)
    assert_near(model(x, EDGES, attributes), model(x, EDGES, edge_attr=attributes))


@pytest.mark.parametrize(
    ("options", "layers", "random"),
    [
        ({"dropout": 0.5}, 1, True),
        ({"dropout": 0.5, "input_dropout": 0.0}, 1, False),
        ({"dropout": 0.5, "input_dropout": 0.0}, 2, True),
        ({"input_dropout": 0.5}, 1, True),
    ],
)
def test_where_dropout_acts(options, layers, random):
    model, x = HyperGNN(WIDTH, WIDTH, layers, **options), features()
    assert torch.equal(model(x, EDGES), model(x, EDGES)) != random


def test_sparse_features_equal_dense_ones():
    model, x = HyperGNN(-1, WIDTH, 2, 3), features().relu()
    assert_near(model(x.to_sparse(), EDGES), model(x, EDGES))


def test_a_conv_class_and_its_arguments():
    model = HyperGNN(WIDTH, WIDTH, 2, 3, conv=nn.HyperAttentionConv, edge_dim=2, scale=1.0)
    attributes = features(EDGES.size(1), 2).requires_grad_()
    model(features(), EDGES, edge_attr=attributes).sum().backward()
    assert attributes.grad[EDGES[0] != EDGES[1]].all()  # node 2's loop only repeats its own point


def test_all_layers_share_one_curvature():
    manifold = Lorentz(learnable=True)
    model = HyperGNN(WIDTH, WIDTH, 2, 3, manifold=manifold, residual=True, norm="batch")
    assert [name for name, _ in model.named_parameters() if "log_c" in name] == ["manifold.log_c"]
    model(features(), EDGES).square().sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())


def test_it_resumes_where_it_stopped(tmp_path):
    x, labels = features(), torch.arange(NODES) % 3

    def start():
        model = HyperGNN(WIDTH, WIDTH, 2, 3, manifold=Lorentz(learnable=True), norm="batch")
        return model, torch.optim.Adam(model.parameters(), 0.01)

    def five_steps(model, optimizer):
        for _ in range(5):
            optimizer.zero_grad()
            F.cross_entropy(model.train()(x, EDGES), labels).backward()
            optimizer.step()
        return model.eval()(x, EDGES)

    first, second = start(), start()
    five_steps(*first)
    torch.save([part.state_dict() for part in first], tmp_path / "state.pt")
    for part, state in zip(second, torch.load(tmp_path / "state.pt"), strict=True):
        part.load_state_dict(state)
    assert torch.equal(five_steps(*second), five_steps(*first))


def test_it_can_be_explained():
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    model = HyperGNN(WIDTH, WIDTH, 1, 3)
    explainer = Explainer(model, GNNExplainer(epochs=3), "model", config, edge_mask_type="object")
    assert torch.equal(explainer(features(), EDGES, index=1).edge_mask > 0, EDGES[1] == 1)


@pytest.mark.parametrize(
    "mistake",
    [
        {"manifold": "torus"},
        {"conv": "gcn"},
        {"norm": "group"},
        {"head": "svm"},
        {"num_layers": 0},
        {"diffusion_steps": -1},
        {"teleport": 2},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(mistake):
    with pytest.raises(ValueError, match=f"'{next(iter(mistake))}'"):
        HyperGNN(**{"in_channels": 4, "hidden_channels": 4, "num_layers": 2, **mistake})


@pytest.mark.parametrize("head", ["mlr", "prototype", "linear"])
def test_bfloat16_weights(head):
    model, x = HyperGNN(WIDTH, WIDTH, 2, 3, head=head), features()
    expected = model(x, EDGES)
    assert_near(model.bfloat16()(x.bfloat16(), EDGES), expected, 0.05)
