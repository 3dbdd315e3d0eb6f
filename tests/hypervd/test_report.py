import json
import re
import shutil
import statistics

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from lorentzgnn_hypervd import HyperVD
from lorentzgnn_hypervd.data.video import Interval, Video
from lorentzgnn_hypervd.reporting import embeddings
from lorentzgnn_hypervd.reporting.ablation import Ablation, flops_per_snippet
from lorentzgnn_hypervd.reporting.report import worst_false_alarms, worst_misses
from lorentzgnn_hypervd.training import trainer
from tests.hypervd.helpers import TINY, read_rows


@pytest.fixture(autouse=True)
def few_points(monkeypatch):
    monkeypatch.setattr(embeddings, "POINTS", 40)


def test_the_report_is_self_contained_and_names_stay_text(hypervd, own_data, run, tmp_path):
    name = "<b onclick=x>$\\bad{$&"
    for path in own_data.rglob("synthetic.test*"):
        path.rename(path.with_name(path.name.replace("synthetic", name)))
    annotations = own_data / "annotations.txt"
    annotations.write_text(annotations.read_text().replace("synthetic", name))
    assert hypervd("report", own_data, "--checkpoint", run, "--out", tmp_path / "r.html").code == 0

    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<b onclick" not in page and "&lt;b onclick=x&gt;" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 7
    ap = json.loads((run / "result.json").read_text())["test"]["ap"]
    for text in ("synthetic data", f"{100 * ap:.2f}%", "fighting", "shooting"):
        assert text in page


def test_the_worst_mistakes_come_first():
    found = Video("found", intervals=(Interval(0, 16),), snippets=3)
    missed = Video("missed", intervals=(Interval(0, 16), Interval(32, 99)), snippets=3)
    scores = {found: np.array([0.9, 0.1, 0.7]), missed: np.array([0.8, 0.3, 0.2])}
    assert worst_misses(scores) == [(missed, 32 / 24, 2.0, 0.2), (found, 0, 16 / 24, 0.9)]
    assert worst_false_alarms(scores) == [
        (found, 32 / 24, 2.0, 0.7),
        (missed, 16 / 24, 32 / 24, 0.3),
    ]


def test_ablate_fills_the_tables_and_resumes(hypervd, data, tmp_path, monkeypatch):
    options = "ablate", data, "--out", tmp_path, *TINY, "--epochs", 1, "--seeds", 0, 1
    assert hypervd(*options, "--tables", "geometry", "streams").code == 0
    rows = {row["variant"]: row for row in read_rows(tmp_path / "results.csv")}
    results = [json.loads(p.read_text())["test"] for p in tmp_path.glob("runs/base/*/result.json")]
    ours = rows["Lorentz, distance"]
    assert len(rows) == 7 and len(list(tmp_path.glob("runs/*/*"))) == 12
    assert float(ours["ap_mean"]) == pytest.approx(statistics.mean(r["ap"] for r in results))
    assert float(ours["ap_std"]) == pytest.approx(statistics.stdev(r["ap"] for r in results))
    assert int(rows["Visual only"]["parameters"]) < int(ours["parameters"])
    table = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "synthetic data" in table and "(85.67)" in table and "(79.85)" in table
    figures = {path.stem for path in tmp_path.glob("*.png")}
    assert figures == {"ap_by_epoch", "score_curves", "tsne", "cosne"}

    shutil.rmtree(tmp_path / "runs/audio-false/seed-1")
    trained, save = [], trainer.Trainer._save
    monkeypatch.setattr(trainer.Trainer, "_save", lambda t, c: trained.append(t.run) or save(t, c))
    monkeypatch.setattr(Ablation, "_draw_geometries", lambda *_: None)  # slow, and seen above
    assert hypervd(*options, "--tables", "streams").code == 0
    assert [run.folder for run in trained] == [tmp_path / "runs/audio-false/seed-1"]
    again = {row["variant"]: row["ap_mean"] for row in read_rows(tmp_path / "results.csv")}
    assert again == {name: row["ap_mean"] for name, row in rows.items()}
    assert "was started with lr" in hypervd(*options, "--tables", "streams", "--lr", 1).error()


def test_ablate_refuses_at_once_what_it_could_not_finish(hypervd, own_data, tmp_path):
    options = "ablate", own_data, "--out", tmp_path / "out", *TINY
    assert "has no audio" in hypervd(*options, "--no-audio", "--tables", "fusion").error()
    assert "the tables vary width" in hypervd(*options).error()
    (own_data / "annotations.txt").unlink()
    assert "has no annotation" in hypervd(*options).error()
    assert not (tmp_path / "out").exists()


def test_flops_agree_with_torchs_counter():
    shapes = [(512, 1024), (128, 512), (32, 257), (32, 257)]
    with FlopCounterMode(display=False) as counter:
        for outputs, inputs in shapes:
            torch.ones(1, inputs) @ torch.ones(inputs, outputs)
    assert flops_per_snippet(HyperVD()) == counter.get_total_flops()
