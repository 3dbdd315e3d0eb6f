"""What a comparison comes to, in plain words."""

from collections.abc import Iterable
from typing import Any

from .comparison import duels, leader
from .store import Result
from .tables import describe, model_name, task_name

_LEAST_GAP = 0.005  # half a point; a smaller lead is not worth a change of model
_TOPICS = {
    "distortion": "keeping distances",
    "link": "predicting links",
    "node": "classifying nodes",
}
_WINNERS = {1: "hyperbolic", 0: "tie", -1: "Euclidean"}
_FINDINGS = {
    1: "hyperbolic space is better",
    0: "no clear difference",
    -1: "Euclidean space is better",
}


def verdict(results: Iterable[Result]) -> dict[str, Any]:
    """A ``summary``, and for each task and width its ``winner`` and a sentence."""
    contests, topics = [], {lead: list[str]() for lead in _WINNERS}
    for (task, _, width), duel in sorted(duels(results).items()):
        lead = leader(duel.hyperbolic, duel.euclidean, _LEAST_GAP)
        topic = _TOPICS[task] + (f" at width {width}" if task == "distortion" else "")
        topics[lead].append(topic)
        text = (
            f"{task_name(task)}, width {width}: {_FINDINGS[lead]}. "
            f"Hyperbolic {describe(duel.hyperbolic)}, Euclidean {describe(duel.euclidean)}."
        )
        if duel.other and all(
            leader(duel.other, rival, _LEAST_GAP) > 0 for rival in duel[:2] if rival
        ):
            text += f" {model_name(duel.other.cells[0])} beats both: {describe(duel.other)}."
        contests.append({"task": task, "width": width, "winner": _WINNERS[lead], "text": text})
    sentences = [
        f"{opening} {_listed(topics[lead])}."
        for lead, opening in (
            (1, "Hyperbolic space helps in"),
            (-1, "Euclidean space is better in"),
            (0, "There is no clear difference in"),
        )
        if topics[lead]
    ]
    return {"summary": " ".join(sentences), "contests": contests}


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
