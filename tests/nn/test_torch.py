"""The layers within torch's own tools: modes, copies, transforms, devices and the compiler."""

import copy
import io
import pickle

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from lorentzgnn import Lorentz, nn
from lorentzgnn.testing import assert_on_manifold
from tests.nn.catalog import LAYERS, Inputs, Stack, make_layer
from tests.nn.support import (
    EDGES,
    NODES,
    assert_near,
    features,
    gradients,
    make_conv,
    make_manifold,
    weights,
)

each_layer = pytest.mark.parametrize("name", LAYERS)


@pytest.mark.parametrize("through", ["torch", "data", "DLPack"])
def test_edges_edited_in_place_are_noticed(kind, through, backend):
    manifold, edges = Lorentz(), EDGES.clone()
    conv, x = make_conv(kind, manifold), manifold.from_euclidean(features())
    before = conv(x, edges)
    aliases = {"torch": edges, "data": edges.data, "DLPack": torch.from_dlpack(edges)}
    aliases[through][1, 0] = 7
    assert torch.equal(conv(x, edges), conv(x, edges.clone()))
    assert not torch.equal(conv(x, edges)[7], before[7])


def test_weights_edited_in_place_are_noticed(kind, backend):
    manifold, weight = Lorentz(), weights()
    conv, x = make_conv(kind, manifold), manifold.from_euclidean(features())
    before = conv(x, EDGES, weight)
    weight[0] = 9
    assert torch.equal(conv(x, EDGES, weight), conv(x, EDGES.clone(), weight.clone()))
    assert not torch.equal(conv(x, EDGES, weight)[4], before[4])


def step(layer, inputs):
    """The output, and the gradients of the features and the parameters."""
    v = inputs.v.detach().requires_grad_()
    out = layer(inputs._replace(v=v))
    seed = torch.arange(out.numel(), device=out.device).view(out.shape).cos()
    return [out, *gradients(out, [v, *layer.parameters()], seed)]


def assert_same_step(found, expected, tolerance=1e-4):
    for k, pair in enumerate(zip(found, expected, strict=True)):
        assert_near(*pair, tolerance, f"result {k}")


@each_layer
def test_inference_mode_before_training(name, backend, device):
    layer, inputs = make_layer(name, make_manifold("lorentz")).to(device), Inputs.draw(device)
    expected = step(copy.deepcopy(layer), Inputs(*(x.clone() for x in inputs)))
    with torch.inference_mode():
        layer.eval()(inputs)
    assert_same_step(step(layer.train(), inputs), expected)


@each_layer
def test_copies(name, manifold):
    layer, inputs = make_layer(name, manifold), Inputs.draw()
    layer(inputs)
    expected, file = layer.eval()(inputs), io.BytesIO()
    torch.save(layer.state_dict(), file)
    file.seek(0)
    loaded = make_layer(
        name, type(manifold)() if manifold.is_flat else type(manifold)(learnable=True)
    )
    loaded.load_state_dict(torch.load(file, weights_only=True))
    for twin in (loaded.eval(), copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(inputs), expected)
        assert len({id(m.manifold) for m in twin.modules() if hasattr(m, "manifold")}) == 1


@each_layer
def test_func_grad_and_jvp(name, manifold):
    layer, inputs = make_layer(name, manifold).eval(), Inputs.draw()
    parameters = dict(layer.named_parameters())

    def loss(parameters, v):
        return torch.func.functional_call(layer, parameters, (inputs._replace(v=v),)).sin().sum()

    by_name, of_v = torch.func.grad(loss, (0, 1))(parameters, inputs.v)
    v = inputs.v.clone().requires_grad_()
    expected = gradients(loss(parameters, v), [v, *parameters.values()], torch.ones(()))
    assert_same_step([of_v, *by_name.values()], expected)
    direction = torch.randn_like(v)
    slope = torch.func.jvp(lambda v: loss(parameters, v), (inputs.v,), (direction,))[1]
    assert_near(slope, (expected[0] * direction).sum())


@each_layer
@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16], ids=str)
def test_autocast(name, manifold, half, backend, device):
    layer, inputs = make_layer(name, manifold).to(device), Inputs.draw(device)
    expected = layer(inputs)
    with torch.autocast(device.type, half):
        out = layer(inputs)
    assert out.dtype == torch.float32
    assert_near(out, expected, 0.05)
    if layer.gives_points:
        assert_on_manifold(out, manifold)
    slopes = gradients(out, list(layer.parameters()) or [out], torch.ones_like(out))
    assert all(slope.isfinite().all() for slope in slopes)


class OneDevice(TorchDispatchMode):
    """Fails an operation that mixes devices, which the meta kernels themselves let pass."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [x for x in torch.utils._pytree.tree_leaves(args) if isinstance(x, torch.Tensor)]
        assert len({x.device for x in tensors if x.dim()}) <= 1, func
        return func(*args, **(kwargs or {}))


@each_layer
@pytest.mark.cpu_only
def test_a_step_stays_on_its_device_and_reads_nothing_back(name, manifold):
    """A meta tensor has no values, so any read by the host raises."""
    layer, inputs = make_layer(name, manifold).to("meta"), Inputs.draw("meta")
    with OneDevice():
        results = step(layer, inputs)
    assert all(x.is_meta for x in results)


class NoReads(TorchDispatchMode):
    """Fails an operation that would make the host wait for a GPU.

    Under a dispatch mode the library leaves out the CPU's cheap checks, as it does on a GPU.
    """

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        waits = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(func.tags)
        if func is torch.ops.aten.index.Tensor:
            waits = any(x is not None and x.dtype == torch.bool for x in args[1])
        assert not waits or "output_size" in (kwargs or {}), func
        return func(*args, **(kwargs or {}))


@each_layer
@pytest.mark.backends("torch", "triton")
@pytest.mark.interpreted_cases(len(LAYERS))
def test_a_step_on_a_prepared_graph_waits_for_nothing(name, backend):
    layer, inputs = make_layer(name, make_manifold("lorentz")), Inputs.draw()
    expected = step(layer, inputs)
    with NoReads():
        found = step(layer, inputs)
    assert_same_step(found, expected)


@pytest.mark.cpu_only
def test_fake_tensors(kind):
    with FakeTensorMode():
        conv = make_conv(kind, make_manifold("lorentz"))
        out = conv(conv.manifold.from_euclidean(features()), torch.zeros(2, 9, dtype=torch.long))
    assert out.shape == (NODES, 5)


@pytest.mark.parametrize(
    ("names", "manifold", "compiler"),
    [
        (["hyper"], "lorentz", "inductor"),
        (["attention", "origin", "node", "dense hyper"], "lorentz", "aot_eager"),
        (["agg", "sage", "appnp", "transformer", "mlr", "pool"], "poincare", "aot_eager"),
        (
            ["batch norm", "prototypes", "decoder", "embedding", "dense node", "rgcn", "gin"],
            "euclidean",
            "aot_eager",
        ),
    ],
)
@pytest.mark.backends("llvm", "triton")
def test_compile_as_one_graph(names, manifold, compiler, backend, device):
    assert_compiles(names, manifold, compiler, device)


@pytest.mark.backends("torch")
def test_compile_on_torch(backend, device):
    """The graph is that of the LLVM back end, but for its sparse products."""
    assert_compiles(["attention"], "lorentz", "aot_eager", device)


def assert_compiles(names, manifold, compiler, device):
    assert_compiles_as_one(names, make_manifold(manifold), compiler, device)


def assert_compiles_as_one(names, manifold, compiler, device):
    torch.compiler.reset()
    model, inputs = Stack(names, manifold).to(device), Inputs.draw(device)
    compiled = torch.compile(model, fullgraph=True, backend=compiler)
    assert_same_step(step(compiled, inputs), step(model, inputs))
    inputs.edges[1, 0] = 7
    assert_same_step(step(compiled, inputs), step(model, inputs))


@pytest.mark.backends("triton")
def test_one_compiled_graph_serves_other_sizes(backend):
    torch.compiler.reset()
    m = Lorentz()
    first, second = make_conv("sage", m), make_conv("attention", m)

    def model(v, edges):
        return second(first(m.from_euclidean(v), edges), edges)

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for nodes, stance in ((9, "default"), (14, "fail_on_recompile")):
        v, edges = features(nodes).requires_grad_(), torch.randint(nodes, (2, 3 * nodes))
        with torch.compiler.set_stance(stance):
            outputs = compiled(v, edges), model(v, edges)
        assert_same_step(*([out, *gradients(out, [v], out.detach().cos())] for out in outputs))


@each_layer
def test_reset_parameters_leaves_the_manifold_alone(name):
    manifold = make_manifold("lorentz")
    layer = make_layer(name, manifold)
    before = {k: v.clone() for k, v in layer.named_parameters()}
    layer.layer.reset_parameters()
    for key, value in layer.named_parameters():
        assert torch.equal(value, before[key]) == key.endswith("log_c"), key


def test_every_public_layer_is_in_the_catalog():
    layers = [make_layer(name, Lorentz()) for name in LAYERS]
    covered = {cls.__name__ for layer in layers for m in layer.modules() for cls in type(m).mro()}
    assert set(nn.__all__) - covered == {"global_centroid_pool", "share_manifold", "without_spaces"}


@each_layer
def test_bfloat16_parameters_give_float32_points(name, manifold, plain_torch):
    manifold = make_manifold(manifold.name.lower(), learnable=False)
    layer, inputs = make_layer(name, manifold), Inputs.draw()
    expected, out = layer(inputs), layer.bfloat16()(inputs)
    assert_near(out, expected, 0.05)
    if layer.gives_points:
        assert out.dtype == torch.float32
        assert_on_manifold(out, manifold)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_compile_with_a_sparse_matrix():
    torch.compiler.reset()
    conv, inputs = nn.HyperAgg(Lorentz()), Inputs.draw()
    x, adj_t = conv.manifold.from_euclidean(inputs.v), inputs.adj.to_sparse_csr()
    assert_near(torch.compile(conv, backend="eager")(x, adj_t), conv(x, adj_t))
