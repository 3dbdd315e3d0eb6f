"""A row as some leading columns, such as a point's time, and then a body.

Dropping or adding the time then moves no data, and 65 numbers fill registers as 64 do.
"""

from collections.abc import Iterable, Sequence

from .record import in_order
from .row import TracedRow


def body_widths(steps: Iterable[TracedRow]) -> dict[int, int]:
    """For each width of row among ``steps``, that of its body; 1 if it is all columns."""
    widths = {1}
    for step in steps:
        widths |= {step.width, step.args[0].width - 1 if step.op == "head" else 1}
    body = {1: 1}
    for width in sorted(widths - {1}):
        body[width] = body.get(width - 1, width)
    return body


def in_parts(results: Sequence[TracedRow]) -> list[list[TracedRow]]:
    """Each result's parts, in a new record that has no ``head``, ``tail`` or ``prepend``.

    The ``value`` of an input there is the old input, and the part's offset in it. Only bodies
    keep their precision: a column is for the compiler to hold in float64.
    """
    steps = in_order(results)
    parts: dict[TracedRow, list[TracedRow]] = {}
    body = body_widths(steps)
    for step in steps:
        widths = [1] * (step.width - body[step.width]) + [body[step.width]]
        parts[step] = _split(step, [parts[x] for x in step.args], widths)
    return [parts[result] for result in results]


def _split(step: TracedRow, args: list[list[TracedRow]], widths: list[int]) -> list[TracedRow]:
    match step.op:
        case "input":
            return [
                TracedRow("input", (), n, step.is_double, (step, at)) for at, n in enumerate(widths)
            ]
        case "constant":
            return [step]
        case "head":
            return args[0][:1]
        case "tail":
            return args[0][1:]
        case "prepend":
            return args[0] + args[1]
        case "sum":
            total, *columns = (part._total() for part in reversed(args[0]))
            for column in columns:
                total = column.accumulate(total)
            return [total]
    each = zip(*(x * len(widths) if len(x) == 1 else x for x in args), strict=True)
    return [_step(step, operands, n) for operands, n in zip(each, widths, strict=True)]


def _step(whole: TracedRow, args: Sequence[TracedRow], width: int) -> TracedRow:
    op = whole.op
    if op == "accumulate":  # the gradients of a head and of a tail are padded with zeros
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
