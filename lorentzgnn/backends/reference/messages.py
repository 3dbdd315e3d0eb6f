"""A rule of message passing, with a row for each edge."""

from typing import Any

import torch
from torch import Tensor

from ..trace import LOWEST_SCORE, Exchange, Rule


def messages(graph: Any, rule: Rule, given: Exchange) -> Tensor:
    """In float64, over a graph, groups or lists."""
    given = given.holding(x.double() if isinstance(x, Tensor) else x for x in given.flat())
    c, (source, target) = given.c, graph.ends()
    sent, received = rule.sent(c, *given.sources), rule.received(c, *given.targets)
    # Each batch of messages: their targets, and the arguments of the rule's methods.
    at_ends = [x[target] for x in received], [x[source] for x in sent]
    batches = [(target, [*at_ends, list(given.edges)])]
    if given.roots or given.loops:
        own = sent if given.loops else rule.sent(c, *given.roots)
        everyone = torch.arange(graph.num_rows(), device=target.device)
        batches.append((everyone, [received, own, [None] * len(given.edges)]))

    peak = sent[0].new_full((graph.num_rows(), *sent[0].shape[1:-1], 1), LOWEST_SCORE)
    for to, parts in batches if rule.has_softmax else ():
        standing = rule.standing(rule.score(c, *parts), parts[-1]).detach()
        places = to.long().view(-1, *[1] * (peak.dim() - 1)).expand_as(standing)
        peak = peak.scatter_reduce(0, places, standing, "amax")
    weighted = torch.cat([rule.weighted(c, peak[to], *parts) for to, parts in batches])
    total = weighted.new_zeros(graph.num_rows(), *weighted.shape[1:])
    total = total.index_add(0, torch.cat([to.long() for to, _ in batches]), weighted)
    return rule.finish(c, total, received)
