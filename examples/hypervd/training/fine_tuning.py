"""Starting a run from the weights of another."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.models.checkpoint import Checkpoint, checksum
from lorentzgnn_hypervd.settings import ModelSettings, pick
from lorentzgnn_hypervd.training.run import Run

# These leave the weights their shapes and their meaning.
_CHANGEABLE = (
    *("dropout", "conv_dropout", "head_dropout"),
    *("live", "window", "threshold", "gamma", "bandwidth"),
)


def inherit_settings(start: Checkpoint, asked: Mapping[str, Any]) -> dict[str, Any]:
    """The checkpoint's model and timing, and its run's recipe, with what was asked laid over."""
    values = pick(ModelSettings, dataclasses.asdict(start.model))
    if not start.model.audio_dim:
        values["audio"] = False
    for name, value in values.items():
        learnt = name == "bandwidth" and start.model.learn_bandwidth
        if (learnt or name not in _CHANGEABLE) and asked.get(name, value) != value:
            raise InputError(
                f"{start.path}: has {name} {value}, which --init cannot change to {asked[name]}"
            )
    run = Run(start.path.parent)
    if start.path in (run.best_file, run.last_file) and run.record_file.exists():
        values["recipe"] = run.settings().recipe
    return {**values, **dataclasses.asdict(start.timing), **asked}


def describe_start(start: Checkpoint) -> dict[str, str]:
    """What a run's record says of its first weights."""
    return {"path": str(start.path.absolute()), "weights": checksum(start.weights)}


def read_start(described: Mapping[str, str]) -> Checkpoint:
    start = Checkpoint.read(Path(described["path"]))
    if checksum(start.weights) != described["weights"]:
        raise InputError(f"{start.path}: has changed since this run was started from it")
    return start
