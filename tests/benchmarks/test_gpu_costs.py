"""What the Triton kernels would cost a GPU: launches, bytes and registers. Nothing is timed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")

ROOT = Path(__file__).parents[2]


def table(script, *args):
    """The rows that a script prints, and then all of its output."""
    environment = {k: v for k, v in os.environ.items() if k != "TRITON_INTERPRET"}
    command = [sys.executable, ROOT / "benchmarks" / script, *args]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = [line for line in done.stdout.splitlines() if line.startswith("| ")]
    return [line.strip("| ").split(" | ") for line in lines[1:]], done.stdout


def test_launches_are_counted_for_every_layer_and_stay_few():
    from lorentzgnn import nn

    rows, _ = table("launches.py", "--nodes", "200", "--videos", "2")
    counts = {name: (int(ours), float(ratio)) for name, ours, *_, ratio in rows}
    assert set(nn.__all__) - set(counts) == {"share_manifold", "without_spaces"}
    assert "HyperVD, 2 videos" in counts
    for name, most in {
        "HyperConv": (14, 1.5),
        "HyperSAGEConv": (25, 2),
        "HyperAttentionConv": (40, 0.5),
    }.items():
        assert 0 < counts[name][0] <= most[0] and 0 < counts[name][1] <= most[1], name


@pytest.mark.parametrize("targets", ["sm_75 sm_90", "gfx942", "sm_80 sm_120"])
def test_every_kind_of_kernel_compiles_with_no_spill_and_no_atomic(targets, request):
    if "sm_80" in targets and not request.config.getoption("--interpret-all"):
        pytest.skip("`make interpret` compiles for these too")
    rows, output = table("registers.py", "--quick", "--targets", *targets.split())
    assert [row[0] for row in rows] == targets.split()
    assert all(0 < int(row[3]) <= 255 and row[4] == "0" for row in rows)
    printed = {"rows", "spmm", "along_edges", "messages", "messages_of_hubs"}
    printed |= {f"message_gradients_by_{side}" for side in ("source", "target")}
    by_hand = {"_all_pairs", "_bounds", "_close_rows", "_refresh", "_scan", "_top"}
    assert printed | by_hand <= set(output.split())
