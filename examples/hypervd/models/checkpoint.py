"""Checkpoint files: ours, and the one that the authors released."""

import dataclasses
import pickle
import struct
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.io.files import write_atomically
from lorentzgnn_hypervd.settings import ModelSettings, Timing

FORMAT_VERSION = 1

_RELEASED_NAMES = {"prototype": "HyperCLS.cls", "bias": "HyperCLS.bias"}
for _part in ("weight", "bias"):
    _RELEASED_NAMES[f"fusion.visual.layers.0.{_part}"] = f"conv1d1.{_part}"
    _RELEASED_NAMES[f"fusion.visual.layers.1.{_part}"] = f"conv1d2.{_part}"
for _ours, _theirs in (("similarity", "HFSGCN"), ("temporal", "HTRGCN")):
    _ours, _theirs = f"branches.{_ours}.0.lin", f"{_theirs}.encoder.layers.0.linear"
    _RELEASED_NAMES[f"{_ours}.linear.weight"] = f"{_theirs}.weight.weight"
    _RELEASED_NAMES[f"{_ours}.linear.bias"] = f"{_theirs}.weight.bias"
    _RELEASED_NAMES[f"{_ours}.log_scale"] = f"{_theirs}.scale"


@dataclass
class Checkpoint:
    path: Path
    model: ModelSettings
    weights: dict[str, Tensor]
    timing: Timing = Timing()
    progress: dict[str, Any] = field(default_factory=dict)  # what a resumed run needs

    def write(self) -> None:
        content = {
            "format_version": FORMAT_VERSION,
            "model": dataclasses.asdict(self.model),
            "timing": dataclasses.asdict(self.timing),
            "weights": self.weights,
            "progress": self.progress,
        }
        with write_atomically(self.path, "wb") as file:
            torch.save(content, file)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read a file, or the chosen checkpoint of a run folder."""
        path = path / "best.pt" if path.is_dir() else path
        content = _load_plain_data(path)
        try:
            if "HyperCLS.cls" in content:
                checkpoint = cls(path, ModelSettings(), _convert_released(content))
            elif (version := content["format_version"]) == FORMAT_VERSION:
                model, timing = ModelSettings(**content["model"]), Timing(**content["timing"])
                checkpoint = cls(path, model, content["weights"], timing, content["progress"])
            else:
                raise InputError(f"its format version is {version}; we read {FORMAT_VERSION}")
            if not all(weight.isfinite().all() for weight in checkpoint.weights.values()):
                raise InputError("holds weights that are not finite")
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (AttributeError, KeyError, TypeError):
            raise InputError(f"{path}: not a HyperVD checkpoint") from None
        return checkpoint


def _load_plain_data(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected pickle protocol")
            content = torch.load(path, weights_only=True, map_location="cpu")
    except pickle.UnpicklingError:
        raise InputError(f"{path}: refused: not a checkpoint, or one with pickled code") from None
    except (EOFError, LookupError, OSError, RuntimeError, ValueError, struct.error):
        raise InputError(f"{path}: not a checkpoint, or a truncated one") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: not a HyperVD checkpoint")
    return content


def _convert_released(released: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {ours: released[theirs] for ours, theirs in _RELEASED_NAMES.items()}
    # The authors' linear layers are convolutions of size 1, and their prototype is a row.
    return {name: w.squeeze() if w.dim() > 1 else w for name, w in weights.items()}
