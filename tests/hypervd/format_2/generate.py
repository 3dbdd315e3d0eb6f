"""Writes ``stored.zip``: what commit 2a83c0a stores, from the synthetic data of ``format_1``.

Run it in an environment where that commit is installed:

    python tests/hypervd/format_2/generate.py
"""

import contextlib
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from lorentzgnn_hypervd.cli import main
from lorentzgnn_hypervd.models.checkpoint import FORMAT_VERSION
from lorentzgnn_hypervd.training.trainer import Trainer

HERE = Path(__file__).resolve().parent
SMALL = "data --hidden 4 --width 4 --coordinates 3 --batch-size 8 --no-adapt-to-size --device cpu"
TRAIN = f"train {SMALL} --epochs 4 --lr 0.02 --recipe tuned --min-steps 2 --learn-curvature"


def generate():
    save = Trainer._save

    def save_and_copy(trainer, last):
        save(trainer, last)
        if len(trainer.history) == 2:
            shutil.copytree(trainer.run.folder, "2/interrupted")

    with mock.patch.object(Trainer, "_save", save_and_copy):
        assert main(f"{TRAIN} --false-alarms-per-hour 900 --out 2/finished".split()) == 0
    for line in (
        "predict data --checkpoint 2/finished --out 2/predicted --device cpu",
        f"ablate {SMALL} --epochs 1 --seeds 0 --tables streams --out 2/ablation",
    ):
        assert main(line.split()) == 0


if __name__ == "__main__":
    assert FORMAT_VERSION == 2
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.unpack_archive(HERE.parent / "format_1/stored.zip")
        generate()
        shutil.make_archive(str(HERE / "stored"), "zip", base_dir="2")
