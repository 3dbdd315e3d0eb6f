import re
import shlex
import shutil
from pathlib import Path

import numpy as np

from lorentzgnn_hypervd.cli import build_parser
from lorentzgnn_hypervd.reporting import embeddings
from lorentzgnn_hypervd.reporting.paper import TABLES
from tests.hypervd.helpers import TINY

MANUAL = (Path(__file__).parents[2] / "docs/hypervd.md").read_text(encoding="utf-8")
SHORTER = {
    "train": [*TINY, "--epochs", 1],
    "ablate": [*TINY, "--epochs", 1, "--seeds", 0, "--tables", "depth"],
}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.S)


def write_own_data(folder):
    (manifest,) = (block for block in blocks("text") if block.startswith("video,"))
    rng = np.random.default_rng(0)
    for file in re.findall(r"\w+/\w+\.npy", manifest):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / file, rng.random((32, 6)))
    (folder / "manifest.csv").write_text(manifest)


def test_the_commands_run(hypervd, data, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(embeddings, "POINTS", 40)
    shutil.copytree(data, "xd")
    shutil.copy(run / "best.pt", "pretrained.pkl")
    Path("settings.toml").write_text(*blocks("toml"))
    for folder in ("mine", "ucf"):
        write_own_data(Path(folder))

    lines = [line for block in blocks("bash") for line in block.splitlines()]
    assert len(lines) > 12
    for line in lines:
        words = shlex.split(line.split("hypervd ", 1)[1])
        if words == ["demo"] or line.startswith("torchrun"):  # these have tests of their own
            build_parser().parse_args(words)
        else:
            outcome = hypervd(*words, *SHORTER.get(words[0], []))
            assert outcome.code == 0, (line, outcome.err)


def test_the_python_runs():
    names = {}
    exec(*blocks("python"), names)
    assert names["logits"].shape == (50,) == names["alarming"].shape


def test_the_variants_are_counted_right():
    variants = {str(variant.changes) for table in TABLES.values() for variant in table}
    assert f"trains {len(variants)} variants" in MANUAL
