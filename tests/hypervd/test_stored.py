"""What earlier releases stored. `format_*/generate.py` made the fixtures, from synthetic data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from lorentzgnn_hypervd import HyperVD
from lorentzgnn_hypervd.training.run import Run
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


@pytest.fixture
def format_2():
    shutil.unpack_archive(ARCHIVE.parents[1] / "format_2/stored.zip")
    return Path("2")


def test_format_2_predicts_as_before_and_stays_as_it_is(hypervd, resume, format_2):
    before = contents(format_2)
    assert hypervd("predict", "data", "--checkpoint", "2/finished", "--out", "now").code == 0
    torch.testing.assert_close(
        read_scores(Path("now")), read_scores(format_2 / "predicted"), rtol=1e-4, atol=0
    )
    for name in "start_s", "end_s":
        then = column("2/predicted/events.csv", name)
        assert len(then) and list(column("now/events.csv", name)) == list(then)
    assert resume("2/finished").code == 0
    options = "--no-adapt-to-size", "--epochs", 1, "--seeds", 0, "--tables", "streams"
    assert hypervd("ablate", *SMALL, *options, "--out", "2/ablation").code == 0
    assert contents(format_2) == before


def test_an_interrupted_run_of_format_2_ends_as_it_would_have(resume, format_2):
    run, unbroken = format_2 / "interrupted", format_2 / "finished"
    assert resume(run).code == 0
    assert_same_weights(run, unbroken, atol=1e-4)
    ours, theirs = (read_rows(folder / "metrics.csv")[-1] for folder in (run, unbroken))
    assert list(ours) == list(theirs) and ours["lr"] == theirs["lr"]


@pytest.mark.usefixtures("format_2")
@pytest.mark.parametrize(("run", "epochs"), [("finished-tuned", 5), ("2/finished", 4)])
def test_earlier_formats_can_be_extended(resume, run, epochs):
    run = Path(run)
    before, settings = contents(run), Run(run).settings().values()
    assert resume(run, "--epochs", epochs + 1).code == 0
    assert contents(run / f"epochs-{epochs}") == before
    now = Run(run).settings().values()
    assert {name for name in now if now[name] != settings[name]} <= {"epochs", "cosine_period"}
    assert 0 < column(run / "metrics.csv", "lr")[-1] < column(run / "metrics.csv", "lr")[-2]
