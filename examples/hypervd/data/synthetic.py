"""A small synthetic data set in the XD-Violence layout."""

from pathlib import Path

import numpy as np

from lorentzgnn_hypervd.data.catalog import SYNTHETIC_MARKER
from lorentzgnn_hypervd.data.xd_violence import CLASSES, CROPS
from lorentzgnn_hypervd.settings import Timing


def generate(
    root: Path,
    *,
    train: int = 160,
    test: int = 40,
    visual_dim: int = 128,
    audio_dim: int = 32,
    seed: int = 0,
) -> None:
    """Every other video holds events, whose class leaves its own mark on both streams.

    Scenes differ from each other more than events do from their scene, and say nothing of the
    label. So the model has to find the events, although training never says where they are.
    """
    rng = np.random.default_rng(seed)
    marks = {code: rng.normal(size=visual_dim + audio_dim) for code in CLASSES}
    shared_mark = rng.normal(size=visual_dim + audio_dim)
    frames = Timing().snippet_frames
    lines = []
    for split, visual_folder, count in (("train", "RGB", train), ("test", "RGBTest", test)):
        visual, audio = root / "i3d-features" / visual_folder, root / "vggish-features" / split
        visual.mkdir(parents=True)
        audio.mkdir(parents=True)
        for index in range(count):
            features = _scene(rng, int(rng.integers(30, 90)), visual_dim + audio_dim)
            code = list(CLASSES)[index // 2 % len(CLASSES)]
            name = f"synthetic.{split}__#{index:03}_label_" + (f"{code}-0-0" if index % 2 else "A")
            events = _events(rng, len(features)) if index % 2 else []
            for start, end in events:
                features[start:end] += rng.uniform(0.3, 0.6) * (shared_mark + marks[code])
            if events and split == "test":
                lines.append(" ".join([name, *(str(frames * i) for e in events for i in e)]))
            np.save(audio / f"{name}__vggish.npy", _like_real(features[:, visual_dim:]))
            for crop in range(CROPS):
                view = features[:, :visual_dim] + 0.5 * rng.normal(size=(len(features), visual_dim))
                np.save(visual / f"{name}__{crop}.npy", _like_real(view))
    (root / "annotations.txt").write_text("\n".join(lines) + "\n")
    (root / SYNTHETIC_MARKER).write_text("Generated features. They come from no real video.\n")


def _scene(rng: np.random.Generator, snippets: int, width: int) -> np.ndarray:
    drift = 0.1 * rng.normal(size=(snippets, width)).cumsum(axis=0)
    return 0.7 * rng.normal(size=width) + drift + 0.7 * rng.normal(size=(snippets, width))


def _events(rng: np.random.Generator, snippets: int) -> list[tuple[int, int]]:
    """One or two events, each within its own part of the video."""
    count = int(rng.integers(1, 3))
    part = snippets // count
    events = []
    for index in range(count):
        length = int(rng.integers(part // 4, part // 2))
        start = index * part + int(rng.integers(part - length))
        events.append((start, start + length))
    return events


def _like_real(features: np.ndarray) -> np.ndarray:
    """Real features come out of a ReLU, and are small."""
    return (0.3 * np.maximum(features, 0)).astype(np.float32)
