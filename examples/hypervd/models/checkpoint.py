"""Checkpoint files: ours, and those that the authors released."""

import dataclasses
import io
import pickle
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import xxhash
from torch import Tensor

from lorentzgnn.io import write_atomically
from lorentzgnn_hypervd.data.scale import Scale
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.models import released
from lorentzgnn_hypervd.models.calibration import Calibration
from lorentzgnn_hypervd.settings import ModelSettings, Timing

FORMAT_VERSION = 3


@dataclass
class Checkpoint:
    path: Path
    model: ModelSettings
    weights: dict[str, Tensor]
    timing: Timing = Timing()
    progress: dict[str, Any] = field(default_factory=dict)  # what a resumed run needs
    # Format 1 has none of these. All but the first describe the training features.
    calibration: Calibration | None = None
    scales: dict[str, Scale] = field(default_factory=dict)
    crops: int = 0
    normal_digests: tuple[str, ...] = ()  # of the first crop of each normal video
    is_released: bool = False
    extractor: dict[str, Any] | None = None  # of the training features, if known; since format 3

    def require_model(self, kind: str | None) -> None:
        if kind not in (None, self.model.model):
            raise InputError(f"{self.path}: holds the model {self.model.model}, not {kind}")

    def write(self) -> None:
        content = self._content()
        # Through memory, because torch hides a full disk behind an error of its own.
        buffer = io.BytesIO()
        torch.save({**content, "checksum": checksum(content)}, buffer)
        with write_atomically(self.path, "wb") as file:
            file.write(buffer.getbuffer())

    def is_on_disk(self) -> bool:
        try:
            return checksum(self.read(self.path)._content()) == checksum(self._content())
        except InputError:
            return False

    def _content(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "model": dataclasses.asdict(self.model),
            "timing": dataclasses.asdict(self.timing),
            "weights": self.weights,
            "progress": self.progress,
            "calibration": self.calibration and self.calibration.to_dict(),
            "scales": {name: list(scale) for name, scale in self.scales.items()},
            "crops": self.crops,
            "normal_digests": self.normal_digests,
            "extractor": self.extractor,
        }

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        """Read a file, or the chosen checkpoint of a run folder."""
        path = path / "best.pt" if path.is_dir() else path
        try:
            checkpoint = cls._from_content(path, _load_plain_data(path))
            if not all(weight.isfinite().all() for weight in checkpoint.weights.values()):
                raise InputError("holds weights that are not finite")
        except InputError as error:
            restorable = path.name == "best.pt" and path.with_name("last.pt").exists()
            cure = "; `hypervd train --resume` restores it from last.pt" if restorable else ""
            raise InputError(f"{path}: {error}{cure}") from None
        except AttributeError, KeyError, RuntimeError, TypeError:
            raise InputError(f"{path}: not a HyperVD checkpoint") from None
        return checkpoint

    @classmethod
    def _from_content(cls, path: Path, content: dict[str, Any]) -> Checkpoint:
        if converted := released.convert(content):
            _require_whole_archive(path)
            trained_on: dict[str, Any] = {"scales": released.SCALES, "crops": released.CROPS}
            return cls(path, converted[0], converted[1], is_released=True, **trained_on)
        version, stored = content["format_version"], content.pop("checksum", None)
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"its format version is {version}; we read 1 to {FORMAT_VERSION}")
        if version == 1:
            _require_whole_archive(path)
        elif stored != checksum(content):
            raise InputError("is damaged: its checksum does not match")
        model, timing = ModelSettings(**content["model"]), Timing(**content["timing"])
        checkpoint = cls(path, model, content["weights"], timing, content["progress"])
        if version > 1:
            checkpoint.calibration = Calibration.from_dict(content["calibration"])
            checkpoint.scales = {name: Scale(*scale) for name, scale in content["scales"].items()}
            checkpoint.crops = content["crops"]
            checkpoint.normal_digests = content["normal_digests"]
        checkpoint.extractor = content.get("extractor")
        return checkpoint


def checksum(content: object) -> str:
    """Of tensors and plain values, nested in dicts and lists."""
    digest = xxhash.xxh3_64()
    for piece in _pieces(content):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, Tensor):
        yield f"{value.dtype}{list(value.shape)}".encode()
        if value.numel():
            flat = value.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
            yield flat.view(torch.uint8).numpy().tobytes()
    elif isinstance(value, dict | list | tuple):
        yield f"[{len(value)}".encode()
        for item in value.items() if isinstance(value, dict) else value:
            yield from _pieces(item)
    else:
        yield f"{value!r},".encode()


def _load_plain_data(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError("no such checkpoint")
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected pickle protocol")
        try:
            content = torch.load(file, weights_only=True, map_location="cpu")
        except pickle.UnpicklingError:
            raise InputError(
                "refused: not a checkpoint, or damaged, or with pickled code"
            ) from None
        except Exception:  # damaged bytes raise errors of nearly every type
            raise InputError("not a checkpoint, or a damaged or truncated one") from None
    if not isinstance(content, dict):
        raise InputError("not a HyperVD checkpoint")
    return content


def _require_whole_archive(path: Path) -> None:
    """For files without our checksum: torch writes a CRC for each tensor, but never reads it."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":  # torch's format before 1.6
            return
        try:
            with zipfile.ZipFile(file) as archive:
                whole = archive.testzip() is None
        except Exception:  # as in torch.load
            whole = False
    if not whole:
        raise InputError("is damaged: its checksum does not match")
