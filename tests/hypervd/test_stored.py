"""What release 0.1.0 stored. `format_1/generate.py` made the fixtures, from synthetic data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from lorentzgnn_hypervd import HyperVD
from tests.hypervd.helpers import (
    assert_same_weights,
    contents,
    edit,
    flip_a_weight,
    read_json,
    read_rows,
    read_scores,
)

ARCHIVE = Path(__file__).with_name("format_1") / "stored.zip"
SMALL = ["data", "--hidden", 4, "--width", 4, "--coordinates", 3, "--batch-size", 8]
ABLATE = ["ablate", *SMALL, "--epochs", 2, "--out", "ablation", "--device", "cpu"]
each_recipe = pytest.mark.parametrize("recipe", ["released", "tuned"])


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def resume(hypervd):
    return lambda run, *more: hypervd(
        "train", "data", "--out", run, "--resume", "--device", "cpu", *more
    )


def column(path, name):
    return np.array([float(row[name]) for row in read_rows(path)])


def assert_predicts_as_before(hypervd, recipe, out):
    outcome = hypervd("predict", "data", "--checkpoint", f"finished-{recipe}", "--out", out)
    before, now = read_scores(Path(f"predicted-{recipe}")), read_scores(Path(out))
    torch.testing.assert_close(now, before, rtol=1e-4, atol=0)
    return outcome


@each_recipe
def test_a_finished_run_keeps_its_numbers_and_gains_a_threshold(hypervd, resume, recipe):
    run = Path(f"finished-{recipe}")
    assert "--resume` adds them" in assert_predicts_as_before(hypervd, recipe, "first").err
    assert read_rows("first/events.csv") == read_rows(f"predicted-{recipe}/events.csv") == []

    before = shutil.copytree(run, Path("before"))
    assert resume(run).code == 0
    assert_same_weights(run, before)
    assert read_json(before / "result.json").items() <= read_json(run / "result.json").items()
    for name in ("run.json", "metrics.csv", "test_scores.csv"):
        assert (run / name).read_bytes() == (before / name).read_bytes()
    assert "warning" not in assert_predicts_as_before(hypervd, recipe, "second").err
    assert read_rows("second/events.csv")

    upgraded = contents(run)
    assert resume(run).code == 0 and contents(run) == upgraded


@each_recipe
def test_an_interrupted_run_ends_as_that_release_ended_it(resume, recipe):
    run, unbroken = Path(f"interrupted-{recipe}"), Path(f"finished-{recipe}")
    assert resume(run).code == 0
    assert_same_weights(run, unbroken, atol=1e-4)
    for file, name in ("metrics.csv", "lr"), ("metrics.csv", "loss"), ("test_scores.csv", "score"):
        np.testing.assert_allclose(column(run / file, name), column(unbroken / file, name), 1e-3)
    ours, theirs = (read_json(folder / "result.json") for folder in (run, unbroken))
    assert ours["chosen"]["epoch"] == theirs["chosen"]["epoch"]
    assert ours["test"] == pytest.approx(theirs["test"])


def test_its_record_as_a_settings_file_repeats_the_run(hypervd):
    options = "--config", "finished-released/run.json", "--out", "again", "--device", "cpu"
    assert hypervd("train", "data", *options).code == 0
    assert_same_weights(Path("again"), Path("finished-released"), atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda: edit(Path("data/manifest.csv"), "32 64", "0 32"),
        lambda: edit(Path("data/manifest.csv"), "synthetic-12,test,0,v12.npy,a12.npy,\n", ""),
        lambda: np.save("data/a12.npy", np.load("data/a12.npy")[::-1]),
    ],
    ids=["labels", "rows", "features"],
)
def test_its_figures_are_not_repeated_for_other_test_data(hypervd, resume, change):
    change()
    run = Path("finished-tuned")
    before = (run / "result.json").read_bytes()
    assert "came from other test videos or labels" in resume(run).error()
    assert (run / "result.json").read_bytes() == before
    assert resume(run, "--overwrite").code == 0
    truth = json.loads(hypervd("evaluate", "data", "--checkpoint", run, "--json").out)
    assert read_json(run / "result.json")["test"] == pytest.approx(truth)


def test_its_damage_is_noticed_and_mended(hypervd, resume):
    run = Path("finished-released")
    weights = HyperVD.load(run).state_dict()
    flip_a_weight(run / "best.pt")
    assert "best.pt: is damaged" in hypervd("evaluate", "data", "--checkpoint", run).error()
    assert resume(run).code == 0
    torch.testing.assert_close(HyperVD.load(run).state_dict(), weights, rtol=0, atol=0)


def test_an_ablation_keeps_its_rows_and_finishes_with_its_own_defaults(hypervd):
    before = read_rows("ablation/results.csv")
    assert hypervd(*ABLATE, "--seeds", 0, "--tables", "streams").code == 0
    assert read_rows("ablation/results.csv") == before

    shutil.rmtree("ablation/runs/audio-false")
    assert hypervd(*ABLATE, "--seeds", 0, "--tables", "streams").code == 0
    again = read_rows("ablation/results.csv")[1]
    assert float(again["ap_mean"]) == pytest.approx(float(before[1]["ap_mean"]))
    settings = read_json(Path("ablation/runs/audio-false/seed-0/run.json"))["settings"]
    assert (settings["cosine_period"], settings["select"]) == (60, "ap")
