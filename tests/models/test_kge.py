"""The knowledge-graph models against the paper's equations in the ball, and their ranking."""

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn.kge import KGEModel

from lorentzgnn.models import AttH, RefH, RotH
from tests.nn.support import assert_near, gradients, shaken

NODES, RELATIONS, WIDTH = 30, 4, 6
each_model = pytest.mark.parametrize("kind", [RotH, RefH, AttH])


def triples(count, nodes=NODES):
    return tuple(torch.randint(size, (count,)) for size in (nodes, RELATIONS, nodes))


def paper_score(kind, p, head, relation, tail):
    c = F.softplus(p["raw_c"][relation])

    def dot(a, b):
        return (a * b).sum(-1, keepdim=True)

    def exp(v):
        size = (c * dot(v, v)).sqrt()
        return v * size.tanh() / size

    def add(x, y):
        top = (1 + 2 * c * dot(x, y) + c * dot(y, y)) * x + (1 - c * dot(x, x)) * y
        return top / (1 + 2 * c * dot(x, y) + c * c * dot(x, x) * dot(y, y))

    def turned(x, turn, mirror=False):
        z, unit = torch.complex(*x.chunk(2, -1)), torch.complex(*turn.chunk(2, -1)).sgn()
        z = unit * (z.conj() if mirror else z)
        return torch.cat([z.real, z.imag], -1)

    h, r = p["node_emb.weight"][head], p["rel_emb.weight"][relation].split(WIDTH, -1)
    if kind is RotH:
        query = add(turned(add(exp(h), exp(r[0])), r[2]), exp(r[1]))
    elif kind is RefH:
        query = add(exp(turned(h, r[1], True)), exp(r[0]))
    else:
        both = torch.stack([turned(h, r[1]), turned(h, r[2], True)])
        query = add(exp(((dot(both, r[3]) / WIDTH**0.5).softmax(0) * both).sum(0)), exp(r[0]))
    gap = add(-query, exp(p["node_emb.weight"][tail]))
    distance = 2 * (c * dot(gap, gap)).sqrt().atanh() / c.sqrt()
    return (p["head_bias.weight"][head] + p["tail_bias.weight"][tail] - distance**2).squeeze(-1)


@each_model
def test_scores_and_gradients_follow_the_paper(kind, backend, device):
    model, given = shaken(kind(NODES, RELATIONS, WIDTH)), triples(40)
    exact = {k: v.detach().double().requires_grad_() for k, v in model.named_parameters()}
    expected, seed = paper_score(kind, exact, *given), torch.randn(40)
    given = [x.to(device) for x in given]
    found = model.to(device)(*given)
    assert_near(found, expected)
    assert_near(model.score_all(*given[:2]).gather(1, given[2][:, None])[:, 0], expected)
    ours = gradients(found, list(model.parameters()), seed)
    for pair in zip(ours, gradients(expected, list(exact.values()), seed), strict=True):
        assert_near(*pair)


def test_ranks_equal_pygs_and_filtering_leaves_out_the_other_answers():
    model, asked = shaken(RotH(2100, RELATIONS, WIDTH)), triples(40, 2100)
    theirs = KGEModel.test(model, *asked, batch_size=2100, k=500, log=False)
    assert model.test(*asked, batch_size=1, k=500, log=False) == pytest.approx(theirs)
    scores = model.score_all(*asked[:2])
    row, better = (scores > scores.gather(1, asked[2][:, None])).nonzero().T
    known = asked[0][row], asked[1][row], better
    assert model.test(*asked, log=False, known=known) == (0, 1, 1)


def test_ties_and_nan_flatter_no_model():
    model, asked = RefH(NODES, RELATIONS, WIDTH), triples(5)
    model.node_emb.weight.data.zero_()
    assert model.test(*asked, log=False)[0] == (NODES - 1) / 2
    model.node_emb.weight.data[7] = torch.nan
    assert torch.tensor(model.test(*asked, log=False)).isnan().all()


@each_model
@pytest.mark.parametrize("sparse", [False, True])
def test_it_learns_a_tree_through_pygs_loader(kind, sparse):
    model, child = kind(NODES, 2, WIDTH, sparse, num_negatives=10), torch.arange(1, NODES)
    given = child, child % 2, (child - 1) // 2
    optimizer = torch.optim.Adagrad(model.parameters(), 0.2)
    for _ in range(100):
        for batch in model.loader(*given, batch_size=NODES):
            optimizer.zero_grad()
            model.loss(*batch).backward()
            optimizer.step()
    assert model.test(*given, log=False)[1] > 0.6


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="must be even"):
        RotH(NODES, RELATIONS, 5)
    head, relation, tail = triples(3)
    with pytest.raises(IndexError, match="there are 4 relations"):
        RotH(NODES, RELATIONS, WIDTH)(head, relation + RELATIONS, tail)
