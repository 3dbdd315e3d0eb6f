"""The networks that turn a snippet into features, and the record that identifies them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lorentzgnn_hypervd.data.provenance import FORMAT_VERSION, Record
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.extract.decode import FRAMES, Picture, Snippet
from lorentzgnn_hypervd.extract.i3d import I3D
from lorentzgnn_hypervd.extract.motion import FRAME_STEP, SIDE, Motion, Window
from lorentzgnn_hypervd.extract.pictures import CROPS, Scaler, aspect
from lorentzgnn_hypervd.extract.sound import log_mel
from lorentzgnn_hypervd.extract.vggish import MelStatistics, VGGish
from lorentzgnn_hypervd.extract.weights import load_weights
from lorentzgnn_hypervd.models.checkpoint import checksum


@dataclass(frozen=True)
class Recipe:
    name: str  # "i3d", a model on the hub, or a folder
    crops: int = 1
    audio: bool = True
    i3d_weights: Path | None = None
    vggish_weights: Path | None = None
    revision: str | None = None  # of a model on the hub


class Extractor:
    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        visual, visual_record = _visual_network(recipe)
        audio, audio_record = _audio_network(recipe) if recipe.audio else (None, None)
        self.record: Record = {
            "format_version": FORMAT_VERSION,
            "visual": visual_record,
            "audio": audio_record,
            "crops": recipe.crops,
        }
        self.hears = recipe.audio
        self._device = device
        self._visual = visual.to(device)
        self._audio = None if audio is None else audio.to(device)
        self._scaler, self._crops = Scaler(), CROPS[: recipe.crops]
        # The middle frame of each equal part of the snippet.
        self._frames = [FRAMES * (2 * i + 1) // (2 * visual.frames) for i in range(visual.frames)]

    @torch.inference_mode()
    def __call__(self, snippet: Snippet) -> dict[str, np.ndarray]:
        """``visual [crops, D]``, and ``audio [128]`` if it hears.

        Snippets are never batched, so their features do not depend on how they were read.
        """
        features = {"visual": self._see(snippet.pictures)}
        if self._audio is not None and snippet.sound is not None:
            windows = torch.from_numpy(log_mel(snippet.sound)).to(self._device)
            features["audio"] = self._audio(windows.unsqueeze(0))[0]
        return {name: values.cpu().numpy() for name, values in features.items()}

    def _see(self, pictures: list[Picture]) -> Tensor:
        if isinstance(self._visual, I3D):  # the paper's recipe
            return self._encode(pictures, self._crops)
        motion = Motion(self._scaler.grey_squares(pictures[::FRAME_STEP], SIDE))
        looks = self._encode(pictures, [motion.window(aspect(pictures[0])), *self._crops[1:]])
        return torch.cat([looks, motion.features().expand(len(looks), -1)], dim=1)

    def _encode(self, pictures: list[Picture], windows: list[Window]) -> Tensor:
        clips = self._scaler.crops([pictures[i] for i in self._frames], windows, self._visual.side)
        return self._visual(torch.from_numpy(clips).to(self._device)).cpu()


def _visual_network(recipe: Recipe) -> tuple[Any, dict[str, Any]]:
    if recipe.name == "i3d":
        if not recipe.i3d_weights:
            raise InputError("--extractor i3d needs --i3d-weights FILE")
        return _with_weights(I3D, recipe.i3d_weights)
    if recipe.i3d_weights:
        raise InputError("--i3d-weights needs --extractor i3d")
    from lorentzgnn_hypervd.extract.hub import HubNetwork, find_model  # slow to import

    folder = find_model(recipe.name, recipe.revision)
    network = HubNetwork(folder, recipe.name)
    digest = _digest(network, network.side, network.frames, SIDE, FRAME_STEP)
    if folder == Path(recipe.name):
        return network, {"name": str(folder.resolve()), "digest": digest}
    return network, {"name": recipe.name, "digest": digest, "revision": folder.name}


def _audio_network(recipe: Recipe) -> tuple[nn.Module, dict[str, Any]]:
    if recipe.vggish_weights:
        return _with_weights(VGGish, recipe.vggish_weights)
    if recipe.name == "i3d":
        raise InputError("--extractor i3d needs --vggish-weights FILE, or --no-audio")
    return MelStatistics(), {"name": "log-mel statistics", "digest": checksum("log-mel statistics")}


def _with_weights(kind: type[nn.Module], path: Path) -> tuple[nn.Module, dict[str, Any]]:
    with torch.device("meta"):
        network = kind()
    load_weights(network, path, kind.__name__)
    name = kind.__name__.lower()
    return network, {"name": name, "digest": _digest(network), "weights": str(path.resolve())}


def _digest(network: nn.Module, *settings: int) -> str:
    """Of the values alone: transformers renames and reorders them between its releases."""
    return checksum([sorted(map(checksum, network.state_dict().values())), settings])
