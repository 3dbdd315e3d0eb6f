"""Every setting, declared once: flags, settings files and checkpoints all follow from here."""

import dataclasses
import difflib
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.io.files import read_json, read_text

_TINY = 1e-6


def _setting(
    default: Any, text: str, *, choices: Sequence[str] = (), low: float = 0, high: float = 1e6
) -> Any:
    metadata = {"help": text, "choices": choices, "low": low, "high": high}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class _Checked:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, kind, rules = getattr(self, field.name), type(field.default), field.metadata
            if rules["choices"]:
                valid, wanted = value in rules["choices"], f"one of {', '.join(rules['choices'])}"
            elif kind is bool:
                valid, wanted = type(value) is bool, "true or false"
            else:
                valid = type(value) in (kind, int) and rules["low"] <= value <= rules["high"]
                number = "a whole number" if kind is int else "a number"
                wanted = f"{number} from {rules['low']:.10g} to {rules['high']:.10g}"
            if not valid:
                raise InputError(f"{field.name} must be {wanted}, not {value!r}")


@dataclass(frozen=True)
class Timing(_Checked):
    """How snippets map to frames and seconds."""

    snippet_frames: int = _setting(16, "frames in a snippet", low=1, high=4096)
    fps: float = _setting(24.0, "frames a second", low=_TINY)


@dataclass(frozen=True)
class ModelSettings(_Checked):
    """The architecture. The defaults are those of the released model."""

    visual_dim: int = _setting(1024, "width of the visual features", low=1)
    audio_dim: int = _setting(128, "width of the audio features; 0 for none")
    root: bool = _setting(False, "take the signed square root of the visual features")
    motion: bool = _setting(False, "append how much each visual feature changes between snippets")
    input_std: float = _setting(0.0, "centre each stream and scale it to this deviation; 0 for raw")
    fusion: str = _setting(
        "detour",
        "how the streams join",
        choices=["detour", "concat", "additive", "gated", "bilinear"],
    )
    hidden: int = _setting(512, "width of the fusion's hidden layer", low=1, high=16384)
    width: int = _setting(
        256, "outputs of the fusion; detour gives half to the visual stream", low=2, high=16384
    )
    geometry: str = _setting(
        "lorentz", "the manifold", choices=["lorentz", "poincare", "euclidean"]
    )
    conv: str = _setting(
        "auto",
        "hyper is HL and a centroid, tangent is (H)GCN; auto is hyper for Lorentz alone",
        choices=["auto", "hyper", "tangent"],
    )
    curvature: float = _setting(1.0, "c, for a curvature of -c", low=0.01, high=100)
    learn_curvature: bool = _setting(False, "learn c")
    branches: str = _setting("both", "graphs to use", choices=["both", "similarity", "temporal"])
    similarity: str = _setting("distance", "what joins snippets", choices=["distance", "cosine"])
    threshold: float = _setting(0.8, "tau: a similarity up to this counts as 0", high=1)
    gamma: float = _setting(1.0, "temporal weights are exp(-|i-j|^gamma / bandwidth)", low=_TINY)
    bandwidth: float = _setting(math.e, "of the temporal weights, in snippets", low=0.01)
    learn_bandwidth: bool = _setting(False, "learn the bandwidth")
    convs: int = _setting(1, "convs in a branch; the paper counts one more", low=1, high=64)
    coordinates: int = _setting(32, "output coordinates of a branch", low=2, high=4096)
    gate: str = _setting(
        "time", "HL of the released code, or of the text", choices=["time", "norm"]
    )
    epsilon: float = _setting(2.0, "the classifier's scale and offset", low=_TINY)
    dropout: float = _setting(0.6, "dropout in the fusion", high=0.99)
    conv_dropout: float = _setting(0.6, "dropout before each conv", high=0.99)
    head_dropout: float = _setting(0.6, "dropout before the classifier", high=0.99)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.audio_dim and self.fusion not in ("detour", "concat"):
            raise InputError(f"the {self.fusion} fusion needs audio; use detour or concat")
        if self.learn_curvature and self.geometry == "euclidean":
            raise InputError("Euclidean space has no curvature to learn")


@dataclass(frozen=True)
class TrainSettings(_Checked):
    """The protocol. The defaults are those of the released code."""

    seed: int = _setting(0, "seeds the split, the weights, the order and dropout", high=2**32 - 1)
    audio: bool = _setting(True, "use the audio, if the data has any")
    epochs: int = _setting(50, "passes over the training videos", low=1)
    batch_size: int = _setting(128, "crops in a step, over all processes", low=1)
    min_steps: int = _setting(1, "an epoch repeats small data to fill this many steps", low=1)
    shards: int = _setting(2, "pieces of a batch, run in turn or on other processes", low=1)
    lr: float = _setting(5e-4, "Adam's learning rate", low=1e-12, high=1e30)
    cosine_period: int = _setting(60, "epochs in which the learning rate falls to 0", low=1)
    weight_decay: float = _setting(0.0, "decoupled weight decay")
    max_snippets: int = _setting(200, "longer training videos are thinned to this", low=1)
    q: int = _setting(16, "the loss pools the T // q + 1 highest snippets", low=1)
    pool: str = _setting("logits", "what the loss averages", choices=["logits", "scores"])
    branch_loss: bool = _setting(False, "judge each branch alone, so that none leans on the other")
    validation_share: float = _setting(0.1, "of the training videos", low=0.01, high=0.9)
    select: str = _setting(
        "ap", "the validation measure that chooses the epoch", choices=["ap", "blend", "last"]
    )
    precision: str = _setting("float32", "of the matmuls", choices=["float32", "bf16"])


RECIPES: dict[str, dict[str, Any]] = {
    "released": {},
    "text": {"bandwidth": 1.0, "convs": 2, "gate": "norm", "pool": "scores"},
    "tuned": {
        "branch_loss": True,
        "root": True,
        "motion": True,
        "input_std": 0.25,
        "hidden": 256,
        "max_snippets": 1024,  # thinning would inflate the changes between snippets
        "conv_dropout": 0.0,
        "head_dropout": 0.0,
        "epsilon": 0.5,
        "bandwidth": 2.0,
        "epochs": 12,
        "cosine_period": 14,
        "min_steps": 10,
        "select": "blend",
    },
}

_FROM_DATA = ("visual_dim", "audio_dim")
_SECTIONS = (ModelSettings, TrainSettings, Timing)


def user_fields(section: type) -> list[dataclasses.Field]:
    return [field for field in dataclasses.fields(section) if field.name not in _FROM_DATA]


def pick(section: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the values that belong to a section."""
    return {f.name: values[f.name] for f in user_fields(section) if f.name in values}


@dataclass(frozen=True)
class Settings:
    recipe: str
    model: ModelSettings
    train: TrainSettings
    timing: Timing

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        """A recipe, with these values laid over it."""
        names = ["recipe", *(field.name for s in _SECTIONS for field in user_fields(s))]
        for name in values:
            if name not in names:
                close = difflib.get_close_matches(name, names, n=1)
                hint = f"; did you mean {close[0]!r}?" if close else ""
                raise InputError(f"unknown setting {name!r}{hint}")
        recipe = values.get("recipe", "released")
        if recipe not in list(RECIPES):
            raise InputError(f"recipe must be one of {', '.join(RECIPES)}, not {recipe!r}")
        values = {**RECIPES[recipe], **values}
        model, train, timing = (pick(section, values) for section in _SECTIONS)
        return cls(recipe, ModelSettings(**model), TrainSettings(**train), Timing(**timing))

    def values(self) -> dict[str, Any]:
        values = {"recipe": self.recipe}
        for section in (self.model, self.train, self.timing):
            values |= pick(type(section), dataclasses.asdict(section))
        return values


def read_settings(path: Path) -> dict[str, Any]:
    """The values in a TOML file, or in a run's ``run.json``."""
    try:
        if path.suffix.lower() == ".json":
            content = read_json(path)
            content = content.get("settings", content)
        else:
            content = tomllib.loads(read_text(path).replace("\r\n", "\n").replace("\r", "\n"))
        values = {name.lower().replace("-", "_"): value for name, value in content.items()}
        Settings.of(values)
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    return values
