"""Each script learns something from real data, in a few epochs."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

# The score to beat lies far above that of guessing, and of always naming the largest class.
SUPERVISED = [
    ("node_classification", "--epochs 30", 0.7),
    ("link_prediction", "--dataset airport --epochs 30", 0.8),
    ("graph_classification", "--dataset PROTEINS --epochs 3", 0.66),
    ("heterogeneous", "--epochs 30", 0.6),
]


@pytest.fixture(scope="module")
def root(shared, tmp_path_factory):
    """A copy of the graphs, since PyG writes beside them."""
    root = tmp_path_factory.mktemp("graphs")
    for name in ("Cora/raw", "PROTEINS/raw", "airport"):
        (root / name).mkdir(parents=True)
        for file in (shared / "data/graphs" / name).iterdir():
            shutil.copyfile(file, root / name / file.name)
    return root


def run(name, *arguments):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]([str(a) for a in arguments])


@pytest.mark.parametrize(("name", "arguments", "floor"), SUPERVISED)
def test_it_learns(root, name, arguments, floor):
    assert run(name, "--root", root, *arguments.split()) > floor


def test_embed_hierarchy(shared, tmp_path):
    plt.switch_backend("agg")
    edges, plot = shared / "data/graphs/wordnet_mammals/mammal_closure.csv", tmp_path / "disk.png"
    assert run("embed_hierarchy", edges, "--plot", plot, "--epochs", 50) > 0.2
    assert plt.imread(plot).std() > 0.05


def test_mini_batches_learn_from_the_neighbours():
    """On this synthetic graph, a node's own features give its class less than 0.55 of the time."""
    assert run("mini_batches", "--nodes", 8000, "--parts", 2, "--epochs", 20) > 0.8


def test_knowledge_graph(shared, tmp_path):
    """WN18RR's commonest symmetric relation, among few entities. Guessing gives below 0.01."""
    lines = (shared / "data/graphs/wn18rr/train.txt").read_text().splitlines()
    ends = [line.split()[::2] for line in lines if "_derivationally_related_form" in line]
    kept = {entity for pair in ends[:500] for entity in pair}
    rows = [f"{head}\trelated\t{tail}\n" for head, tail in ends if {head, tail} <= kept]
    for name, part in (("valid", rows[:50]), ("test", rows[50:100]), ("train", rows[100:])):
        (tmp_path / f"{name}.txt").write_text("".join(part))
    assert run("knowledge_graph", tmp_path, "--epochs", 60, "--lr", 0.02) > 0.5


def test_distributed(root):
    torchrun = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    script = [EXAMPLES / "distributed.py", "--root", root, "--epochs", "15"]
    result = subprocess.run(
        [sys.executable, *torchrun.split(), *script],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    (accuracy,) = re.findall(r"test (\d\.\d+)", result.stdout)
    assert float(accuracy) > 0.6


def test_distributed_asks_for_torchrun(capsys, monkeypatch):
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    with pytest.raises(SystemExit):
        run("distributed")
    assert "start this script with torchrun" in capsys.readouterr().err


def test_every_script_is_run_here():
    others = {"embed_hierarchy", "distributed", "mini_batches", "knowledge_graph"}
    tested = {name for name, *_ in SUPERVISED} | others
    assert {script.stem for script in EXAMPLES.glob("*.py")} == tested
