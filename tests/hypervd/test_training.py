import json
import shutil
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from lorentzgnn_hypervd import HyperVD
from lorentzgnn_hypervd.data.loader import Clip
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.models.checkpoint import checksum
from lorentzgnn_hypervd.training import results, trainer
from lorentzgnn_hypervd.training.validation import inner_auc, splice
from tests.hypervd.helpers import (
    ONE_THREAD,
    TINY,
    RunsCode,
    assert_same_weights,
    command,
    read_rows,
    run_process,
)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def train(hypervd, data, out):
    """Repeats the `run` fixture's command, with more options."""
    return lambda *options: hypervd("train", data, "--out", out, "--epochs", 4, *TINY, *options)


def test_the_demo_learns_where_the_events_are(hypervd, tmp_path):
    outcome = hypervd("demo", "--out", tmp_path)
    assert "test set of synthetic data" in outcome.out and "training: 100%" in outcome.err
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")
    # Within the violent videos alone, knowing each video's label is worth nothing.
    lines = (tmp_path / "run/test_scores.csv").read_text().splitlines()
    (tmp_path / "violent.csv").write_text("\n".join(x for x in lines if "_label_A" not in x))
    options = (
        "--scores",
        tmp_path / "violent.csv",
        "--annotations",
        tmp_path / "data/annotations.txt",
    )
    assert json.loads(hypervd("evaluate", *options, "--json").out)["roc_auc"] > 0.9
    assert "already exists" in hypervd("demo", "--out", tmp_path).error()


def test_a_run_folder_says_how_it_was_made(run):
    record = json.loads((run / "run.json").read_text())
    assert record["format_version"] == 3 and record["versions"]["torch"]
    assert record["settings"]["seed"] == 0 and record["settings"]["hidden"] == 16
    assert sorted(name.endswith("_A") for name in record["validation"]) == [False, True]
    history = read_rows(run / "metrics.csv")
    best = max(history, key=lambda row: (float(row["val_blend"]), -float(row["val_loss"])))
    assert len(history) == 4
    assert json.loads((run / "result.json").read_text())["chosen"]["epoch"] == int(best["epoch"])
    assert (HyperVD.load(run).settings.visual_dim, HyperVD.load(run).settings.audio_dim) == (12, 4)


def test_held_out_and_test_videos_never_reach_training(train, out, monkeypatch):
    trained_on, tested = set(), []
    load, score = trainer.load_batches, results.score_videos

    def spy_on_training(videos, batches, **options):
        trained_on.update(videos[clip.video].name for batch in batches for (clip,) in batch)
        return load(videos, batches, **options)

    monkeypatch.setattr(trainer, "load_batches", spy_on_training)
    monkeypatch.setattr(results, "score_videos", lambda *a: tested.append(a) or score(*a))
    train("--no-test")
    assert not tested
    train("--resume")
    train("--resume")
    held = json.loads((out / "run.json").read_text())["validation"]
    assert len(tested) == 1 and len(trained_on) == 10
    assert trained_on.isdisjoint(held) and all(".train" in name for name in trained_on)


def test_spliced_videos_keep_their_normal_host_whole():
    videos = [Video(str(i), label=i % 2, snippets=length) for i, length in enumerate([1, 9, 40, 2])]
    for guest, (before, inserted, after) in zip([1, 3] * 64, splice(videos, seed=0), strict=True):
        host = videos[before.video]
        assert host.label == 0 and inserted.video == guest
        assert after == Clip(before.video, 0, before.stop, host.snippets, after.length)
        assert 0 <= inserted.start < inserted.stop <= videos[guest].snippets


def test_the_seed_decides_the_weights_and_workers_do_not(train, out, run):
    train("--workers", 1)
    assert_same_weights(out, run)
    shutil.rmtree(out)
    train("--seed", 1)
    with pytest.raises(AssertionError):
        assert_same_weights(out, run)


def test_a_run_is_never_overwritten(hypervd, train, out, own_data):
    train()
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert "--resume" in train().error()
    assert "was started with lr 0.0005, not 0.1" in train("--resume", "--lr", 0.1).error()
    for path in own_data.rglob("*train__#000*"):
        path.unlink()
    assert "other training data" in hypervd("train", own_data, "--out", out, "--resume").error()
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.usefixtures("study")
def test_resume_after_an_interruption_at_every_write(hypervd, out, monkeypatch):
    """Each attempt gets one write further than the last before it is cut short."""
    run, train = Path("run"), partial(hypervd, "train", "data", "--out", out, "--epochs", 2, *TINY)
    replace = Path.replace
    for allowed in range(100):
        writes = iter(range(allowed))

        def replace_or_stop(source, target, writes=writes):
            if next(writes, None) is None:
                raise KeyboardInterrupt
            return replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_or_stop)
            code = train().code
        assert train("--resume").code == 0
        assert_same_weights(out, run)
        assert (out / "test_scores.csv").read_bytes() == (run / "test_scores.csv").read_bytes()
        assert len(read_rows(out / "metrics.csv")) == 2
        shutil.rmtree(out)
        if code == 0:
            break
        assert code == 130
    assert allowed >= 8  # the record, two files each epoch, best.pt, the scores and the result


@pytest.mark.usefixtures("study")
def test_resume_after_kill(hypervd, out, tmp_path):
    options = "train", "data", "--epochs", 12, *TINY, "--out"
    with subprocess.Popen(
        command(*options, out), stderr=subprocess.DEVNULL, env=ONE_THREAD
    ) as child:
        while not (out / "last.pt").exists() and child.poll() is None:
            time.sleep(0.005)
        child.kill()
    assert child.returncode == -signal.SIGKILL and not (out / "result.json").exists()
    (out / ".last.pt.1.partial").write_bytes(b"cut short")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in the child: sums round differently on more threads
    assert hypervd("train", "data", "--out", out, "--resume", "--device", "cpu").code == 0
    hypervd(*options, tmp_path / "unbroken")
    torch.set_num_threads(threads)
    assert_same_weights(out, tmp_path / "unbroken")
    assert not list(out.glob("*.partial"))


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_epoch(train, out, monkeypatch):
    loss = HyperVD.loss
    factor = lambda: torch.nan if (out / "last.pt").exists() else 1  # noqa: E731
    monkeypatch.setattr(HyperVD, "loss", lambda *a, **k: loss(*a, **k) * factor())
    assert "not finite in epoch 2" in train().error()
    assert len(read_rows(out / "metrics.csv")) == 1
    assert_same_weights(out, out)  # both load, so both are finite


def test_a_run_that_diverges_ends_in_one_line(train):
    assert "not finite" in train("--lr", 1e30).error()


def test_the_tuned_recipe_ignores_the_scale_of_features(hypervd, data, own_data, tmp_path):
    for path in own_data.rglob("*.npy"):
        np.save(path, 64 * np.load(path))
    scores = []
    for name, source in (("plain", data), ("moved", own_data)):
        options = "--out", tmp_path / name, "--recipe", "tuned", "--epochs", 1, *TINY
        assert "10/10" in hypervd("train", source, *options).err  # 50 crops fill only 2 steps
        scores.append(
            [float(row["score"]) for row in read_rows(tmp_path / name / "test_scores.csv")]
        )
    assert scores[0] == pytest.approx(scores[1], rel=1e-3)


def test_two_processes_agree_with_one(hypervd, data, out, tmp_path):
    # 50 crops in batches of 7: the last step leaves one process with nothing to do.
    options = "train", data, "--epochs", 2, *TINY, "--batch-size", 7, "--shards", 3, "--out"
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    printed = run_process(command(*options, out, launcher=[*torchrun, "--nproc-per-node=2"]))
    assert printed.count("test set of") == 1
    hypervd(*options, tmp_path / "one")
    assert_same_weights(out, tmp_path / "one", atol=1e-5)
    two, one = (read_rows(folder / "test_scores.csv") for folder in (out, tmp_path / "one"))
    assert [row["video"] for row in two] == [row["video"] for row in one]
    assert [float(r["score"]) for r in two] == pytest.approx([float(r["score"]) for r in one], 1e-3)


def test_settings_come_from_the_recipe_then_a_file_then_flags(hypervd, train, data, out, tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text('recipe = "text"\nconvs = 3\nepochs = 9\nmax-snippets = 20\naudio = false\n')
    assert train("--config", file, "--precision", "bf16", "--tensorboard").code == 0
    settings = json.loads((out / "run.json").read_text())["settings"]
    assert [settings[name] for name in ("gate", "convs", "epochs")] == ["norm", 3, 4]
    assert HyperVD.load(out).settings.audio_dim == 0
    assert list((out / "tensorboard").glob("events.*"))
    hypervd("train", data, "--config", out / "run.json", "--out", tmp_path / "b", "--device", "cpu")
    assert_same_weights(out, tmp_path / "b")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch = 3", "unknown setting 'epoch'; did you mean 'epochs'?"),
        ("epochs = 2.5", "epochs must be a whole number"),
        ("lr = nan", "lr must be a number"),
        ('fusion = "sum"', "fusion must be one of detour"),
        ("epochs: 3", "line 1"),
    ],
)
def test_bad_settings_are_named(train, tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    error = train("--config", tmp_path / "s.toml").error()
    assert cause in error and "s.toml" in error


def test_bad_arguments_are_named(hypervd, train, out, xd):
    assert "--device cuda:99" in train("--device", "cuda:99").error()
    assert "dropout must be a number from 0 to 0.99" in train("--dropout", 1).error()
    assert "nowhere: no such file" in hypervd("train", "nowhere", "--out", out).error()
    assert "4 normal and 0 violent" in hypervd("train", xd / "features", "--out", out).error()


def test_bad_checkpoints_are_refused(hypervd, data, run, tmp_path):
    good, path = torch.load(run / "best.pt"), tmp_path / "x.pt"
    del good["checksum"]

    def signed(**changes):
        return {**good, **changes, "checksum": checksum(good | changes)}

    for content, cause in (
        ({**good, "weights": RunsCode(tmp_path / "ran")}, "pickled code"),
        (signed(format_version=4), "format version is 4"),
        (signed(weights={"bias": torch.tensor([torch.nan])}), "not finite"),
        (signed(model={**good["model"], "hidden": 5}), "the weights do not fit"),
        ({"something": torch.ones(1)}, "not a HyperVD checkpoint"),
        ((run / "best.pt").read_bytes()[:999], "truncated"),
        (b"", "truncated"),
        (b"hello, world", "not a checkpoint"),
    ):
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
        error = hypervd("evaluate", data, "--checkpoint", path).error()
        assert cause in error and str(path) in error
    assert not (tmp_path / "ran").exists()


def test_features_of_another_width_are_refused(hypervd, data, xd, out):
    outcome = hypervd("predict", data, "--checkpoint", xd / "hypervd_pretrained.pkl", "--out", out)
    assert "visual 12 and audio 4, but the checkpoint takes 1024 and 128" in outcome.error()


def test_the_inner_auc_rewards_finding_the_event_and_not_the_scene():
    scenes = [np.full(32, level) for level in (0.0, 5.0, 9.0)]
    event = np.r_[np.zeros(10), np.ones(14), np.zeros(8)]
    assert inner_auc(scenes) == inner_auc([np.arange(2.0)]) == 0.5
    assert inner_auc([event] * 3) == 0.75 > inner_auc([scene + event for scene in scenes]) > 0.5
