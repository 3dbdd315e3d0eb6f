"""Models within explainers, ``to_hetero``, autocast, safetensors and Lightning."""

import copy
import pickle

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close
from torch_geometric import explain
from torch_geometric.nn import to_hetero

from lorentzgnn import Lorentz, Poincare, nn
from lorentzgnn.models import HyperGNN
from lorentzgnn.testing import assert_on_manifold
from tests.nn.catalog import CALLS, LAYERS, Inputs, make_layer
from tests.nn.support import EDGES, NODES, WIDTH, assert_near, features, make_conv, shaken
from tests.nn.test_pyg import RELATIONS, Relational, assert_merges_relations

CONFIG = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
METADATA = ["paper", "author"], list(RELATIONS)
each_conv = pytest.mark.parametrize(
    "options",
    [
        {"conv": "hyper"},
        {"conv": "sage"},
        {"conv": "attention", "heads": 2},
        {"conv": "tangent"},
        {"conv": "tangent", "at": "node"},
    ],
    ids=str,
)


def model_of(manifold, **options):
    return shaken(HyperGNN(WIDTH, WIDTH, 2, 3, manifold=manifold, **options)).eval()


@each_conv
def test_graph_mask_explainer(options, manifold):
    model, x = model_of(manifold, **options), features()
    before = model(x, EDGES)
    algorithm = explain.GraphMaskExplainer(2, epochs=3, log=False)
    found = explain.Explainer(model, algorithm, "model", CONFIG, "attributes", "object")(x, EDGES)
    assert found.validate() and found.edge_mask.shape == (10,)
    assert all(p.grad.isfinite().all() and p.grad.any() for p in algorithm.gates[3].parameters())
    assert_near(model(x, EDGES), before)
    gate = (torch.arange(10) % 2).float()
    algorithm._inject_messages(model, [gate, gate], algorithm.baselines)
    gated = model(x, EDGES)
    algorithm._inject_messages(model, [], [], set=True)
    assert_near(gated, model(x, EDGES[:, 1::2]))


@each_conv
def test_pg_explainer(options, manifold):
    model, x, target = model_of(manifold, **options), features(), torch.arange(NODES) % 3
    algorithm = explain.PGExplainer(epochs=2)
    explainer = explain.Explainer(model, algorithm, "phenomenon", CONFIG, edge_mask_type="object")
    for epoch in range(2):
        algorithm.train(epoch, model, x, EDGES, target=target, index=1)
    mask = explainer(x, EDGES, target=target, index=1).edge_mask
    assert mask.isfinite().all() and (mask[EDGES[1] == 1] > 0).all()


@each_conv
def test_captum_explainer(options, manifold):
    model, x = model_of(manifold, **options), features()
    algorithm = explain.CaptumExplainer("Saliency", abs=False)
    explainer = explain.Explainer(model, algorithm, "model", CONFIG, "attributes", "object")
    found = explainer(x, EDGES, index=1)
    inputs = x.clone().requires_grad_(), torch.ones(10, requires_grad=True)
    expected = torch.autograd.grad(model(inputs[0], EDGES, inputs[1])[1].max(), inputs)
    assert_near(found.node_mask, expected[0])
    assert_near(found.edge_mask, expected[1])


def test_attention_explainer(manifold):
    model, x = (
        HyperGNN(WIDTH, WIDTH, 1, 3, manifold=manifold, conv="attention", heads=2),
        features(),
    )
    explainer = explain.Explainer(
        shaken(model), explain.AttentionExplainer(), "model", CONFIG, edge_mask_type="object"
    )
    points = model.to_manifold(model.lin(x))
    _, (_, alpha) = model.convs[0](points, EDGES, return_attention_weights=True)
    assert_near(explainer(x, EDGES).edge_mask, alpha[:10].amax(1))


def typed_features():
    return {"paper": features(), "author": features(3)}


@each_conv
@pytest.mark.parametrize("aggr", ["sum", "mean"])
def test_to_hetero_on_the_whole_model(options, aggr):
    m, x = Poincare(0.7) if aggr == "sum" else Lorentz(0.7), typed_features()
    hetero = to_hetero(HyperGNN(-1, WIDTH, 1, manifold=m, **options), METADATA, aggr)
    out = {name: m.from_euclidean(v) for name, v in hetero(x, RELATIONS).items()}
    points = {name: m.from_euclidean(hetero.lin[name](v)) for name, v in x.items()}
    convs = {relation: hetero.convs[0]["__".join(relation)] for relation in RELATIONS}
    assert_merges_relations(m, out, convs, points)


def test_to_hetero_with_every_option(manifold):
    options = {"residual": True, "norm": "batch", "head": "linear", "dropout": 0.1, "edge_dim": 2}
    model = model_of(manifold, conv="attention", **options)
    hetero = nn.share_manifold(to_hetero(model, METADATA), manifold).train()
    attributes = {name: torch.randn(edges.size(1), 2) for name, edges in RELATIONS.items()}
    out = hetero(typed_features(), RELATIONS, edge_attr=attributes)
    assert out["author"].shape == (3, 3)
    sum(x.square().sum() for x in out.values()).backward()
    assert all(p.grad.isfinite().all() for p in hetero.parameters())
    with pytest.raises(TypeError, match="size"):
        hetero(typed_features(), RELATIONS, size=None)


def test_to_hetero_diffuses_within_one_type_of_node():
    relations = {("paper", name, "paper"): EDGES for name in ("cites", "quotes")}
    model = model_of(Lorentz(), diffusion_steps=2, conv="attention", edge_dim=1)
    hetero = to_hetero(model, (["paper"], list(relations)))
    signed = dict.fromkeys(relations, torch.randn(10, 1))
    assert hetero({"paper": features()}, relations, signed)["paper"].isfinite().all()


def test_a_hetero_model_can_be_pickled():
    hetero, x = to_hetero(Relational("hyper", Lorentz()), METADATA), typed_features()
    expected = hetero(x, RELATIONS)
    assert_close(pickle.loads(pickle.dumps(hetero))(x, RELATIONS), expected)


def test_to_hetero_leaves_what_a_subclass_gives_alone():
    class Ones(nn.HyperAgg):
        def forward(self, x, edge_index):
            return torch.ones_like(super().forward(x, edge_index))

    model = Relational("hyper", Lorentz())
    model.conv, model.renormalize = Ones(Lorentz()), torch.nn.Identity()
    assert (to_hetero(model, METADATA)(typed_features(), RELATIONS)["paper"] == 2).all()


def test_to_hetero_refuses_what_gives_no_point():
    with pytest.raises(ValueError, match="aggr='max' of points"):
        to_hetero(model_of(Lorentz()), METADATA, "max")(typed_features(), RELATIONS)


class Pooling(torch.nn.Module):
    def __init__(self, m):
        super().__init__()
        self.manifold, self.enter, self.conv = m, nn.ToManifold(m), make_conv("hyper", m)
        self.mix, self.norm = nn.HyperTransformerLayer(WIDTH, m), nn.HyperLayerNorm(WIDTH, m)
        self.act, self.join = nn.SpaceWise(torch.nn.PReLU(), m), nn.HyperConcat(m)
        self.pool, self.head = nn.CentroidAggregation(m), nn.HyperMLR(2 * WIDTH, 3, m)
        self.decode = nn.FermiDiracDecoder(m)

    def forward(self, x, edge_index, batch):
        x = self.enter(x)
        x = self.join([x, self.act(self.norm(self.mix(self.conv(x, edge_index), batch)))])
        by_type = nn.global_centroid_pool(x, batch, self.manifold)
        pooled = self.pool(x, batch)
        return x, by_type, pooled, self.head(pooled), self.decode(x, edge_index)


@pytest.mark.parametrize("m", [Lorentz(0.7), Poincare(0.7)], ids=repr)
def test_to_hetero_on_a_model_that_pools(m):
    batch = {"paper": torch.arange(NODES) // 5, "author": torch.tensor([0, 1, 1])}
    hetero = copy.deepcopy(to_hetero(Pooling(m), METADATA))
    x, by_type, pooled, logits, links = hetero(typed_features(), RELATIONS, batch)
    expected = [nn.global_centroid_pool(x[name], batch[name], m) for name in batch]
    assert_close(list(by_type.values()), expected)
    assert_on_manifold(pooled, m)
    assert_close(pooled, nn.Renormalize(m)(sum(expected) / 2))
    assert logits.shape == (2, 3) and [len(z) for z in links.values()] == [10, 4, 4]


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("autocast", [True, False])
def test_weights_and_input_in_half_precision(name, autocast, device, plain_torch):
    harness, inputs = make_layer(name, Lorentz(0.7)), Inputs.draw()
    x = harness.layer.manifold.from_euclidean(inputs.v).requires_grad_()
    expected, layer = CALLS[harness.call](harness.layer, x, inputs), harness.layer.bfloat16()
    inputs = inputs._replace(v=inputs.v.bfloat16().requires_grad_())
    with torch.autocast(device.type, torch.bfloat16, enabled=autocast):
        out = CALLS[harness.call](layer, x.bfloat16(), inputs)
    assert_near(out, expected, 0.1)
    out.sum().backward()
    assert all(p.grad.isfinite().all() for p in layer.parameters())


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.interpreted_cases(2)
def test_sparse_features_under_autocast(layout, dtype, backend, device):
    model, x = model_of(Lorentz(), act=torch.nn.PReLU()), features().relu()
    expected = model(x, EDGES)
    with torch.autocast(device.type, torch.bfloat16):
        out = model.to(dtype)(x.to_sparse(layout=layout), EDGES)
    out.sum().backward()
    assert_near(out, expected, 0.1)
    assert model.lin.weight.grad.isfinite().all()


def test_distributed_checkpoints_and_functional_calls():
    from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

    model, loaded, x = model_of(Lorentz(0.7)), model_of(Lorentz(0.7)), features()
    assert_close(
        torch.func.functional_call(loaded, model.state_dict(), (x, EDGES)), model(x, EDGES)
    )
    set_model_state_dict(loaded, get_model_state_dict(model))
    assert_close(loaded(x, EDGES), model(x, EDGES))


def test_safetensors(tmp_path):
    model, loaded = model_of(Lorentz(0.3, learnable=True)), model_of(Lorentz(learnable=True))
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model")
    loaded.load_state_dict(safetensors.torch.load_file(tmp_path / "model"))
    assert_close(loaded.state_dict(), model.state_dict())
    safetensors.torch.save_model(model, tmp_path / "again")
    assert not any(safetensors.torch.load_model(loaded, tmp_path / "again"))


@pytest.mark.cpu_only
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("learnable", [False, True])
def test_lightning(learnable, tmp_path):
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self, manifold):
            super().__init__()
            self.save_hyperparameters()
            self.model = model_of(manifold).train()

        def training_step(self, x):
            return self.model(x, EDGES).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.1)

    task, x = Task(Lorentz(0.7, learnable=learnable)), features()
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    logger = lightning.pytorch.loggers.CSVLogger(tmp_path)
    trainer = lightning.Trainer(max_steps=2, accelerator="cpu", logger=logger, **quiet)
    trainer.fit(task, torch.utils.data.DataLoader([x, x], batch_size=None))
    trainer.save_checkpoint(tmp_path / "task.ckpt")
    loaded = Task.load_from_checkpoint(tmp_path / "task.ckpt", weights_only=True)
    assert_close(loaded.model(x, EDGES), task.model(x, EDGES))
