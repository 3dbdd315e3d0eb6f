"""Every setting, declared once: flags, settings files and checkpoints all follow from here."""

import dataclasses
import difflib
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lorentzgnn.io import read_json, read_text
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.fields import Checked, setting

_TINY = 1e-6

MODEL_NAMES = {"hypervd": "HyperVD", "hlnet": "HL-Net"}
Axes = Literal["auto", "snippets-first", "crops-first"]


@dataclass(frozen=True)
class Timing(Checked):
    """How snippets map to frames and seconds."""

    snippet_frames: int = setting(16, "frames in a snippet", low=1, high=4096)
    fps: float = setting(24.0, "frames a second", low=_TINY)

    @property
    def snippet_seconds(self) -> float:
        return self.snippet_frames / self.fps


@dataclass(frozen=True)
class ModelSettings(Checked):
    """The architecture. The defaults are those of the released model."""

    visual_dim: int = setting(1024, "width of the visual features", low=1)
    audio_dim: int = setting(128, "width of the audio features; 0 for none")
    root: bool = setting(False, "take the signed square root of the visual features")
    motion: bool = setting(False, "append how much each visual feature changes between snippets")
    input_std: float = setting(0.0, "centre each stream and scale it to this deviation; 0 for raw")
    fusion: Literal["detour", "concat", "additive", "gated", "bilinear"] = setting(
        "detour", "how the streams join"
    )
    hidden: int = setting(512, "width of the fusion's hidden layer", low=1, high=16384)
    width: int = setting(
        256, "outputs of the fusion; detour gives half to the visual stream", low=2, high=16384
    )
    geometry: Literal["lorentz", "poincare", "euclidean"] = setting("lorentz", "the manifold")
    conv: Literal["auto", "hyper", "tangent"] = setting(
        "auto", "hyper is HL and a centroid, tangent is (H)GCN; auto is hyper for Lorentz alone"
    )
    curvature: float = setting(1.0, "c, for a curvature of -c", low=0.01, high=100)
    learn_curvature: bool = setting(False, "learn c")
    branches: Literal["both", "similarity", "temporal"] = setting("both", "graphs to use")
    similarity: Literal["distance", "cosine"] = setting("distance", "what joins snippets")
    threshold: float = setting(0.8, "tau: a similarity up to this counts as 0", high=1)
    gamma: float = setting(1.0, "temporal weights are exp(-|i-j|^gamma / bandwidth)", low=_TINY)
    bandwidth: float = setting(math.e, "of the temporal weights, in snippets", low=0.01)
    learn_bandwidth: bool = setting(False, "learn the bandwidth")
    convs: int = setting(1, "convs in a branch; the paper counts one more", low=1, high=64)
    coordinates: int = setting(32, "output coordinates of a branch", low=2, high=4096)
    gate: Literal["time", "norm"] = setting("time", "HL of the released code, or of the text")
    epsilon: float = setting(2.0, "the classifier's scale and offset", low=_TINY)
    dropout: float = setting(0.6, "dropout in the fusion", high=0.99)
    conv_dropout: float = setting(0.6, "dropout before each conv", high=0.99)
    head_dropout: float = setting(0.6, "dropout before the classifier", high=0.99)
    model: Literal["hypervd", "hlnet"] = setting(
        "hypervd", "HyperVD, or HL-Net, which brings its own defaults"
    )
    live: bool = setting(False, "look only back, so that `hypervd watch` can use the model")
    window: int = setting(
        32, "snippets that a live graph sees, the present one included", low=1, high=512
    )
    subtract_scene: float = setting(
        0.0,
        "the share of a video's mean visual features to subtract; if live, of the window's",
        high=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.audio_dim and self.fusion not in ("detour", "concat"):
            raise InputError(f"the {self.fusion} fusion needs audio; use detour or concat")
        if self.learn_curvature and self.geometry == "euclidean":
            raise InputError("Euclidean space has no curvature to learn")
        for name in HYPERVD_ONLY if self.model == "hlnet" else ():
            if getattr(self, name) != getattr(ModelSettings, name):
                raise InputError(f"{name} is a setting of HyperVD, which HL-Net does not have")


HYPERVD_ONLY = (
    *("geometry", "conv", "curvature", "learn_curvature", "branches", "similarity"),
    *("learn_bandwidth", "convs", "gate", "epsilon"),
)
_HLNET_SCHEDULE = {"lr": 1e-4, "lr_drop_epoch": 10}


def hlnet_architecture(fusion: str = "concat") -> dict[str, Any]:
    """Where HL-Net's defaults differ from HyperVD's. Only its own fusion is narrower."""
    width = 128 if fusion == "concat" else ModelSettings.width
    return {"model": "hlnet", "fusion": fusion, "width": width, "threshold": 0.7}


def for_hlnet(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in HYPERVD_ONLY}


@dataclass(frozen=True)
class TrainSettings(Checked):
    """The protocol. The defaults are those of the released code."""

    seed: int = setting(0, "seeds the split, the weights, the order and dropout", high=2**32 - 1)
    audio: bool = setting(True, "use the audio, if the data has any")
    axes: Axes = setting(
        "auto", "of 3-D visual files; auto is snippets-first, but stops where that is in doubt"
    )
    epochs: int = setting(50, "passes over the training videos", low=1)
    batch_size: int = setting(128, "crops in a step, over all processes", low=1)
    min_steps: int = setting(1, "an epoch repeats small data to fill this many steps", low=1)
    adapt_to_size: bool = setting(
        True, "on little data, shrink the batches and choose among the later epochs"
    )
    shards: int = setting(2, "pieces of a batch, run in turn or on other processes", low=1)
    lr: float = setting(5e-4, "Adam's learning rate", low=1e-12, high=1e30)
    cosine_period: int = setting(
        60, "epochs in which the learning rate falls to 0; follows --epochs", low=1, high=1e12
    )
    lr_drop_epoch: int = setting(
        0, "in place of the cosine, a tenth of the learning rate from this epoch on; 0 for never"
    )
    weight_decay: float = setting(0.0, "decoupled weight decay")
    max_snippets: int = setting(200, "longer training videos are thinned to this", low=1)
    q: int = setting(16, "the loss pools the T // q + 1 highest snippets", low=1)
    pool: Literal["logits", "scores"] = setting("logits", "what the loss averages")
    branch_loss: bool = setting(False, "judge each branch alone, so that none leans on the other")
    validation_share: float = setting(0.1, "of the training videos", low=0.01, high=0.9)
    select: Literal["auto", "ap", "blend", "located", "last"] = setting(
        "auto", "what chooses the epoch; auto is ap, or blend if validation videos are few"
    )
    calibrate: bool = setting(True, "calibrate the scores on the validation videos")
    false_alarms_per_hour: float | None = setting(
        None, "set the threshold of events so that normal videos raise this many"
    )
    precision: Literal["float32", "bf16"] = setting("float32", "of the matmuls")

    def rate(self, epoch: int) -> float:
        """The learning rate of an epoch, counted from 1."""
        if self.lr_drop_epoch:
            return self.lr if epoch < self.lr_drop_epoch else self.lr / 10
        return self.lr * (1 + math.cos(math.pi * (epoch - 1) / self.cosine_period)) / 2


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
RECIPES["located"] = RECIPES["tuned"] | {
    "subtract_scene": 0.75,
    "branches": "temporal",
    "bandwidth": 1.0,
    "select": "located",
}

# The values that do what format 1 did, which lacked these settings.
_ADDED_IN_FORMAT_2 = {"axes": "snippets-first", "adapt_to_size": False, "calibrate": False}
_FROM_DATA = ("visual_dim", "audio_dim")
_SECTIONS = (ModelSettings, TrainSettings, Timing)


def user_fields(section: type) -> list[dataclasses.Field]:
    return [field for field in dataclasses.fields(section) if field.name not in _FROM_DATA]


def pick(section: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the values that belong to a section."""
    return {f.name: values[f.name] for f in user_fields(section) if f.name in values}


def overlay(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """Lay values over others. Other epochs stretch the learning rate's schedule with them."""
    values = {**lower, **upper}
    if {"epochs", "cosine_period"} <= lower.keys() and "cosine_period" not in upper:
        epochs = TrainSettings(epochs=values["epochs"]).epochs
        values["cosine_period"] = math.ceil(epochs * lower["cosine_period"] / lower["epochs"])
    return values


def _recipe_values(recipe: str) -> dict[str, Any]:
    schedule = {"epochs": TrainSettings.epochs, "cosine_period": TrainSettings.cosine_period}
    return schedule | RECIPES[recipe]


def format_1_defaults(recipe: str) -> dict[str, Any]:
    """What format 1 took for the settings whose defaults have changed since."""
    values = {"select": "ap", **_recipe_values(recipe)}
    return _ADDED_IN_FORMAT_2 | {name: values[name] for name in ("select", "cosine_period")}


@dataclass(frozen=True)
class Settings:
    recipe: str
    model: ModelSettings
    train: TrainSettings
    timing: Timing

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Settings:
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
        defaults = _recipe_values(recipe)
        if values.get("model") == "hlnet":
            defaults = for_hlnet(defaults) | hlnet_architecture(values.get("fusion", "concat"))
            defaults |= (
                {} if "epochs" in RECIPES[recipe] else _HLNET_SCHEDULE
            )  # ours have their own
        values = overlay(defaults, values)
        model, train, timing = (pick(section, values) for section in _SECTIONS)
        return cls(recipe, ModelSettings(**model), TrainSettings(**train), Timing(**timing))

    def values(self) -> dict[str, Any]:
        values = {"recipe": self.recipe}
        for section in (self.model, self.train, self.timing):
            values |= pick(type(section), dataclasses.asdict(section))
        return values

    def require_falling_rate(self) -> None:
        """For new runs only: one of format 1 must be able to finish as it began."""
        period, epochs = self.train.cosine_period, self.train.epochs
        if period < epochs:
            raise InputError(
                f"cosine_period must be at least epochs, {epochs}, not {period}, "
                "or the learning rate would climb again; leave it out, and it follows the epochs"
            )


def read_settings(path: Path) -> dict[str, Any]:
    """The values in a TOML file, or in a run's ``run.json``."""
    try:
        if path.suffix.lower() == ".json":
            record = read_json(path)
            content = record["settings"] if isinstance(record.get("settings"), dict) else record
            if record.get("format_version") == 1:
                content = _ADDED_IN_FORMAT_2 | content
        else:
            content = tomllib.loads(read_text(path).replace("\r\n", "\n").replace("\r", "\n"))
        values = {name.lower().replace("-", "_"): value for name, value in content.items()}
        Settings.of(values)
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    return values
