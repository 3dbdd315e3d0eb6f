"""No result goes stale, is replaced unasked, or is lost to damage or a full disk."""

import errno
import json
import os
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lorentzgnn_hypervd import HyperVD, InputError
from lorentzgnn_hypervd.models.checkpoint import Checkpoint, checksum
from lorentzgnn_hypervd.outputs import sole_writer, write_together
from lorentzgnn_hypervd.training.trainer import Trainer
from tests.hypervd.helpers import (
    TINY,
    assert_same_weights,
    contents,
    edit,
    flip_a_weight,
    read_json,
    read_rows,
)

pytestmark = pytest.mark.usefixtures("study")
RUN, MANIFEST = Path("run"), Path("data/manifest.csv")
RESUME = "train", "data", "--out", RUN, "--resume", "--device", "cpu"
PREDICT = "predict", "data", "--checkpoint", RUN, "--out", "out"
ABLATE = "ablate", "data", "--out", "out", *TINY, "--epochs", 1, "--seeds", 0, "--tables"


def change_labels():
    *rows, last = MANIFEST.read_text().splitlines()
    MANIFEST.write_text("\n".join([*rows, last.rpartition(",")[0] + ",1 100"]))


def change_one_value(name):
    features = np.load(f"data/{name}.npy")
    features[1, 3] += 1
    np.save(f"data/{name}.npy", features)


@pytest.mark.parametrize(
    ("change", "subject"),
    [
        (change_labels, "test labels"),
        (lambda: edit(MANIFEST, "v6,test,0,v6.npy,\n", ""), "test videos"),
        (lambda: change_one_value("v6"), "test videos"),
    ],
    ids=["labels", "rows", "features"],
)
def test_a_figure_is_tied_to_its_test_data(hypervd, change, subject):
    change()
    before = contents(RUN)
    assert f"came from other {subject}" in hypervd(*RESUME).error()
    assert "test s" not in hypervd(*RESUME, "--no-test").out
    assert contents(RUN) == before
    truth = json.loads(hypervd("evaluate", "data", "--checkpoint", RUN, "--json").out)
    assert f"AP {100 * truth['ap']:.2f}%" in hypervd(*RESUME, "--overwrite").out
    assert read_json(RUN / "result.json")["test"] == truth


def test_a_run_is_tied_to_the_values_that_it_trained_on(hypervd):
    change_one_value("v0")
    assert "other training data" in hypervd(*RESUME, "--overwrite").error()


def test_the_same_data_in_another_order_and_type_changes_nothing(hypervd):
    header, *rows = MANIFEST.read_text().splitlines()
    MANIFEST.write_text("\n".join([header, *reversed(rows)]))
    for path in Path("data").glob("*.npy"):
        np.save(path, np.asfortranarray(np.load(path), float))
    before = contents(RUN)
    assert hypervd(*RESUME).code == 0 and contents(RUN) == before


def test_labels_that_come_later_give_the_figure(hypervd):
    expected, labelled = read_json(RUN / "result.json")["test"], MANIFEST.read_text()
    edit(MANIFEST, "intervals", "notes")
    assert "were not evaluated" in hypervd(*RESUME, "--overwrite").out
    MANIFEST.write_text(labelled)
    assert hypervd(*RESUME).code == 0 and read_json(RUN / "result.json")["test"] == expected


def test_ablate_merges_its_tables_and_never_shows_a_stale_one(hypervd):
    results = Path("out/results.csv")
    assert hypervd(*ABLATE, "depth").code == 0
    depth = read_rows(results)
    printed = hypervd(*ABLATE, "branches").out
    assert "## Depth" in printed and "## Branches" in printed
    assert len(read_rows(results)) == 6 and read_rows(results)[3:] == depth
    assert "started with lr" in hypervd(*ABLATE, "depth", "--seeds", 1, "--lr", 1).error()

    change_labels()
    before = contents(Path("out"))
    assert "came from other test labels" in hypervd(*ABLATE, "branches").error()
    assert contents(Path("out")) == before
    assert hypervd(*ABLATE, "branches", "--overwrite").code == 0
    deepest = "--checkpoint", "out/runs/convs-5/seed-0", "--json"
    truth = json.loads(hypervd("evaluate", "data", *deepest).out)["ap"]
    assert float(read_rows(results)[-1]["ap_mean"]) == truth != float(depth[-1]["ap_mean"])

    shutil.rmtree("out/runs/convs-5")
    assert "the runs behind this row are gone" in hypervd(*ABLATE, "branches").error()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (PREDICT, "scores.csv"),
        (PREDICT, "events.csv"),
        (("report", *PREDICT[1:]), "report.html"),
        ((*ABLATE, "depth"), "results.md"),
    ],
)
def test_no_command_overwrites_unasked(hypervd, command, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    error = hypervd(*command).error()
    assert name in error and "--overwrite" in error
    assert contents(Path("out")) == {Path(name): b"mine"}


def test_overwrite_replaces_all_of_a_prediction_but_never_a_run(hypervd):
    hypervd(*PREDICT, "--skip-bad")
    assert hypervd(*PREDICT, "--split", "test", "--overwrite").code == 0
    assert sorted(os.listdir("out")) == ["events.csv", "scores.csv"]
    assert len({row["video"] for row in read_rows("out/scores.csv")}) == 6
    assert "already exists" in hypervd("train", "data", "--out", RUN, "--overwrite").error()
    assert "is a file" in hypervd(*PREDICT[:-1], "out/scores.csv/below").error()


def test_a_file_that_appears_during_the_work_is_kept():
    refused = pytest.raises(InputError, match="already exists")
    with refused, write_together(Path("out"), overwrite=False) as folder:
        (folder / "a").write_text("ours")
        Path("out/a").write_text("theirs")
    assert contents(Path("out")) == {Path("a"): b"theirs"}


def test_a_run_has_one_writer(hypervd, monkeypatch):
    second, save = [], Trainer._save

    def save_and_intrude(trainer, checkpoint):
        save(trainer, checkpoint)
        second.append(hypervd("train", "data", "--out", "new", "--resume"))

    monkeypatch.setattr(Trainer, "_save", save_and_intrude)
    assert hypervd("train", "data", "--out", "new", "--epochs", 2, *TINY).code == 0
    assert ["new: is in use" in outcome.error() for outcome in second] == [True, True]
    assert_same_weights(Path("new"), RUN)
    with sole_writer(Path("out")):
        assert "out: is in use" in hypervd(*ABLATE, "depth").error()


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("damage", [cut_short, Path.unlink])
@pytest.mark.parametrize("name", ["best.pt", "metrics.csv", "test_scores.csv", "result.json"])
def test_resume_restores_a_damaged_file(hypervd, name, damage):
    before = shutil.copytree(RUN, Path("before"))
    damage(RUN / name)
    assert hypervd(*RESUME).code == 0
    assert_same_weights(RUN, before)
    assert HyperVD.load(RUN).calibration == HyperVD.load(before).calibration
    assert name == "best.pt" or contents(RUN) == contents(before)


@pytest.mark.parametrize("damage", [flip_a_weight, Path.unlink])
def test_only_a_finished_run_can_do_without_its_last_checkpoint(hypervd, damage):
    damage(RUN / "last.pt")
    before = contents(RUN)
    assert "test set" in hypervd(*RESUME).out and contents(RUN) == before
    lines = (RUN / "metrics.csv").read_text().splitlines()
    (RUN / "metrics.csv").write_text("\n".join(lines[:-1]))
    assert "last.pt" in hypervd(*RESUME).error()
    assert (RUN / "best.pt").read_bytes() == before[Path("best.pt")]


def test_a_flipped_weight_is_refused_by_name(hypervd):
    flip_a_weight(RUN / "best.pt")
    error = hypervd(*PREDICT).error()
    assert "run/best.pt: is damaged" in error and "--resume" in error


def test_a_flipped_weight_among_the_released_ones_is_refused(xd):
    path = Path(shutil.copyfile(xd / "hypervd_pretrained.pkl", "released.pkl"))
    flip_a_weight(path, "conv1d2.bias")
    with pytest.raises(InputError, match="released.pkl: is damaged"):
        HyperVD.load(path)


@given(st.randoms(use_true_random=True))
def test_no_flipped_bit_changes_a_checkpoint_unnoticed(random):
    stored, path = bytearray((RUN / "best.pt").read_bytes()), Path("flipped.pt")
    stored[random.randrange(len(stored))] ^= 1 << random.randrange(8)
    path.write_bytes(stored)
    try:
        found = Checkpoint.read(path)
    except InputError as error:
        assert str(error).startswith("flipped.pt: ")
    else:  # the bit was padding
        whole = Checkpoint.read(RUN)
        torch.testing.assert_close(found.weights, whole.weights, rtol=0, atol=0)
        assert (found.model, found.calibration) == (whole.model, whole.calibration)


def test_a_state_dict_may_hold_tensors_of_any_type():
    checkpoint = Checkpoint.read(RUN)
    types = torch.uint8, torch.int64, torch.bool, torch.bfloat16, torch.float64
    for shape in (), (0,), (2, 3):
        checkpoint.weights |= {f"{t}{shape}": torch.ones((), dtype=t).expand(shape) for t in types}
    checkpoint.write()
    torch.testing.assert_close(Checkpoint.read(RUN).weights, checkpoint.weights)
    assert checksum(torch.zeros(2, dtype=torch.int32)) != checksum(torch.zeros(2))


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="limits the size of files")
def test_a_full_disk_gives_one_line_and_keeps_the_last_epoch(hypervd, monkeypatch):
    import resource

    limits, save = resource.getrlimit(resource.RLIMIT_FSIZE), Trainer._save

    def save_with_little_room(trainer, checkpoint):
        if len(trainer.history) == 2:
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
        try:
            save(trainer, checkpoint)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    train = "train", "data", "--out", "new", "--epochs", 2, *TINY
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_save", save_with_little_room)
        error = hypervd(*train).error()
    assert f"new: {os.strerror(errno.EFBIG)}" in error and "--resume" in error
    assert len(Checkpoint.read(Path("new/last.pt")).progress["history"]) == 1
    assert hypervd(*train, "--resume").code == 0
    assert_same_weights(Path("new"), RUN)


def test_a_full_disk_under_tensorboards_thread_gives_one_line(hypervd, monkeypatch):
    from tensorboard.summary.writer.record_writer import RecordWriter

    def write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(RecordWriter, "write", write)
    monkeypatch.setattr(threading, "excepthook", threading.__excepthook__)
    outcome = hypervd("train", "data", "--out", "new", "--epochs", 2, *TINY, "--tensorboard")
    assert "new: No space left" in outcome.error()


def test_a_full_disk_never_leaves_new_scores_beside_old_events(hypervd, monkeypatch):
    hypervd(*PREDICT)
    before, room = contents(Path("out")), iter([True, False])

    def fsync(_):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert "out: No space left" in hypervd(*PREDICT, "--split", "test", "--overwrite").error()
    assert contents(Path("out")) == before
