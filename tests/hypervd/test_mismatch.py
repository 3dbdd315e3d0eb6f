"""Features on another scale or with other axes, and `predict --skip-bad`."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lorentzgnn_hypervd.data import checks, loader
from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.checks import file_faults
from lorentzgnn_hypervd.data.video import Video
from tests.hypervd.helpers import TINY, edit, read_rows, read_scores, write_easy_videos

pytestmark = pytest.mark.usefixtures("study")
PREDICT = "predict", "data", "--checkpoint", "run", "--out"
TRAIN = "train", "data", *TINY, "--epochs", 1, "--out"


def rewrite(numbers, change):
    for number in numbers:
        np.save(f"data/v{number}.npy", change(np.load(f"data/v{number}.npy")))


@pytest.mark.parametrize("factor", [0.01, 0.2, 255])
def test_another_scale_is_refused_with_both_scales(hypervd, factor):
    rewrite(range(12), lambda x: factor * x)
    for command in "predict", "evaluate", "report":
        out = [] if command == "evaluate" else ["--out", "out"]
        error = hypervd(command, "data", "--checkpoint", "run", *out).error()
        found, trained = error.split("norm near ")[1].split(" in training")[0].split(", against ")
        assert float(found) / float(trained) == pytest.approx(factor, rel=0.4)
    assert "another scale" in hypervd("check", "data", "--checkpoint", "run").out
    assert hypervd(*PREDICT, "out", "--any-scale").code == 0


def test_many_videos_show_a_change_that_one_would_not(hypervd):
    rewrite(range(12), lambda x: x / 3)
    assert "manifest.csv: the visual features are on another" in hypervd(*PREDICT, "out").error()


@pytest.mark.parametrize("numbers", [[0], [7], range(6, 12)], ids=["train", "test", "test split"])
def test_mixed_scales_are_refused_before_training(hypervd, numbers):
    rewrite(numbers, lambda x: x / 100)
    assert "another scale" in hypervd(*TRAIN, "new").error() and not Path("new").exists()
    assert f"v{numbers[0]}.npy: the visual" in hypervd("check", "data").out


def test_a_loud_event_and_padding_are_no_change_of_scale(hypervd):
    rewrite([7], lambda x: np.concatenate([x[:2], 50 * x[2:]]))
    rewrite([8], lambda x: np.concatenate([x[:2], 0 * x[2:]]))
    assert hypervd(*PREDICT, "out").code == 0


@pytest.mark.parametrize(("stream", "folder"), [("visual", "i3d"), ("audio", "vggish")])
def test_the_released_weights_know_their_scale(hypervd, xd, stream, folder):
    source = next((xd / "features/vggish-features/train").iterdir())
    files = {
        "vggish": source,
        "i3d": xd / "features/i3d-features/RGB" / source.name.replace("vggish", "0"),
    }
    for name, path in files.items():
        np.save(f"{name}.npy", np.load(path) / (100 if name == folder else 1))
    Path("m.csv").write_text("video,visual,audio\nv,i3d.npy,vggish.npy")
    outcome = hypervd("check", "m.csv", "--checkpoint", xd / "hypervd_pretrained.pkl")
    assert f"{folder}.npy: the {stream} features are on another scale" in outcome.out


def doubted(shapes, audio=None, **options):
    """The numbers of the files whose axes are questioned."""
    videos = []
    for number, shape in enumerate(shapes):
        np.save(f"{number}.npy", np.ones(shape, np.int8))
        videos.append(Video(str(number), visual_files=(Path(f"{number}.npy"),)))
        if audio:
            np.save("audio.npy", np.ones((audio, 2)))
            videos[-1].audio_file = Path("audio.npy")
    faults = file_faults(Catalog(Path(), videos), **options)
    assert all("axes" in causes[0] for causes in faults.values())
    return [int(video.name) for video in faults]


@pytest.mark.parametrize(
    ("shapes", "options", "expected"),
    [
        ([(10, 6, 8)], {}, [0]),
        ([(10, 6, 8)] * 2, {}, [0, 1]),
        ([(10, 6, 8)], {"audio": 6}, [0]),
        ([(10, 6, 8)], {"audio": 10}, []),
        ([(10, 6, 8)], {"axes": "snippets-first"}, []),
        ([(10, 6, 8), (10, 30, 8), (10, 5, 8)], {"crops": 5}, [0, 1, 2]),
        ([(30, 10, 8), (10, 6, 8), (7, 10, 8)], {}, [1]),
        ([(10, 5, 8)], {}, [0]),
        ([(10, 5, 8)], {"crops": 5}, []),
        ([(10, 5, 8), (11, 5, 8)], {}, []),
        ([(3, 2, 8)], {"crops": 3}, [0]),
        ([(1, 6, 8)], {}, [0]),
        ([(32, 10, 8), (40, 5, 8), (9, 8)], {}, []),
        ([(30, 8), (8, 31), (32, 8)], {}, [1]),
        ([(8, 30), (8, 31), (8, 32)], {}, [0, 1, 2]),
        ([(8, 30)], {"widths": (8, 0)}, [0]),
        ([(1024, 32)] * 2, {}, [0, 1]),
        ([(1024, 32)] * 2, {"widths": (32, 0)}, []),
    ],
    ids=str,
)
def test_axes_in_doubt_are_named(shapes, options, expected):
    assert doubted(shapes, **options) == expected


@given(st.sampled_from([2, 3, 5, 10]), st.sets(st.integers(1, 25), min_size=2, max_size=4))
def test_videos_of_different_lengths_settle_their_axes(crops, lengths):
    assert doubted([(length, crops, 30) for length in lengths]) == []
    assert doubted([(crops, length, 30) for length in lengths])


def test_crops_first_gives_the_same_run_and_scores(hypervd):
    shutil.rmtree("data")
    write_easy_videos(Path("data"), train=4, test=2, lengths=(5, 9), crops=[10])
    hypervd(*TRAIN, "usual")
    hypervd("predict", "data", "--checkpoint", "usual", "--out", "expected")
    rewrite(range(6), lambda x: x.swapaxes(0, 1))
    assert "may be [crops, T, D]" in hypervd(*TRAIN, "swapped").error()
    assert hypervd(*TRAIN, "swapped", "--axes", "crops-first").code == 0
    predict = "predict", "data", "--checkpoint", "swapped", "--out", "found"
    assert "--axes crops-first" in hypervd(*predict).error()
    hypervd(*predict, "--axes", "crops-first")
    assert read_rows("found/scores.csv") == read_rows("expected/scores.csv")


@pytest.mark.parametrize("small", [True, False])
def test_skip_bad_scores_the_good_videos_and_lists_the_others(hypervd, monkeypatch, small):
    hypervd(*PREDICT, "all")
    monkeypatch.setattr(checks, "SMALL_DATA_BYTES", 2**29 * small)
    Path("data/v0.npy").unlink()
    rewrite([1], lambda x: x * np.nan)
    rewrite([2], lambda x: x / 100)
    rewrite([3], lambda x: np.ones((8, 20)))
    rewrite(range(4, 9), lambda x: np.ones((20, 5)))  # most files, yet the wrong width
    edit(Path("data/manifest.csv"), "v9,test,1", "v9,test,perhaps")
    causes = {"v0": "missing", "v1": "NaN", "v2": "scale", "v3": "axes", "v4": "wrong width, 5"}

    assert hypervd(*PREDICT, "out").error() and not Path("out").exists()
    outcome = hypervd(*PREDICT, "out", "--skip-bad", "--workers", 0)
    listed = {row["video"]: row["cause"] for row in read_rows("out/skipped.csv")}
    assert outcome.code == 0 and len(listed) == 10 and "line 11: unknown label" in listed[""]
    for name, cause in causes.items():
        assert cause in listed[name] and listed[name] in outcome.err
    expected = {name: read_scores(Path("all"))[name] for name in ("v10", "v11")}
    torch.testing.assert_close(read_scores(Path("out")), expected, rtol=1e-3, atol=1e-6)


def test_skip_bad_lists_an_output_that_is_not_finite_and_needs_one_good_video(hypervd):
    rewrite([3], lambda x: np.full_like(x, 3e38))
    assert hypervd(*PREDICT, "out", "--skip-bad", "--any-scale").code == 0
    assert [row["video"] for row in read_rows("out/skipped.csv")] == ["v3"]
    rewrite(range(12), lambda x: x * np.nan)
    assert "no video can be scored" in hypervd(*PREDICT, "none", "--skip-bad").error()


@pytest.mark.parametrize(("free", "workers"), [(100, 0), (10**9, 2)])
def test_workers_start_only_if_shared_memory_has_room(hypervd, monkeypatch, free, workers):
    started, data_loader = [], loader.DataLoader

    def spy(*args, num_workers, multiprocessing_context, **options):
        started.append(num_workers)
        return data_loader(*args, **options)

    monkeypatch.setattr(loader, "DataLoader", spy)
    monkeypatch.setattr(checks, "SMALL_DATA_BYTES", 0)
    monkeypatch.setattr(loader, "_SHARED_MEMORY", Path())
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    rewrite([3], lambda x: x * np.nan)  # which only the loader finds in large data
    assert "v3.npy: NaN" in hypervd(*PREDICT, "out").error() and started == [workers]
