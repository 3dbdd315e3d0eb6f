import csv
import json
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import torch

from lorentzgnn_hypervd import HyperVD

# A small model and a short run, for tests that are not about learning.
TINY = ["--hidden", 16, "--width", 16, "--coordinates", 8, "--batch-size", 32, "--device", "cpu"]
TINY += ["--no-adapt-to-size"]  # which would take ten times the steps
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1"}


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def error(self):
        """The one line that a refused command ends with."""
        assert self.code == 1
        assert "Traceback" not in self.err
        last = self.err.splitlines()[-1]
        assert last.startswith("hypervd: error: ")
        return last


class RunsCode:
    """Unpickling it creates a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def command(*arguments, launcher=()):
    return [sys.executable, *launcher, "-m", "lorentzgnn_hypervd", *map(str, arguments)]


def run_process(arguments):
    done = subprocess.run(arguments, capture_output=True, text=True, env=ONE_THREAD, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_scores(folder):
    scores = {}
    for row in read_rows(folder / "scores.csv"):
        scores.setdefault(row["video"], []).append(float(row["score"]))
    return {name: np.array(values) for name, values in scores.items()}


def assert_same_weights(first, second, atol=0.0):
    for file in ("last.pt", "best.pt"):
        ours, theirs = (HyperVD.load(run / file).state_dict() for run in (first, second))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=atol)


def packed(lengths, visual_dim=1024, audio_dim=128):
    rows = sum(lengths)
    ptr = torch.tensor([0, *lengths]).cumsum(0)
    return 0.3 * torch.rand(rows, visual_dim), 0.3 * torch.rand(rows, audio_dim), ptr


def contents(folder):
    """Every file's bytes, but for the lock's."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def read_json(path):
    return json.loads(path.read_text())


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def flip_a_weight(path, name="prototype"):
    """Change the lowest bit of one weight, which leaves it finite."""
    content = torch.load(path, weights_only=True, map_location="cpu")
    stored = bytearray(path.read_bytes())
    stored[stored.index(content.get("weights", content)[name].numpy().tobytes())] ^= 1
    path.write_bytes(stored)


def write_easy_videos(folder, train, test, width=8, lengths=(8, 14), crops=(), seed=0):
    """Synthetic noise. In every other video, a few snippets have some of their features raised."""
    folder.mkdir()
    rng = np.random.default_rng(seed)
    lines = ["video,split,label,visual,intervals"]
    for index in range(train + test):
        length, label = int(rng.integers(*lengths)), index % 2
        features = 0.3 * np.abs(rng.normal(size=(length, *crops, width)))
        start = int(rng.integers(length - length // 4))
        end = start + length // 4
        features[start:end, ..., : width // 4] += label
        np.save(folder / f"v{index}.npy", features.astype(np.float32))
        intervals = f"{16 * start} {16 * end}" if label and index >= train else ""
        split = "train" if index < train else "test"
        lines.append(f"v{index},{split},{label},v{index}.npy,{intervals}")
    (folder / "manifest.csv").write_text("\n".join(lines) + "\n")
    return folder
