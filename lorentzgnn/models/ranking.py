"""Where true tails rank among all entities."""

from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

Triples = tuple[Tensor, Tensor, Tensor]


def ranks(model: Any, triples: Triples, known: Triples | None, queries: int, log: bool) -> Tensor:
    """How many entities outscore each tail, with half of those that tie; NaN if any score is."""
    if not len(triples[0]):
        raise ValueError("There are no triples to rank")
    heads, relations, tails = (x[:0] for x in triples) if known is None else known
    asked, order = (heads.long() * model.num_relations + relations).sort()
    answers, found = tails[order], []
    batches = list(zip(*(x.long().split(queries) for x in triples), strict=True))
    for head, relation, tail in tqdm(batches, "Ranking", disable=not log):
        scores = model.score_all(head, relation)
        rows, is_broken = torch.arange(len(head), device=head.device), scores.isnan().any(1)
        own = scores[rows, tail][:, None]
        query = head * model.num_relations + relation
        first, last = (torch.searchsorted(asked, query, right=right) for right in (False, True))
        row = torch.repeat_interleave(last - first)
        places = torch.arange(len(row), device=row.device) + (last - (last - first).cumsum(0))[row]
        scores[row, answers[places]] = scores[rows, tail] = torch.nan  # which nothing outscores
        rank = ((scores > own).sum(1) + (scores >= own).sum(1)).double() / 2
        found.append(rank.masked_fill(is_broken, torch.nan))
    return torch.cat(found)
