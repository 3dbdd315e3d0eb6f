"""The speed and precision benchmarks run, and write what they promise. Nothing here is timed."""

import json
import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def run(script, *args):
    command = [sys.executable, BENCHMARKS / script, *args]
    return subprocess.run(command, capture_output=True, text=True)


def test_speed_covers_every_layer_and_keeps_an_earlier_run(tmp_path):
    from lorentzgnn import nn

    done = run("speed.py", "--quick", "--threads", "1", "--passes", "backward", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "speed.json").read_text())["results"]
    timed = {name for result in results for name in result["ms"]}
    assert set(nn.__all__) - timed == {"share_manifold", "without_spaces"}
    attention = next(result["MB"] for result in results if result["group"] == "attention")
    assert min(attention.values()) > 300 * 8 * 4 / 1e6  # at least the output
    assert (tmp_path / "speed.png").stat().st_size > 10_000
    assert "holds files already" in run("speed.py", "--quick", "--out", tmp_path).stderr


def test_first_step_reports_the_time_and_the_memory():
    done = run("first_step.py", "--nodes", "200", "--widths", "2")
    assert "ours: the first step takes" in done.stdout and "MB for each new width" in done.stdout


def test_precision_draws_its_plot(tmp_path):
    done = run("precision.py", "--samples", "1", "--out", tmp_path / "plot.png")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "plot.png").stat().st_size > 10_000
