"""``report.html`` of a comparison."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean
from typing import Any

from lorentzgnn.io.pages import render_page

from .comparison import half_interval
from .inputs import EMBEDDED_NODES
from .store import Result
from .tables import format_score, model_name, task_name
from .tasks import TASKS


def render(content: dict[str, Any], results: Sequence[Result]) -> str:
    entrants = defaultdict(list)
    for result in results:
        entrants[result.cell.task, result.cell.width].append(result)
    contests = [
        {
            **contest,
            "title": task_name(contest["task"]),
            "lower_is_better": TASKS[contest["task"]].sign < 0,
            "rows": _rows(entrants[contest["task"], contest["width"]]),
        }
        for contest in content["verdict"]["contests"]
    ]
    skipped = {TASKS[task].title: cause for task, cause in content["skipped"].items()}
    return render_page(
        "compare/report.html",
        content=content,
        contests=contests,
        skipped=skipped,
        embedded_nodes=EMBEDDED_NODES,
    )


def _rows(results: list[Result]) -> list[dict[str, Any]]:
    """The best first, each with its interval's place on a shared axis, in percent."""
    spans = {r.cell: (mean(r.scores), half_interval(r.scores)) for r in results}
    low = min(centre - half for centre, half in spans.values())
    extent = max(centre + half for centre, half in spans.values()) - low or 1
    sign = TASKS[results[0].cell.task].sign
    return [
        {
            "result": result,
            "model": model_name(result.cell),
            "score": format_score(result),
            "centre": 4 + 92 * (spans[result.cell][0] - low) / extent,
            "half": 92 * spans[result.cell][1] / extent,
        }
        for result in sorted(results, key=lambda result: -sign * spans[result.cell][0])
    ]
