"""``results.json``: one object for each finished cell."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from lorentzgnn.io import InputError, write_atomically

from .cells import Cell

FORMAT = 1
RESULTS = "results.json"


class Result(NamedTuple):
    cell: Cell
    metric: str
    scores: list[float]
    validation: list[float]
    cpu_seconds: float  # to train one model
    parameters: int
    settings: list[dict[str, Any]]  # for each split
    budget: dict[str, Any]
    diverged_trials: int = 0
    checksum: str = ""  # of a user's edge list
    search_version: int = 1  # of the task's search space
    memory_mb: float | None = None  # that a training step holds


def read_results(folder: Path) -> dict[Cell, Result]:
    """The finished cells in ``folder``; none if it holds no run."""
    path = folder / RESULTS
    if not path.exists():
        return {}
    results = {}
    try:
        content = json.loads(path.read_bytes())
        for record in content["cells"] if isinstance(content, dict) else content:
            if (version := record.pop("format")) != FORMAT:
                raise ValueError(f"it has format {version}, and this program reads {FORMAT}")
            cell = Cell(*(record.pop(field) for field in Cell._fields))
            results[cell] = Result(cell, **record)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not the results of a comparison ({error})") from error
    return results


def as_record(result: Result) -> dict[str, Any]:
    record = {"format": FORMAT, **result.cell._asdict(), **result._asdict()}
    return {key: value for key, value in record.items() if key != "cell" and value is not None}


def add_result(folder: Path, result: Result) -> None:
    """Store one more cell in a list. A cell that is already there is kept."""
    results = read_results(folder)
    results.setdefault(result.cell, result)
    lines = [json.dumps(as_record(stored), allow_nan=False) for stored in results.values()]
    with write_atomically(folder / RESULTS) as file:
        file.write("[\n" + ",\n".join(lines) + "\n]\n")
