"""Video and image models from the Hugging Face hub, or from a folder in its layout."""

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel
from transformers.utils import logging as transformers_logging

from lorentzgnn.io import read_json
from lorentzgnn_hypervd.errors import InputError

_FRAMES = 2  # of a snippet's 16, where the model leaves the choice to us
_PREPROCESSING = "preprocessor_config.json"
_FILES = ["config.json", _PREPROCESSING, "model*.safetensors", "model.safetensors.index.json"]


def find_model(name: str, revision: str | None) -> Path:
    if Path(name).is_dir():
        return Path(name)
    try:
        if revision:  # it never changes, so a copy spares us the network
            with suppress(LocalEntryNotFoundError):
                return _download(name, revision=revision, local_files_only=True)
        return _download(name, revision=revision)
    except Exception as error:  # the hub's client also passes on those of its HTTP library
        raise InputError(
            f"--extractor {name}: not a folder, and not to be had from the Hugging Face hub: "
            f"{_first_line(error)}"
        ) from None


def _download(name: str, **options: Any) -> Path:
    return Path(snapshot_download(name, allow_patterns=_FILES, **options))


class HubNetwork(nn.Module):
    """From RGB bytes ``[N, frames, side, side, 3]`` to the model's pooled output ``[N, D]``."""

    mean: Tensor
    std: Tensor

    def __init__(self, folder: Path, name: str) -> None:
        super().__init__()
        self.model = _load(folder, name)
        config = self.model.config
        if "pixel_values" not in inspect.signature(self.model.forward).parameters:
            raise InputError(f"--extractor {name}: not a model of images or video")
        # X-CLIP takes its frames as a batch of images, though they attend to each other.
        self._takes_clips = hasattr(config, "num_frames") and "xclip" not in config.model_type
        self.frames = config.num_frames if self._takes_clips else _FRAMES
        if not (folder / _PREPROCESSING).is_file():
            raise InputError(f"--extractor {name}: has no {_PREPROCESSING}")
        steps = read_json(folder / _PREPROCESSING)
        self.side = _side(steps) or getattr(config, "image_size", 224)
        for key, neutral in (("mean", 0.0), ("std", 1.0)):
            value = steps.get(f"image_{key}", 0.5) if steps.get("do_normalize", True) else neutral
            self.register_buffer(key, 255 * torch.tensor(value, dtype=torch.float32))
        self.eval().requires_grad_(False)

    def forward(self, clips: Tensor) -> Tensor:
        pixels = ((clips - self.mean) / self.std).permute(0, 1, 4, 2, 3)
        output = self.model(pixel_values=pixels if self._takes_clips else pixels.flatten(0, 1))
        pooled = getattr(output, "pooler_output", None)
        if pooled is None:
            pooled = output.last_hidden_state.mean(dim=1)
        return pooled.flatten(1).unflatten(0, (len(clips), -1)).mean(dim=1)


def _load(folder: Path, name: str) -> Any:
    """Only safetensors, and only the code of transformers itself."""
    transformers_logging.set_verbosity_error()  # it lists every weight of a head that we leave out
    transformers_logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.model_type == "xclip":
            config.vision_config.num_frames = _FRAMES
        whole, report = AutoModel.from_pretrained(
            folder,
            config=config,
            trust_remote_code=False,
            use_safetensors=True,
            attn_implementation="eager",  # a config could otherwise name a kernel to download
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise InputError(f"--extractor {name}: cannot be loaded: {_first_line(error)}") from None
    model = getattr(whole, "vision_model", whole)
    # Whatever the file lacks is drawn at random, and so would differ from one run to the next.
    prefix = "" if model is whole else "vision_model."
    absent = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    absent = {key.removeprefix(prefix) for key in absent if key.startswith(prefix)}
    if any(key.startswith("pooler.") for key in absent):  # as in a ViT saved as a classifier
        model.pooler = None
    if lacking := sorted(key for key in absent if not key.startswith("pooler.")):
        raise InputError(f"--extractor {name}: its weights lack {lacking[0]}")
    return model


def _side(steps: dict[str, Any]) -> int | None:
    size = (steps.get("do_center_crop", True) and steps.get("crop_size")) or steps.get("size")
    return size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
