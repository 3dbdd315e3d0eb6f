import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.hypervd import stand_in
from tests.hypervd.helpers import read_rows, run_process

ROOT = Path(__file__).parents[2]
PEAK_MEMORY = """
import re, sys
from lorentzgnn_hypervd.cli import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_a_very_long_video_and_a_frozen_one_fit_in_2_gb(xd, tmp_path):
    real = stand_in.real_videos(xd)
    for stream, part in (("visual", 0), ("audio", "vggish")):
        rows = np.concatenate([np.load(stand_in.file_of(xd / "features", *v, part)) for v in real])
        # Blends of three real snippets, as plain repeats would make it a second frozen video.
        blends = np.random.default_rng(0).integers(len(rows), size=(3, 100_000))
        np.save(tmp_path / f"long-{stream}.npy", sum(rows[chosen] for chosen in blends) / 3)
        # A dense float32 graph of this picture would take 2.3 GB.
        np.save(tmp_path / f"frozen-{stream}.npy", rows[[0] * 24_000])
    lines = [f"{name},{name}-visual.npy,{name}-audio.npy" for name in ("long", "frozen")]
    (tmp_path / "manifest.csv").write_text("\n".join(["video,visual,audio", *lines]))
    options = ["--checkpoint", xd / "hypervd_pretrained.pkl", "--out", tmp_path, "--device", "cpu"]
    printed = run_process([sys.executable, "-c", PEAK_MEMORY, "predict", tmp_path, *options])
    for path in tmp_path.glob("*.npy"):
        path.unlink()
    assert int(printed.split()[-1]) * 1024 < 2e9
    assert len(read_rows(tmp_path / "scores.csv")) == 124_000


def test_all_the_real_names_are_found_and_labelled(hypervd, xd, tmp_path):
    stand_in.build(xd, tmp_path / "xd")
    lines = [f"{n},{i},0" for n, length in stand_in.real_lengths(xd).items() for i in range(length)]
    (tmp_path / "s.csv").write_text("\n".join(["video,snippet,score", *lines]))
    outcome = hypervd("evaluate", tmp_path / "xd", "--scores", tmp_path / "s.csv", "--json")
    assert json.loads(outcome.out)["ap"] == pytest.approx(537_805 / 2_330_384)

    last = (xd / "train_videos.txt").read_text().split()[-1]
    missing = stand_in.file_of(tmp_path / "xd", "train", last, 3)
    missing.unlink()
    error = hypervd("train", tmp_path / "xd", "--out", tmp_path / "run").error()
    shutil.rmtree(tmp_path / "xd")
    assert error == f"hypervd: error: {missing}: the file is missing"


def test_the_benchmark_runs(xd):
    printed = run_process([sys.executable, ROOT / "benchmarks/hypervd_speed.py", xd, "--quick"])
    assert "padded dense" in printed and printed.count("(1.00)") >= 3
