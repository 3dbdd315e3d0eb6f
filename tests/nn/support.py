"""The convs under contract, a graph with every oddity, and comparison with the reference."""

from functools import partial

import torch

from lorentzgnn import Euclidean, Lorentz, Poincare, Product, Sphere, nn
from tests.nn import reference

WIDTH, NODES = 4, 8  # each new width compiles new kernels
MANIFOLDS = ["lorentz", "poincare", "euclidean"]

# Directed and unsorted. 0 -> 1 comes twice, 2 has a loop, 5 only sends, and 6 and 7 are isolated.
EDGES = torch.tensor([[3, 0, 5, 2, 0, 1, 4, 2, 0, 5], [4, 1, 0, 2, 1, 3, 1, 0, 4, 3]])

CONVS = {
    "agg": (nn.HyperAgg, reference.hyper_agg, {}),
    "hyper": (nn.HyperConv, reference.hyper_conv, {"gate": "norm"}),
    "sage": (nn.HyperSAGEConv, reference.sage_conv, {"gate": "norm"}),
    "attention": (nn.HyperAttentionConv, reference.attention_conv, {"gate": "norm", "heads": 2}),
    "origin": (nn.TangentConv, reference.tangent_conv, {"at": "origin"}),
    "node": (nn.TangentConv, reference.tangent_conv, {"at": "node"}),
}
LEARNING_CONVS = [kind for kind in CONVS if kind != "agg"]
DENSE = {
    "agg": nn.DenseHyperAgg,
    "hyper": nn.DenseHyperConv,
    "origin": nn.DenseTangentConv,
    "node": nn.DenseTangentConv,
}


def make_manifold(name, c=0.7, learnable=True):
    if name == "euclidean":
        return Euclidean()
    return {"lorentz": Lorentz, "poincare": Poincare}[name](c, learnable=learnable)


def make_conv(kind, manifold, in_channels=WIDTH, cls=None, **options):
    default, _, fixed = CONVS[kind]
    widths = () if kind == "agg" else (in_channels, WIDTH)
    scale = {"scale": 3.0} if "gate" in fixed else {}
    conv = (cls or default)(*widths, manifold, **{**fixed, **scale, **options})
    return conv if in_channels in (-1, (-1, -1)) else shaken(conv)


def conv_equation(kind, **options):
    _, equation, fixed = CONVS[kind]
    return partial(equation, **{**fixed, **options})


@torch.no_grad()
def shaken(layer):
    """Move the parameters off their first values, whose zeros and ones would hide mistakes."""
    for name, parameter in layer.named_parameters():
        if not name.endswith("log_c"):
            parameter.add_(0.2 * torch.randn_like(parameter))
    return layer


def features(count=NODES, width=WIDTH):
    return 0.6 * torch.randn(count, width)


def weights(count=10):
    return torch.rand(count) + 0.1


def as_dense(edge_index, weight, sources=NODES, targets=NODES):
    matrix = weight.new_zeros(targets, sources)
    return matrix.index_put((edge_index[1], edge_index[0]), weight, accumulate=True)


def reference_geometry(manifold, c=None):
    if isinstance(manifold, Euclidean):
        return reference.Flat()
    if isinstance(manifold, Product):
        return reference.Pair(*map(reference_geometry, manifold.factors))
    c = manifold.c.item() if c is None else c
    if isinstance(manifold, Sphere):
        return reference.Round(c)
    return reference.Hyperboloid(c, ball=isinstance(manifold, Poincare))


def gradients(out, leaves, seed, **options):
    if not out.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(out, leaves, seed.to(out), materialize_grads=True, **options)


def assert_near(actual, expected, tolerance=1e-4, name="output"):
    """Equal to within ``tolerance`` of the largest expected entry, or of 1."""
    size = max(expected.abs().max().item(), 1) if expected.numel() else 1
    torch.testing.assert_close(
        actual.detach().cpu().double(),
        expected.detach().cpu().double(),
        rtol=0,
        atol=tolerance * size,
        msg=lambda text: f"{name}: {text}",
    )


def assert_follows(layer, run, equation, inputs, device, *, dtype=torch.float32, points=True):
    """``run(*inputs)`` equals ``equation(geometry, parameters, *inputs)``, with every gradient."""
    layer.to(device, dtype)
    ours = dict(layer.named_parameters())
    theirs = {k: v.detach().double().requires_grad_() for k, v in ours.items()}
    log_c = theirs.get("manifold.log_c")
    geometry = reference_geometry(layer.manifold, None if log_c is None else log_c.exp())
    given = [x.detach().to(device, dtype).requires_grad_() for x in inputs]
    exact = [x.detach().to(device, torch.float64).requires_grad_() for x in inputs]

    out, expected = run(*given), equation(geometry, theirs, *exact)
    expected = geometry.stored(expected) if points else expected
    tolerance = 1e-4 if dtype == torch.float32 else 1e-9
    assert out.dtype == dtype
    assert_near(out, expected, tolerance)

    seed = torch.randn(out.shape)
    names = [*(f"input {k}" for k in range(len(inputs))), *ours]
    found = gradients(out, [*given, *ours.values()], seed)
    due = gradients(expected, [*exact, *theirs.values()], seed)
    for name, actual, wanted in zip(names, found, due, strict=True):
        assert_near(actual, wanted, tolerance, f"gradient of {name}")


def assert_conv_follows(conv, equation, device, edges=EDGES, call=None, nodes=NODES, **options):
    """``call(points, weight)``, by default on the plain ``edges``, obeys a conv's equation."""
    edges = edges.to(device)
    call = call or (lambda x, w: conv(x, edges, w))

    def expected(geometry, parameters, v, w):
        return equation(geometry, parameters, geometry.exp0(v), geometry.exp0(v), edges, w)

    def run(v, w):
        return call(conv.manifold.from_euclidean(v), w)

    inputs = features(nodes), weights(edges.size(1))
    assert_follows(conv, run, expected, inputs, device, **options)
