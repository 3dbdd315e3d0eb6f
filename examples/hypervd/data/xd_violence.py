"""The XD-Violence download, as people unzip it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import InputError, Problems
from lorentzgnn_hypervd.settings import Timing

CLASSES = {
    "B1": "fighting",
    "B2": "shooting",
    "B4": "riot",
    "B5": "abuse",
    "B6": "car accident",
    "G": "explosion",
}
CROPS = 5
_MAX_DEPTH = 5
_VISUAL_SPLITS = {"rgb": "train", "rgbtest": "test"}
_AUDIO_SPLITS = {"train": "train", "test": "test"}
_SKIPPED_FOLDERS = {"flow", "flowtest", "__macosx"}
_FILE_NAME = re.compile(r"(?P<video>.+?)(__(?P<part>\d{1,2}|vggish))?\.npy", re.I | re.S)
_LABEL = re.compile(r"_label_(A|(B\d|G)(-(B\d|G|0))*)$")

# For each (split, video): its files by crop number, "vggish", or "" for a file of all crops.
_Files = dict[tuple[str, str], dict[str, Path]]


def video_from_name(name: str, split: str, timing: Timing) -> Video:
    """A video with the label and classes that its name carries, if it carries any."""
    match = _LABEL.search(name)
    if not match:
        return Video(name, split, timing=timing)
    classes = tuple(CLASSES[code] for code in match[1].split("-") if code in CLASSES)
    return Video(name, split, int(match[1] != "A"), classes=classes, timing=timing)


def read_folder(root: Path, timing: Timing, problems: Problems) -> list[Video]:
    """Every video under ``root``. Files that ought to be there are listed even if they are not."""
    visual: _Files = defaultdict(dict)
    audio: _Files = defaultdict(dict)
    for path, split, name, part in _feature_files(root):
        files = (audio if part == "vggish" else visual)[split, name]
        if files.setdefault(part, path) != path:
            problems.errors.append(f"{path}: a repeated name; {files[part]} is the same feature")
    if not visual:
        raise InputError(f"{root}: found no manifest.csv, and no .npy files in RGB or RGBTest")

    visual_folders, audio_folders = _folders(visual), _folders(audio)
    crops = 1 + max((int(part) for files in visual.values() for part in files if part), default=0)
    if crops == CROPS - 1:  # Four crops throughout mean that the fifth is missing.
        crops = CROPS

    videos = []
    for split, name in sorted(visual.keys() | audio.keys()):
        if split not in visual_folders:
            continue  # the audio is one download, but the user may have only one visual split
        video, files = video_from_name(name, split, timing), visual.get((split, name), {})
        parts = [""] if "" in files else [str(crop) for crop in range(crops)]
        video.visual_files = tuple(
            files.get(part, visual_folders[split] / f"{name}__{part}.npy") for part in parts
        )
        if audio:
            folder = audio_folders.get(split) or next(iter(audio_folders.values())).parent / split
            found = audio.get((split, name), {})
            video.audio_file = found.get("vggish", folder / f"{name}__vggish.npy")
        videos.append(video)
    return videos


def _feature_files(root: Path) -> Iterator[tuple[Path, str, str, str]]:
    for folder_name, children, file_names in os.walk(root, followlinks=True):
        folder = Path(folder_name)
        deep = len(folder.relative_to(root).parts) >= _MAX_DEPTH
        children[:] = [
            c for c in sorted(children) if not deep and c.lower() not in _SKIPPED_FOLDERS
        ]
        role = folder.absolute().name.lower()
        for file_name in sorted(file_names):
            match = _FILE_NAME.fullmatch(file_name)
            if match and not file_name.startswith("._"):  # macOS leaves these beside each file
                part = (match["part"] or "").lower()
                splits = _AUDIO_SPLITS if part == "vggish" else _VISUAL_SPLITS
                if role in splits:
                    yield folder / file_name, splits[role], match["video"], part


def _folders(files: _Files) -> dict[str, Path]:
    return {split: next(iter(paths.values())).parent for (split, _), paths in files.items()}
