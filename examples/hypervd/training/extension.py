"""Giving a finished run more epochs."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lorentzgnn.io import PARTIAL_SUFFIX, write_atomically
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.models.checkpoint import Checkpoint
from lorentzgnn_hypervd.settings import Settings, overlay
from lorentzgnn_hypervd.training.run import Run

_RENEWED = ("format_version", "settings", "versions")  # of the record


def lengthened(settings: Settings, asked: Mapping[str, Any]) -> Settings:
    """With the epochs that are asked for, if they are more. The cosine stretches if it must."""
    epochs = asked.get("epochs", 0)
    if epochs <= settings.train.epochs:
        return settings
    period = settings.train.cosine_period
    schedule = {"cosine_period": period} if epochs <= period else {}
    schedule |= {name: asked[name] for name in ("epochs", "cosine_period") if name in asked}
    values = overlay(settings.values(), schedule)
    if "cosine_period" not in asked:  # format 1 allowed a period shorter than the run
        values["cosine_period"] = max(values["cosine_period"], epochs)
    longer = Settings.of(values)
    longer.require_falling_rate()
    return longer


def extend(run: Run, longer: Settings) -> None:
    """Keep the run as it is in a folder within it, then open it again. Any step may be repeated."""
    epochs = run.settings().train.epochs
    try:
        done = len(Checkpoint.read(run.last_file).progress.get("history", ()))
    except InputError as error:
        raise InputError(f"{error}; more epochs need that file, but --init does not") from None
    if done != epochs:
        raise InputError(
            f"{run.folder}: was started with epochs {epochs}, not {longer.train.epochs}, and has "
            f"done {done}; finish it with --resume alone, and then extend it"
        )
    kept = run.folder / f"epochs-{epochs}"
    if not kept.exists():
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", run.folder) as staging:
            copy = Path(staging, kept.name)
            copy.mkdir()
            for path in (run.record_file, run.last_file, run.best_file, run.history_file):
                if path.exists():
                    with open(path, "rb") as old, write_atomically(copy / path.name, "wb") as new:
                        shutil.copyfileobj(old, new)
            copy.replace(kept)
    elif Run(kept).record() != run.record():
        raise InputError(f"{kept}: holds another run; move it away")
    for path in (run.result_file, run.scores_file, run.cost_file):
        if path.exists():
            path.replace(kept / path.name)
    facts = {name: fact for name, fact in run.record().items() if name not in _RENEWED}
    run.write_record(longer, **facts | {"extended_from": [*facts.get("extended_from", []), epochs]})
