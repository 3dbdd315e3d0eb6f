"""Embeddings of knowledge graphs, with a curvature for each relation.

From Chami et al. 2020, "Low-Dimensional Hyperbolic Knowledge Graph Embeddings". The ball's
operations are carried out on space parts at curvature -1, to which each relation's points are
scaled. A rotation turns coordinate k together with coordinate k + n/2.
"""

from collections.abc import Callable
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Embedding, Parameter
from torch_geometric.nn.kge import KGEModel

from ..backends._compat import can_bypass
from ..geometry.rows import Row, asinhc, at_least, dot, join, rescaled, sinhc
from ..ops import rowwise
from ..ops.checks import OutOfRange, all_below, require
from ..ops.numbers import plain_numbers
from ..ops.rowwise import working_dtype
from .ranking import Triples, ranks

_STD = 1e-3
_NODES_AT_ONCE = 2048
_MOST_SQUARED_RADIUS = 150.0**2  # a product of two times still fits float64


def _stretch(squared_norm: Row, c: Row) -> Row:
    """From a vector at the ball's origin, which leads twice its length, to a space part."""
    q = 4.0 * c * squared_norm
    return 2.0 * c.sqrt() * sinhc(torch.where(q > _MOST_SQUARED_RADIUS, _MOST_SQUARED_RADIUS, q))


def _exp(v: Row, c: Row) -> Row:
    return rescaled(v, _stretch(dot(v, v), c))


def _time(s: Row) -> Row:
    return (1.0 + dot(s, s)).sqrt()


def _add(x: Row, y: Row) -> Row:
    """x ⊕ y"""
    return y + x * (_time(y) + dot(x, y) / (1.0 + _time(x)))


def _halves(x: Row, parts: int = 2) -> list[Row]:
    width = x.shape[-1] // parts
    return [x[..., k * width : (k + 1) * width] for k in range(parts)]


def _rotated(x: Row, turn: Row) -> Row:
    (a, b), (cos, sin) = _halves(x), _halves(turn)
    return join(cos * a - sin * b, sin * a + cos * b)


def _reflected(x: Row, turn: Row) -> Row:
    (a, b), (cos, sin) = _halves(x), _halves(turn)
    return join(cos * a + sin * b, sin * a - cos * b)


def _rot_h(head: Row, relation: Row, c: Row) -> Row:
    before, after, turn = _halves(relation, 3)
    return _add(_rotated(_add(_exp(head, c), before), turn), after)


def _ref_h(head: Row, relation: Row, c: Row) -> Row:
    shift, turn = _halves(relation)
    return _add(_exp(_reflected(head, turn), c), shift)


def _att_h(head: Row, relation: Row, c: Row) -> Row:
    shift, turn, mirror, context = _halves(relation, 4)
    rotated, reflected = _rotated(head, turn), _reflected(head, mirror)
    share = (dot(context, rotated - reflected) * head.shape[-1] ** -0.5).sigmoid()
    return _add(_exp(reflected + (rotated - reflected) * share, c), shift)


def _minus_dist2(product: Row, query_time: Row, squared_norm: Row, c: Row) -> Row:
    """From the query's product with the tail's vector, and that vector's squared norm."""
    stretch = _stretch(squared_norm, c)
    cosh = query_time * (1.0 + squared_norm * stretch * stretch).sqrt() - product * stretch
    sqchord = at_least(2.0 * (cosh - 1.0), 0.0)
    arc = asinhc(0.25 * sqchord)
    return -sqchord * arc * arc / c


def _score(query_of: Callable[..., Row], head: Row, relation: Row, tail: Row) -> Row:
    """The last number of ``relation`` is its c."""
    c = relation[..., -1:]
    query = query_of(head, relation[..., :-1], c)
    return _minus_dist2(dot(query, tail), _time(query), dot(tail, tail), c)


def _rows(table: Embedding, index: Tensor) -> Tensor:
    """``table(index)``, whose own gradient takes a call for each row on the CPU."""
    if table.sparse or not (index.is_cpu and can_bypass(table, Embedding)):
        return table(index)
    rows = table.weight.squeeze(1).index_select(0, index.flatten())
    return rows.view(*index.shape, table.embedding_dim)


class HyperKGE(KGEModel):
    """A ``KGEModel`` whose score is minus a squared distance, plus a bias for each end.

    Args:
        num_nodes: The number of entities.
        num_relations: The number of relations. To predict heads too, train with twice as many, and
            with each triple also reversed.
        hidden_channels: The width, which is even.
        sparse: Give the entities sparse gradients.
        num_negatives: How many corrupted triples :meth:`loss` draws for each true one.
    """

    _query: ClassVar[Callable[..., Row]]
    _shifts, _turns, _contexts = 1, 1, 0

    @plain_numbers
    def __init__(
        self,
        num_nodes: int,
        num_relations: int,
        hidden_channels: int,
        sparse: bool = False,
        *,
        num_negatives: int = 50,
    ) -> None:
        if hidden_channels < 2 or hidden_channels % 2:
            raise ValueError(f"'hidden_channels' must be even and above 0, not {hidden_channels}")
        if min(num_nodes, num_relations, num_negatives) < 1:
            raise ValueError("'num_nodes', 'num_relations' and 'num_negatives' must be at least 1")
        super().__init__(num_nodes, num_relations, hidden_channels, sparse)
        self.num_negatives = num_negatives
        vectors = self._shifts + self._turns + self._contexts
        self.rel_emb = Embedding(num_relations, vectors * hidden_channels)
        self.head_bias, self.tail_bias = (Embedding(num_nodes, 1, sparse=sparse) for _ in range(2))
        self.raw_c = Parameter(torch.empty(num_relations, 1))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Start all points near the origin, with random turns."""
        self.node_emb.weight.normal_(std=_STD)
        vectors = self.rel_emb.weight.normal_(std=_STD).split(self.hidden_channels, 1)
        for turn in vectors[self._shifts :][: self._turns]:
            turn.uniform_(-1, 1)
        self.head_bias.weight.zero_(), self.tail_bias.weight.zero_(), self.raw_c.fill_(1)

    @property
    def c(self) -> Tensor:
        """Minus each relation's curvature, ``[num_relations]``."""
        return F.softplus(self.raw_c).squeeze(1)

    def _relations(self) -> Tensor:
        """For each: its shifts as space parts, its turns as cosines and sines, and then c."""
        c, vectors = (
            F.softplus(self.raw_c),
            list(self.rel_emb.weight.split(self.hidden_channels, 1)),
        )
        for k in range(self._shifts):
            vectors[k] = rowwise(_exp, vectors[k], c)
        for k in range(self._shifts, self._shifts + self._turns):
            vectors[k] = F.normalize(vectors[k].unflatten(1, (2, -1)), dim=1).flatten(1)
        return torch.cat([*vectors, c], 1)

    def _check(self, rel_type: Tensor, *nodes: Tensor) -> None:
        sizes = [("entities", x, self.num_nodes) for x in nodes]
        for name, index, size in (("relations", rel_type, self.num_relations), *sizes):
            message = f"An index is out of range: there are {size} {name}"
            require(all_below(index.flatten().long(), size), message, OutOfRange)

    def forward(self, head_index: Tensor, rel_type: Tensor, tail_index: Tensor) -> Tensor:
        """The score of each triple. The three arguments broadcast."""
        self._check(rel_type, head_index, tail_index)
        head, tail = _rows(self.node_emb, head_index), _rows(self.node_emb, tail_index)
        relation = F.embedding(rel_type, self._relations())
        score = rowwise(_score, type(self)._query, head, relation, tail, cancels=True)
        bias = _rows(self.head_bias, head_index) + _rows(self.tail_bias, tail_index)
        return (score + bias).squeeze(-1)

    def score_all(self, head_index: Tensor, rel_type: Tensor) -> Tensor:
        """The score of every entity as the tail of each query, ``[queries, num_nodes]``."""
        self._check(rel_type, head_index)
        relation = F.embedding(rel_type, self._relations())
        c, head, wide = relation[:, -1:], self.node_emb(head_index), torch.float64
        query = rowwise(type(self)._query, head, relation[:, :-1], c, dtype=wide)
        time, scores = rowwise(_time, query), []
        for tails in self.node_emb.weight.to(wide).split(_NODES_AT_ONCE):
            terms = query @ tails.T, time, tails.square().sum(1), c
            scores.append(rowwise(_minus_dist2, *terms, dtype=working_dtype(head), cancels=True))
        return torch.cat(scores, 1) + self.head_bias(head_index) + self.tail_bias.weight.T

    def loss(self, head_index: Tensor, rel_type: Tensor, tail_index: Tensor) -> Tensor:
        """The mean logistic loss over each triple and its corruptions, whose ends are random."""
        shape, device = (len(head_index), self.num_negatives), head_index.device
        heads, tails = (
            torch.cat([true[:, None], torch.randint(self.num_nodes, shape, device=device)], 1)
            for true in (head_index, tail_index)
        )
        score = self(heads, rel_type[:, None], tails)
        return F.softplus(torch.cat([-score[:, :1], score[:, 1:]], 1)).mean()

    @torch.no_grad()
    def test(
        self,
        head_index: Tensor,
        rel_type: Tensor,
        tail_index: Tensor,
        batch_size: int = 1 << 22,
        k: int = 10,
        log: bool = True,
        *,
        known: Triples | None = None,
    ) -> tuple[float, float, float]:
        """The tails' mean rank, mean reciprocal rank and hits at ``k``, among all entities.

        As in PyG, the mean rank counts from 0. A tail that ties with others takes their middle.

        Args:
            head_index: The triples' heads.
            rel_type: Their relations.
            tail_index: Their tails.
            batch_size: How many scores to hold at once, if 16 queries have no more.
            k: For the hits.
            log: Show progress.
            known: All true triples, as heads, relations and tails. A query's other answers are
                then left out, which gives the *filtered* measures.
        """
        self._check(rel_type, head_index, tail_index)
        if known is not None:
            self._check(known[1], known[0], known[2])
        queries = max(batch_size // self.num_nodes, 16)
        rank = ranks(self, (head_index, rel_type, tail_index), known, queries, log)
        hits = torch.where(rank.isnan(), rank, rank < k)
        return rank.mean().item(), (1 / (rank + 1)).mean().item(), hits.mean().item()


class RotH(HyperKGE):
    """The query is Rot(h ⊕ r₁) ⊕ r₂. See :class:`HyperKGE`.

    Example:
        >>> model, index = RotH(100, 4, 8), torch.arange(3)
        >>> model(index, index, index).shape, model.score_all(index, index).shape
        (torch.Size([3]), torch.Size([3, 100]))
    """

    _query, _shifts = _rot_h, 2


class RefH(HyperKGE):
    """The query is Ref(h) ⊕ r. See :class:`HyperKGE`."""

    _query = _ref_h


class AttH(HyperKGE):
    """The query mixes Rot(h) and Ref(h) by attention, and adds r. See :class:`HyperKGE`."""

    _query, _turns, _contexts = _att_h, 2, 1
