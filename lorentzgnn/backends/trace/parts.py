"""A row as parts, cut wherever a formula slices or joins it: a point's time, say, and the rest.

Slicing and joining then move no data, and 65 numbers fill registers as 64 do. A part of one number
is a column, and a wider one a body.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from .record import in_order
from .row import TracedRow

Span = tuple[int, int]  # where a part starts, and its width

_MOST_PARTS = 128


def spans(
    steps: Sequence[TracedRow], alike: Iterable[tuple[TracedRow, TracedRow]] = ()
) -> dict[TracedRow, list[Span]]:
    """The parts of each step. The rows of each pair that is ``alike`` get the same."""
    # Each link is a row, one that lies within it, and where.
    links = [(a, b, 0) for a, b in alike]
    for step in steps:
        if step.op == "slice":
            links.append((step.args[0], step, step.value))
        elif step.op == "join":
            links += ((step, piece, at) for at, piece in step.pieces())
        elif step.width > 1:
            links += ((step, x, 0) for x in step.args if x.width > 1)
    cuts = {x: {0, x.width} if x.width > 2 else {0, 1, x.width} for x in steps}
    count = None
    while count != (count := sum(map(len, cuts.values()))):
        for outer, inner, at in (*links, *reversed(links)):
            cuts[outer] |= {cut + at for cut in cuts[inner]}
            cuts[inner] |= {cut - at for cut in cuts[outer] if at < cut < at + inner.width}
        if max(map(len, cuts.values())) > _MOST_PARTS:
            raise NotImplementedError("A row formula cannot combine a row with a shift of itself")
    return {x: [(a, b - a) for a, b in pairwise(sorted(cuts[x]))] for x in steps}


def in_parts(results: Sequence[TracedRow]) -> list[list[tuple[int, TracedRow]]]:
    """Each result's parts with their starts, in a new record that has no ``slice`` or ``join``.

    The ``value`` of an input there is the old input, and the part's start in it. Only bodies keep
    their precision: a column is for the compiler to hold in float64.
    """
    steps = in_order(results)
    layout = spans(steps)
    parts: dict[TracedRow, list[TracedRow]] = {}
    for step in steps:
        parts[step] = _split(step, [parts[x] for x in step.args], layout)
    return [[(at, x) for (at, _), x in zip(layout[r], parts[r], strict=True)] for r in results]


def _split(
    step: TracedRow, args: list[list[TracedRow]], layout: dict[TracedRow, list[Span]]
) -> list[TracedRow]:
    own = layout[step]
    match step.op:
        case "input":
            return [TracedRow("input", (), n, step.is_double, (step, at)) for at, n in own]
        case "constant":
            return [step]
        case "slice":
            first = [at for at, _ in layout[step.args[0]]].index(step.value)
            return args[0][first : first + len(own)]
        case "join":
            return [part for parts in args for part in parts]
        case "sum":
            total, *others = (part._total() for part in reversed(args[0]))
            for other in others:
                total = other.accumulate(total)
            return [total]
    each = zip(*(x * len(own) if len(x) == 1 else x for x in args), strict=True)
    return [_step(step, operands, n) for operands, (_, n) in zip(each, own, strict=True)]


def _step(whole: TracedRow, args: Sequence[TracedRow], width: int) -> TracedRow:
    op = whole.op
    if op == "accumulate":  # the gradients of slices are padded with zeros
        args = [x for x in args if not _is_zero(x)] or args[:1]
        op = op if args[1:] else "same"
    if (
        op == "same"
        and args[0].width == width
        and (width == 1 or args[0].is_double == whole.is_double)
    ):
        return args[0]
    return TracedRow(op, args, width, whole.is_double)


def _is_zero(step: TracedRow) -> bool:
    return _is_zero(step.args[0]) if step.op == "same" else step.op == "constant" and not step.value
