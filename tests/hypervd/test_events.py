"""The choice of the epoch, calibration and thresholds."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from lorentzgnn_hypervd import HyperVD
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.evaluation.scores import find_events
from lorentzgnn_hypervd.models.calibration import Calibration, FalseAlarms
from lorentzgnn_hypervd.settings import TrainSettings
from lorentzgnn_hypervd.training.trainer import epoch_shape
from lorentzgnn_hypervd.training.validation import choose_epoch
from tests.hypervd.helpers import TINY, read_json, read_rows, read_scores, write_easy_videos

PREDICT = "predict", "data", "--checkpoint", "run", "--overwrite", "--out", "out"
SEEDS = st.integers(0, 2**32 - 1)


def test_the_default_recipe_finds_the_events_in_40_easy_videos(hypervd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_easy_videos(Path("data"), train=40, test=20, width=64)
    # For speed alone: fewer epochs, in one shard.
    assert hypervd("train", "data", "--out", "run", "--epochs", 24, "--shards", 1).code == 0
    result = read_json(Path("run/result.json"))
    assert result["chosen"]["epoch"] > 12 and result["test"]["roc_auc"] > 0.9
    hypervd(*PREDICT, "--split", "test")
    labels = [int(name[1:]) % 2 for name in {row["video"] for row in read_rows("out/events.csv")}]
    assert labels.count(1) >= 9 and labels.count(0) <= 1


def test_only_little_data_gets_smaller_batches():
    # 40 videos, 40 with five crops, UCF-Crime and XD-Violence, less the held-out tenth.
    shapes = [epoch_shape(samples, TrainSettings()) for samples in (2, 36, 180, 1449, 17_790)]
    assert shapes == [(80, 8), (4, 8), (1, 9), (1, 128), (1, 128)]


def test_a_few_videos_cannot_choose_an_early_epoch_by_luck():
    measures = [(1, 0.9), (0.5, 0.2), (0.9, 0.6), (0.8, 0.8), (0.8, 0.7)]
    history = [
        {"epoch": epoch, "val_ap": ap, "val_blend": blend, "val_loss": epoch}
        for epoch, (ap, blend) in enumerate(measures, start=1)
    ]

    def chosen(videos, done=5, **settings):
        held = [Video(str(i), label=i % 2) for i in range(videos)]
        return choose_epoch(history[:done], TrainSettings(epochs=5, **settings), held)["epoch"]

    assert [chosen(4, done) for done in range(1, 6)] == [1, 2, 3, 4, 4]
    assert (chosen(39, select="ap"), chosen(4, select="last"), chosen(40)) == (3, 5, 1)


def held_out(seed, shift=0.0, lift=3.0, count=6):
    """Logits of three crops. The violent videos have one snippet lifted."""
    rng, logits = np.random.default_rng(seed), {}
    for index in range(count):
        video = Video(str(index), label=index % 2, snippets=9)
        logits[video] = shift + 0.3 * rng.normal(size=(3, 9))
        logits[video][:, 4] += lift * video.label
    return logits


@given(SEEDS, st.floats(-300, 300), st.integers(2, 9))
def test_the_threshold_parts_the_labels_wherever_the_logits_lie(seed, shift, count):
    logits = held_out(seed, shift, count=count)
    calibration = Calibration.fit(logits)
    for video, z in logits.items():
        assert len(find_events(video, calibration.scores(z), calibration.threshold)) == video.label


@given(SEEDS, st.sampled_from([3, 0, -3]))
def test_calibration_keeps_the_order_even_if_validation_is_useless(seed, lift):
    calibration = Calibration.fit(held_out(seed, -30, lift))
    logits = np.random.default_rng(seed).uniform(-80, 20, size=(5, 200))
    plain = expit(logits).mean(axis=0)
    rises = np.diff(calibration.scores(logits)[plain.argsort()])
    distinct = np.diff(np.sort(plain)) > 1e-8 * np.sort(plain)[1:]
    assert (rises[distinct] > 0).all() and (rises > -1e-15).all()


def test_constant_logits_can_be_calibrated():
    calibration = Calibration.fit({video: 0 * z for video, z in held_out(0).items()})
    assert calibration.scores(np.zeros((1, 1))) == pytest.approx(0.5, abs=1e-3)


@given(
    st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=12), min_size=1), st.integers(1, 9)
)
def test_the_threshold_is_the_lowest_that_keeps_below_the_count(tenths, count):
    scores = {Video("v", snippets=len(row)): np.array(row) / 10 for row in tenths}
    alarms = FalseAlarms.of(scores)
    threshold = alarms.threshold((count + 0.5) / alarms.hours)

    def events(level):
        return sum(len(find_events(*item, level)) for item in scores.items())

    counts = {level / 10: events(level / 10) for level in range(1, 10)}
    assert all(found < count for level, found in counts.items() if level >= threshold)
    assert counts[round(threshold, 1)] >= min(count, max(counts.values()))


def test_new_footage_raises_about_the_rate_that_was_asked_for():
    rng, hour = np.random.default_rng(0), 5400
    video = Video("v", snippets=50 * hour)
    known, new = ({video: expit(rng.normal(size=video.snippets))} for _ in range(2))
    threshold = FalseAlarms.of(known).threshold(4)
    assert len(find_events(*new.popitem(), threshold)) / 50 == pytest.approx(4, rel=0.2)


def test_too_little_footage_never_lowers_the_threshold():
    calibration = dataclasses.replace(Calibration.fit(held_out(0)), false_alarms_per_hour=1)
    assert calibration.threshold == 0.5
    assert "0.3 minutes of normal video cannot show 1 false" in calibration.shortfall()


@pytest.mark.usefixtures("study")
def test_calibration_changes_no_figure_and_python_gives_the_same_scores(hypervd):
    hypervd("train", "data", "--out", "plain", "--epochs", 2, *TINY, "--no-calibrate")
    plain = json.loads(hypervd("evaluate", "data", "--checkpoint", "plain", "--json").out)
    assert read_json(Path("run/result.json"))["test"] == plain

    hypervd(*PREDICT)
    model, visual = HyperVD.load("run"), torch.from_numpy(np.load("data/v0.npy"))
    logits = model(visual, None, torch.tensor([0, len(visual)]))
    np.testing.assert_allclose(model.scores(logits), read_scores(Path("out"))["v0"], rtol=1e-3)
    torch.testing.assert_close(HyperVD.load("plain").scores(logits), logits.double().sigmoid())
    assert model.event_threshold == read_json(Path("run/result.json"))["event_threshold"] == 0.5


@pytest.mark.usefixtures("study")
def test_false_alarms_are_counted_on_the_validation_videos_or_on_others(hypervd):
    def alarms_in(names, count, *options):
        seconds = sum(len(np.load(f"data/{name}.npy")) for name in names) * 16 / 24
        rate = 3600 * (count + 0.5) / seconds
        outcome = hypervd(*PREDICT, "--false-alarms-per-hour", rate, *options)
        assert "warning" not in outcome.err
        return sum(row["video"] in names for row in read_rows("out/events.csv"))

    held_normal = read_json(Path("run/run.json"))["validation"][:1]
    assert [alarms_in(held_normal, count) for count in (1, 2)] == [0, 1]
    # Of the data's normal videos, those that were trained on and the test split do not count.
    assert alarms_in(held_normal, 2, "--normal-videos", "data") == 1
    Path("other.csv").write_text("video,visual\nv6,data/v6.npy\nv8,data/v8.npy\nv10,data/v10.npy")
    assert alarms_in(["v6", "v8", "v10"], 4, "--normal-videos", "other.csv") == 3
    assert "cannot show 1 false alarms" in hypervd(*PREDICT, "--false-alarms-per-hour", 1).err
    assert "needs --false-alarms" in hypervd(*PREDICT, "--normal-videos", "data").error()

    asked = hypervd(*PREDICT, "--false-alarms-per-hour", 2000).out
    options = "--epochs", 2, *TINY, "--false-alarms-per-hour", 2000
    hypervd("train", "data", "--out", "stored", *options)
    assert hypervd(*PREDICT, "--checkpoint", "stored").out == asked != hypervd(*PREDICT).out


def test_the_released_weights_take_their_threshold_from_the_datas_normal_videos(
    hypervd, xd, tmp_path
):
    options = "--checkpoint", xd / "hypervd_pretrained.pkl", "--out", tmp_path, "--split", "train"
    hypervd("predict", xd / "features", *options, "--false-alarms-per-hour", 60)
    minutes = len(read_rows(tmp_path / "scores.csv")) * 16 / 24 / 60
    assert len(read_rows(tmp_path / "events.csv")) == int(minutes) - 1 > 0
