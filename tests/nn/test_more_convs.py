"""The relational conv and GIN against their equations, and batches of points on one graph."""

import pytest
import torch
import torch.nn.functional as F

from lorentzgnn import Lorentz, nn
from tests.nn import reference
from tests.nn.support import (
    EDGES,
    NODES,
    WIDTH,
    assert_conv_follows,
    assert_follows,
    assert_near,
    features,
    make_conv,
    shaken,
    weights,
)
from tests.nn.test_contract import BIPARTITE, FORMATS

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* (beta state|implicitly disabled)")

TYPES, RELATIONS = torch.tensor([0, 2, 0, 3, 2, 0, 0, 3, 2, 0]), 4  # no edge has the type 1


def rgcn(geometry, p, source, target, edges, weight, types=TYPES):
    stacked = {k: v.unflatten(0, (-1, WIDTH + 1)) for k, v in p.items() if "lin.linear" in k}
    if "comp" in p:
        stacked = {k: torch.tensordot(p["comp"], v, 1) for k, v in stacked.items()}
    points, counts = [], []
    for r in range(RELATIONS):
        own = reference.within(p | {k: v[r] for k, v in stacked.items()}, "lin")
        matrix = reference.weight_matrix(edges, weight * (types == r), len(source), len(target), 0)
        h = reference.hyper_linear(geometry, own, source, "norm")
        points.append(geometry.centroid(matrix[:, : len(source)], h))
        counts.append(matrix.sum(1) > 0)
    if root := reference.within(p, "lin_root"):
        points.append(reference.hyper_linear(geometry, root, target, "norm"))
        counts.append(torch.ones_like(counts[0]))
    shares = torch.stack(counts, 1).double().unsqueeze(1)
    return geometry.centroid(shares, torch.stack(points, 1)).squeeze(1)


def make_rgcn(manifold, in_channels=WIDTH, **options):
    return shaken(nn.HyperRGCNConv(in_channels, WIDTH, RELATIONS, manifold, scale=3.0, **options))


@pytest.mark.parametrize("options", [{}, {"num_bases": 2}, {"root_weight": False}], ids=str)
def test_the_relational_conv(options, manifold, backend, device):
    conv = make_rgcn(manifold, **options)
    assert_conv_follows(conv, rgcn, device, call=lambda x, w: conv(x, EDGES, TYPES, w))


@pytest.mark.parametrize("form", ["int32", "EdgeIndex", "reversed", "hooked", "no weights"])
def test_the_relational_conv_in_other_forms(form, manifold, device):
    conv = make_rgcn(
        manifold, flow="target_to_source" if form == "reversed" else "source_to_target"
    )
    edges = EDGES.flip(0) if form == "reversed" else EDGES
    if form == "hooked":
        conv.register_message_forward_hook(lambda *_: None)

    def call(x, w):
        given = FORMATS[form](edges, w)[0] if form in FORMATS else edges
        return conv(x, given, TYPES, None if form == "no weights" else w)

    def equation(*args):
        return rgcn(*args[:-1], args[-1].detach() ** 0 if form == "no weights" else args[-1])

    assert_conv_follows(conv, equation, device, call=call)


def test_the_relational_conv_on_two_sides_with_lazy_widths(manifold, device):
    conv = nn.HyperRGCNConv((-1, -1), WIDTH, RELATIONS, manifold)
    inputs, types = (features(5), features(3, 3), weights(5)), TYPES[:5]

    def run(source, target, w):
        return conv(tuple(map(manifold.from_euclidean, (source, target))), BIPARTITE, types, w)

    def equation(geometry, p, source, target, w):
        return rgcn(geometry, p, geometry.exp0(source), geometry.exp0(target), BIPARTITE, w, types)

    run(*inputs)
    assert_follows(conv, run, equation, inputs, device)


@pytest.mark.cpu_only
def test_edge_types_are_checked_and_edits_to_them_noticed():
    conv, x, types = make_rgcn(Lorentz()), Lorentz().from_euclidean(features()), TYPES.clone()
    before = conv(x, EDGES, types)
    types.numpy()[0] = 1
    assert torch.equal(conv(x, EDGES, types), conv(x, EDGES.clone(), types.clone()))
    assert not torch.equal(conv(x, EDGES, types), before)
    assert_near(conv(x, EDGES[:, :0], types[:0]), conv.lin_root(x))
    with pytest.raises(IndexError, match="there are 4 relations"):
        conv(x, EDGES, types + 1)
    for wrong in (types[1:], types.float(), None):
        with pytest.raises(ValueError, match="'edge_type'"):
            conv(x, EDGES, wrong)


def gin(geometry, p, source, target, edges, weight, edge_attr=None):
    messages = geometry.coordinates(source)[edges[0]]
    if edge_attr is not None:
        messages = (messages + F.linear(edge_attr, p["lin_edge.weight"], p["lin_edge.bias"])).relu()
    total = geometry.coordinates(target) * (1 + p.get("eps", 0.0))
    total = total.index_add(0, edges[1], weight[:, None] * messages)
    z = F.linear(total, p["lin_sum.weight"], p["lin_sum.bias"])
    hidden = geometry.point(F.normalize(z, dim=-1) * z.norm(dim=-1, keepdim=True).asinh())
    return reference.hyper_linear(geometry, reference.within(p, "lin"), hidden, None, F.relu)


@pytest.mark.parametrize("train_eps", [False, True])
@pytest.mark.parametrize("edge_dim", [None, 3])
def test_gin(train_eps, edge_dim, manifold, backend, device):
    conv = shaken(nn.HyperGINConv(WIDTH, WIDTH, manifold, edge_dim=edge_dim, train_eps=train_eps))
    attr = edge_dim and torch.randn(10, edge_dim)

    def equation(*args):
        return gin(*args, edge_dim and attr.double())

    assert_conv_follows(conv, equation, device, call=lambda x, w: conv(x, EDGES, w, edge_attr=attr))


@pytest.mark.parametrize("form", FORMATS)
def test_gin_in_every_format(form, device):
    conv = shaken(nn.HyperGINConv(WIDTH, WIDTH, Lorentz(0.7)))
    assert_conv_follows(conv, gin, device, call=lambda x, w: conv(x, *FORMATS[form](EDGES, w)))


def test_gin_tells_one_neighbour_from_two_equal_ones_where_a_centroid_cannot(manifold):
    x, edges = manifold.from_euclidean(torch.ones(3, WIDTH)), torch.tensor([[2, 2, 2], [0, 1, 1]])
    one, two, _ = nn.HyperGINConv(-1, WIDTH, manifold)(x, edges)
    assert manifold.dist(one, two) > 1e-2
    assert_near(*nn.HyperConv(WIDTH, WIDTH, manifold)(x, edges)[:2])


BATCHED = {
    **{kind: lambda m, kind=kind, **o: make_conv(kind, m, **o) for kind in ("agg", "sage", "node")},
    "appnp": lambda m, **options: nn.HyperAPPNP(3, 0.2, m, **options),
    "gin": lambda m, **options: nn.HyperGINConv(WIDTH, WIDTH, m, **options),
}


@pytest.mark.parametrize("form", ["plain", "reversed", "CSR"])
@pytest.mark.parametrize("name", BATCHED)
def test_a_batch_of_points_on_one_graph(name, form):
    m = Lorentz()
    conv = BATCHED[name](m, flow="target_to_source" if form == "reversed" else "source_to_target")
    x = m.from_euclidean(0.6 * torch.randn(2, 3, NODES, WIDTH))
    given = FORMATS["CSR"](EDGES, weights()) if form == "CSR" else (EDGES, weights())
    each = torch.stack([conv(one, *given) for one in x.flatten(0, 1)])
    assert_near(conv(x, *given), each.view(2, 3, NODES, -1))
    assert conv(x[:0], *given).shape == (0, 3, NODES, WIDTH + 1)


def test_a_batch_on_a_bipartite_graph():
    conv, x = make_conv("hyper", Lorentz()), Lorentz().from_euclidean(torch.randn(2, 5, WIDTH))
    each = torch.stack([conv((one, one[:3]), BIPARTITE) for one in x])
    assert_near(conv((x, x[:, :3]), BIPARTITE), each)
    assert_near(conv(x, BIPARTITE, size=(5, 3)), each)


def test_batch_norm_may_take_a_single_point(manifold):
    norm = shaken(nn.HyperBatchNorm(WIDTH, manifold, allow_single_element=True))
    x = manifold.from_euclidean(features())
    norm(x)
    before, single = norm.running_mean.clone(), norm(x[:1])
    assert torch.equal(norm.running_mean, before) and torch.equal(single, norm.eval()(x[:1]))


@pytest.mark.parametrize("riemannian", [False, True])
def test_a_pretrained_table_with_padding(riemannian):
    m = Lorentz(0.5)
    x = m.from_euclidean(features())
    frozen = nn.HyperEmbedding.from_pretrained(x, m, riemannian=riemannian)
    assert_near(frozen(), x)
    assert not frozen().requires_grad and frozen.weight.data_ptr() != x.data_ptr()
    options = {"riemannian": riemannian, "padding_idx": -1}
    for table in (
        nn.HyperEmbedding.from_pretrained(x, m, freeze=False, **options),
        nn.HyperEmbedding(NODES, WIDTH, m, **options),
    ):
        table().sum().backward()
        assert table.weight.grad.any(1).tolist() == [True] * (NODES - 1) + [False]
    assert m.dist0(table()[-1]) == 0
    with pytest.raises(ValueError, match="not points"):
        nn.HyperEmbedding.from_pretrained(features(), m)
    with pytest.raises(ValueError, match="'padding_idx'"):
        nn.HyperEmbedding(3, WIDTH, m, padding_idx=3)
