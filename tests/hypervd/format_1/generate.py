"""Writes ``stored.zip``: what release 0.1.0 (commit 925bbfb) stores, from synthetic data.

Run it in an environment where that commit is installed:

    python tests/hypervd/format_1/generate.py

The archive holds the data, a finished run, an ablation folder, what `predict` wrote, and an
interrupted run of each recipe beside the same run left unbroken.
"""

import contextlib
import shutil
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from lorentzgnn_hypervd import checkpoint, trainer
from lorentzgnn_hypervd.cli import main

ARCHIVE = Path(__file__).resolve().with_name("stored.zip")
SMALL = "data --hidden 4 --width 4 --coordinates 3 --batch-size 8 --device cpu"
RUNS = {
    "released": "--epochs 4 --lr 0.02",
    # Its learning rate falls to 0 and climbs again, as that release allowed.
    "tuned": "--epochs 5 --lr 0.02 --recipe tuned --cosine-period 2 --min-steps 2 "
    "--learn-curvature",
}


def write_data(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    lines = ["video,split,label,visual,audio,intervals"]
    for index in range(14):
        split, label = "train" if index < 10 else "test", index % 2
        visual, audio = rng.random((6 + index % 3, 2, 4)), rng.random((6 + index % 3, 2))
        visual[2:4, :, :2] += label
        np.save(folder / f"v{index}.npy", visual.astype(np.float32))
        np.save(folder / f"a{index}.npy", audio.astype(np.float32))
        intervals = "32 64" if label and split == "test" else ""
        lines.append(f"synthetic-{index},{split},{label},v{index}.npy,a{index}.npy,{intervals}")
    (folder / "manifest.csv").write_text("\n".join(lines) + "\n")


def hypervd(line, code=0):
    assert main(line.split()) == code, line


def interrupt_after(epochs):
    train_epoch = trainer.Trainer._train_epoch

    def train_or_stop(self, epoch, bar):
        if epoch > epochs:
            raise KeyboardInterrupt
        return train_epoch(self, epoch, bar)

    return mock.patch.object(trainer.Trainer, "_train_epoch", train_or_stop)


def generate():
    write_data(Path("data"))
    for name, options in RUNS.items():
        hypervd(f"train {SMALL} {options} --out finished-{name}")
        hypervd(f"predict data --checkpoint finished-{name} --out predicted-{name} --device cpu")
        with interrupt_after(2):
            hypervd(f"train {SMALL} {options} --out interrupted-{name}", code=130)
    hypervd(f"ablate {SMALL} --epochs 2 --seeds 0 --tables streams --out ablation")


if __name__ == "__main__":
    assert checkpoint.FORMAT_VERSION == 1
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        generate()
        with zipfile.ZipFile("stored.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path().glob("*/**/*.*")):
                archive.write(path)
        shutil.copyfile("stored.zip", ARCHIVE)
