"""Fine-tuning with --init, and extending a finished run."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
import torch

from lorentzgnn_hypervd import HyperVD
from lorentzgnn_hypervd.models.checkpoint import Checkpoint
from lorentzgnn_hypervd.training import trainer
from lorentzgnn_hypervd.training.trainer import Trainer
from tests.hypervd.helpers import (
    TINY,
    assert_same_weights,
    contents,
    read_json,
    read_rows,
    write_easy_videos,
)

pytestmark = pytest.mark.usefixtures("study")
RUN = Path("run")  # 2 epochs, on a cosine of period 3
RESUME = "train", "data", "--out", RUN, "--resume", "--device", "cpu"
TUNE = "train", "new", "--out", "tuned", "--epochs", 1, "--no-adapt-to-size", "--device", "cpu"


def interrupt(*_):
    raise KeyboardInterrupt


def test_an_extension_within_the_cosine_equals_an_unbroken_run(hypervd):
    before = contents(RUN)
    assert hypervd(*RESUME, "--epochs", 3).code == 0
    assert contents(RUN / "epochs-2") == before
    assert (
        hypervd("train", "data", "--out", "whole", *TINY, "--epochs", 3, "--cosine-period", 3).code
        == 0
    )
    assert_same_weights(RUN, Path("whole"))
    assert read_json(RUN / "result.json")["test"] == read_json(Path("whole/result.json"))["test"]


def test_extensions_keep_the_history_and_never_raise_the_rate(hypervd):
    record, history = read_json(RUN / "run.json"), read_rows(RUN / "metrics.csv")
    for epochs in 4, 8:
        assert hypervd(*RESUME, "--epochs", epochs).code == 0
    rows, now = read_rows(RUN / "metrics.csv"), read_json(RUN / "run.json")
    assert len(rows) == 8 and rows[:2] == history and now["extended_from"] == [2, 4]
    assert all(float(a["lr"]) > float(b["lr"]) > 0 for a, b in itertools.pairwise(rows))
    assert (now["data"], now["validation"]) == (record["data"], record["validation"])
    assert "started with epochs 8, not 3" in hypervd(*RESUME, "--epochs", 3).error()


def test_the_chosen_epoch_stays_until_it_is_beaten(hypervd, monkeypatch):
    # On little data, only a run's later half can be chosen; this one's second epoch still must.
    monkeypatch.setattr(trainer, "_SMALL_BATCHES", 1)
    options = "train", "data", "--out", "few", "--hidden", 4, "--batch-size", 4, "--lr", 1e-12
    assert hypervd(*options, "--epochs", 2).code == 0
    assert hypervd(*options, "--epochs", 5, "--resume").code == 0
    assert read_json(Path("few/result.json"))["chosen"]["epoch"] == 2


def test_an_extension_that_is_cut_short_at_any_move_goes_on(hypervd, monkeypatch):
    before, replace = contents(RUN), Path.replace
    for allowed in itertools.count():
        moves = itertools.count()

        def replace_or_stop(path, target, moves=moves, allowed=allowed):
            return replace(path, target) if next(moves) < allowed else interrupt()

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_or_stop)
            if hypervd(*RESUME, "--epochs", 3).code == 0:
                break
    assert contents(RUN / "epochs-2") == before and len(read_rows(RUN / "metrics.csv")) == 3


def test_a_refused_extension_changes_nothing(hypervd, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_train_epoch", interrupt)
        assert hypervd(*RESUME, "--epochs", 3).code == 130
    before = contents(RUN)
    assert "finish it with --resume alone" in hypervd(*RESUME, "--epochs", 4).error()
    assert "started with lr" in hypervd(*RESUME, "--epochs", 4, "--lr", 1).error()
    assert contents(RUN) == before
    (RUN / "last.pt").unlink()
    assert "more epochs need that file" in hypervd(*RESUME, "--epochs", 4).error()


def test_init_starts_from_the_weights_and_the_standardisation_of_a_run(hypervd):
    first = "--recipe", "tuned", "--min-steps", 1, "--epochs", 1, "--fps", 30
    assert hypervd("train", "data", "--out", "first", *TINY, *first).code == 0
    write_easy_videos(Path("new"), train=6, test=2, lengths=(2, 4), seed=1).joinpath(
        "manifest.csv"
    ).write_text(
        "video,split,label,visual\n" + "".join(f"v{i},train,{i % 2},v{i}.npy\n" for i in range(6))
    )
    assert hypervd(*TUNE, "--init", "first", "--lr", 1e-12, "--live", "--min-steps", 1).code == 0
    old, new = (Checkpoint.read(Path(name)) for name in ("first", "tuned"))
    torch.testing.assert_close(new.weights, old.weights)
    assert new.model.live and new.timing.fps == 30 and new.calibration != old.calibration
    assert set(new.normal_digests) > set(old.normal_digests)
    assert read_json(Path("tuned/run.json"))["settings"]["recipe"] == "tuned"


def test_init_is_remembered_by_a_run_that_dies_in_its_first_epoch(hypervd, monkeypatch):
    write_easy_videos(Path("new"), train=6, test=2, seed=1)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_train_epoch", interrupt)
        assert hypervd(*TUNE, "--init", RUN).code == 130
    assert hypervd(*TUNE, "--resume").code == 0
    assert hypervd(*TUNE, "--init", RUN, "--out", "unbroken").code == 0
    assert_same_weights(Path("tuned"), Path("unbroken"))
    assert not torch.equal(HyperVD.load("tuned").bias, HyperVD.load(RUN).bias)
    assert "was not started from" in hypervd(*TUNE, "--resume", "--init", "unbroken").error()
    shutil.rmtree(RUN)
    assert hypervd(*TUNE, "--resume", "--epochs", 2).code == 0


def test_init_refuses_what_does_not_fit(hypervd):
    write_easy_videos(Path("new"), train=6, test=2, width=20, lengths=(9, 14))
    assert "wrong widths" in hypervd(*TUNE, "--init", RUN).error()
    assert "has hidden 16, which --init" in hypervd(*TUNE, "--init", RUN, "--hidden", 8).error()
    assert "has model hypervd" in hypervd(*TUNE, "--init", RUN, "--model", "hlnet").error()
    assert "no such checkpoint" in hypervd(*TUNE, "--init", "missing").error()
    assert not Path("tuned").exists()


def test_a_run_keeps_its_extractor_and_refuses_another(hypervd):
    def record(digest):
        visual = {"name": "synthetic", "digest": digest}
        values = {"format_version": 1, "visual": visual, "audio": None, "crops": 1}
        Path("new/extractor.json").write_text(json.dumps(values))
        return values

    write_easy_videos(Path("new"), train=6, test=2, seed=1)
    first = record("one")
    assert hypervd(*TUNE, "--init", RUN).code == 0
    assert hypervd(*TUNE, "--resume", "--epochs", 2).code == 0
    assert Checkpoint.read(Path("tuned")).extractor == first
    record("two")
    assert "another extractor" in hypervd(*TUNE, "--resume", "--epochs", 2).error()
    assert "another extractor" in hypervd(*TUNE, "--init", "tuned", "--out", "other").error()
