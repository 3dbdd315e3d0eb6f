"""Walking a formula's record: backwards for its gradients, and forwards to compile it."""

from collections.abc import Callable, Container, Iterable, Sequence

from .row import TracedRow


def gradients(
    seeds: Iterable[tuple[TracedRow, TracedRow | None]], inputs: Iterable[TracedRow]
) -> list[TracedRow | None]:
    """Pull each (result, seed) back to ``inputs``; ``None`` for one that no result depends on."""
    grads: dict[TracedRow, TracedRow] = {}
    pending: set[TracedRow] = set()

    def add(row: TracedRow, grad: TracedRow) -> None:
        grad = (grad._total() if grad.width > row.width else grad).type_as(row)
        grads[row] = grad.accumulate(grads[row]) if row in grads else grad
        pending.add(row)

    for result, seed in seeds:
        if seed is not None:
            add(result, seed)
    while pending:
        row = max(pending, key=lambda row: row.time)
        pending.remove(row)
        for parent, pullback in row.parents:
            add(parent, pullback(grads[row]))
    return [grads.get(x) for x in inputs]


def in_order(
    results: Iterable[TracedRow],
    known: Container[TracedRow] = (),
    operands: Callable[[TracedRow], Sequence[TracedRow]] = lambda row: row.args,
) -> list[TracedRow]:
    """The steps that ``results`` need beyond those ``known``, in the order of their making."""
    found, pending = set(), list(results)
    while pending:
        row = pending.pop()
        if row not in found and row not in known:
            found.add(row)
            pending += operands(row)
    return sorted(found, key=lambda row: row.time)
