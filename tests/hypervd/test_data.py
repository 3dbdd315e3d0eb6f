import shutil

import numpy as np
import pytest
import torch

from lorentzgnn_hypervd import HyperVD, InputError
from lorentzgnn_hypervd.data import checks
from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.loader import Clip
from lorentzgnn_hypervd.errors import Problems
from lorentzgnn_hypervd.settings import Timing
from tests.hypervd.helpers import TINY, RunsCode, read_rows, read_scores
from tests.hypervd.stand_in import file_of

NORMAL, VIOLENT = "synthetic.train__#000_label_A", "synthetic.train__#001_label_B1-0-0"


@pytest.fixture
def predict(hypervd, run, tmp_path):
    def scores_of(source, *options):
        outcome = hypervd(
            "predict",
            source,
            "--checkpoint",
            run,
            "--out",
            tmp_path / "out",
            "--overwrite",
            *options,
        )
        assert outcome.code == 0, outcome.err
        return read_scores(tmp_path / "out")

    return scores_of


def rewrite(root, change, pattern="*.npy"):
    for path in root.rglob(pattern):
        np.save(path, change(np.load(path)))


def rename_streams(root):
    (root / "i3d-features").rename(root / "visual")
    (root / "vggish-features").rename(root / "audio")


def double_folders(root):
    for folder in list(root.glob("*-features/*")):
        moved = folder.rename(root / "moved")
        folder.mkdir()
        moved.rename(folder / folder.name)


def add_flow_and_litter(root):
    for rgb, flow in (("RGB", "Flow"), ("RGBTest", "FlowTest")):
        copy = shutil.copytree(root / "i3d-features" / rgb, root / "i3d-features" / flow)
        rewrite(copy, np.zeros_like)
    (root / f"i3d-features/RGB/._{NORMAL}__0.npy").write_bytes(b"macOS")


def lengthen_visual(root):
    rewrite(root / "i3d-features", lambda x: np.concatenate([x, x[:1]]))


def stack_crops(root):
    for first in list(root.rglob("*__0.npy")):
        crops = [first.with_name(first.name.replace("__0.", f"__{i}.")) for i in range(5)]
        np.save(str(first).replace("__0.", "."), np.stack([np.load(p) for p in crops], axis=1))
        for path in crops:
            path.unlink()


def to_float64(root):
    rewrite(root, lambda x: np.asfortranarray(x.astype(">f8")))


@pytest.mark.parametrize(
    "change",
    [rename_streams, double_folders, add_flow_and_litter, lengthen_visual, stack_crops, to_float64],
)
def test_every_layout_gives_the_same_scores(predict, data, own_data, change):
    change(own_data)
    np.testing.assert_equal(predict(own_data), predict(data))


def test_float16_features_give_nearly_the_same_scores(predict, data, own_data):
    rewrite(own_data, lambda x: x.astype(np.float16))
    np.testing.assert_allclose(predict(own_data)[NORMAL], predict(data)[NORMAL], rtol=0.05)


def test_crops_are_averaged_and_joined_by_name(predict, run, tmp_path):
    model, expected = HyperVD.load(run), {}
    for name, length in (("b", 3), ("a", 2)):
        visual, audio = torch.rand(5, length, 12), torch.rand(length, 4)
        for part in (3, "vggish", 0, 4, 1, 2):
            path = file_of(tmp_path / "two", "test", name, part)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, audio if part == "vggish" else visual[part])
        logits = torch.stack([model(crop, audio, torch.tensor([0, length])) for crop in visual])
        expected[name] = model.scores(logits)
    scores = predict(tmp_path / "two")  # the names carry no labels
    for name in expected:
        np.testing.assert_allclose(scores[name], expected[name], rtol=1e-3)
    rows = read_rows(tmp_path / "out/scores.csv")
    assert list(rows[0]) == ["video", "snippet", "start_s", "end_s", "score"]
    frames = 24 * sum(float(row["end_s"]) - float(row["start_s"]) for row in rows)
    assert frames == pytest.approx(80)


def test_split_timing_and_events(predict, data, tmp_path):
    options = "--split", "test", "--snippet-frames", 60, "--fps", 30, "--event-threshold", 0
    scores = predict(data, *options)
    assert len(scores) == 4
    events = read_rows(tmp_path / "out/events.csv")
    assert [list(event.values()) for event in events] == [
        [name, "0.0", str(2.0 * len(values)), str(values.max())] for name, values in scores.items()
    ]


def test_real_videos_get_the_authors_scores(hypervd, xd, tmp_path):
    weights = xd / "hypervd_pretrained.pkl"
    assert hypervd("predict", xd / "features", "--checkpoint", weights, "--out", tmp_path).code == 0
    scores, logits = read_scores(tmp_path), np.load(xd / "hypervd_logits.npz")
    assert len(scores) == 8
    for name, values in scores.items():
        np.testing.assert_allclose(values, (1 / (1 + np.exp(-logits[name]))).mean(0), rtol=1e-2)


def test_long_training_videos_are_thinned_evenly():
    assert Clip(0, 0, start=0, stop=10, length=4).rows().tolist() == [0, 3, 6, 9]
    assert Clip(0, 0, start=0, stop=6, length=4).rows().tolist() == [0, 1, 3, 5]


FAULTS = {
    "the file is missing": lambda path: path.unlink(),
    "the file is empty": lambda path: path.write_bytes(b""),
    "truncated, at": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "truncated in its header": lambda path: path.write_bytes(path.read_bytes()[:20]),
    "NaN or infinite values, first in row 0": lambda path: np.save(path, np.load(path) * np.nan),
    "wrong width, 3": lambda path: np.save(path, np.load(path)[:, :3]),
    "streams of different lengths: 7 snippets": lambda path: np.save(path, np.load(path)[:7]),
    "the array is empty": lambda path: np.save(path, np.load(path)[:0]),
    "neither [T, D]": lambda path: np.save(path, np.load(path)[0]),
    "must be [T, crops, D]": lambda path: np.save(path, np.stack([np.load(path)] * 5)),
    "the limit is 1,000,000": lambda path: np.save(path, np.zeros((1_000_001, 1), np.int8)),
    "pickled": lambda path: np.save(path, np.array([[RunsCode(path.parent / "ran")]])),
}


@pytest.mark.parametrize("part", [4, "vggish"])
@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_is_named_before_training(hypervd, own_data, tmp_path, cause, part):
    path = file_of(own_data, "train", VIOLENT, part)
    FAULTS[cause](path)
    error = hypervd("train", own_data, "--out", tmp_path / "run", *TINY).error()
    assert cause in error and str(path) in error
    assert not (tmp_path / "run").exists() and not (path.parent / "ran").exists()


def test_streams_of_different_lengths_give_both(hypervd, tmp_path):
    np.save(tmp_path / "v.npy", np.ones((112, 1024)))
    np.save(tmp_path / "a.npy", np.ones((32, 128)))
    (tmp_path / "manifest.csv").write_text("video,visual,audio\nx,v.npy,a.npy")
    assert "32 snippets here, 112 in" in hypervd("check", tmp_path).out


def test_check_finds_one_file_under_two_names_in_two_splits(hypervd, tmp_path):
    np.save(tmp_path / "v.npy", np.ones((3, 4)))
    rows = "video,split,label,visual\na,train,0,v.npy\nb,test,0,v.npy"
    (tmp_path / "manifest.csv").write_text(rows)
    assert "'b' has the features of 'a'" in hypervd("check", tmp_path).out


def test_large_data_has_its_values_checked_as_it_is_read(hypervd, own_data, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "SMALL_DATA_BYTES", 0)  # which also starts the workers
    path = file_of(own_data, "train", VIOLENT, 2)
    np.save(path, np.load(path) * np.nan)
    error = hypervd("train", own_data, "--out", tmp_path / "run", *TINY).error()
    assert error == f"hypervd: error: {path}: NaN or infinite values, first in row 0"


def test_check_lists_every_problem_at_once(hypervd, data, own_data):
    assert hypervd("check", data).code == 0
    for path, damage in zip(sorted(own_data.rglob("*__1.npy")), FAULTS.values(), strict=False):
        damage(path)
    file_of(own_data, "train", NORMAL, "vggish").unlink()
    for part in (*range(5), "vggish"):
        source = file_of(data, "train", VIOLENT, part)
        shutil.copy(source, file_of(own_data, "test", VIOLENT, part))
        shutil.copy(source, file_of(own_data, "train", "holiday", part))
    (own_data / "RGB").mkdir()
    shutil.copy(file_of(data, "train", NORMAL, 0), own_data / "RGB")
    with open(own_data / "annotations.txt", "a") as file:
        file.write("ghost_label_G-0-0 1 2\n")

    outcome = hypervd("check", own_data)
    assert outcome.code == 1
    for cause in (
        *FAULTS,
        f"{NORMAL}__vggish.npy: the file is missing",
        f"{VIOLENT!r} is in both splits",
        "unknown label for 'holiday'",
        "a repeated name",
        "'ghost_label_G-0-0' matches no video",
    ):
        assert cause in outcome.out


MANIFEST = """video,split,label,visual,frames,intervals
café,train,0,rgb/a.npy,,
b,test,1,rgb/b.npy,1500,10 20 30 40
"""


def read_manifest(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    problems = Problems()
    videos = Catalog.read(path, None, Timing(), problems).videos
    problems.settle()
    return [vars(video) for video in videos]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MANIFEST.replace("\n", "\r\n").replace("/", "\\"), "cp1252"),
        (MANIFEST.replace(",", "\t"), "utf-16"),
        ("sep=;\n" + MANIFEST.replace(",", ";") + ";;;;;\n\n", "utf-8-sig"),
        ("My videos, 2024\n\n" + MANIFEST.replace(",", ", "), "utf-8"),
        (MANIFEST.replace("video,split", " Video ,SPLIT").replace("test,1", "Test,TRUE"), "utf-8"),
        (MANIFEST.replace(",1,", ",1.0,").replace("1500", "1500.0").replace("\n", ",\r"), "utf-8"),
    ],
)
def test_manifests_as_people_save_them(tmp_path, text, encoding):
    clean = read_manifest(tmp_path / "m.csv", MANIFEST)
    assert clean[0]["name"] == "café" and clean[1]["visual_files"] == (tmp_path / "rgb/b.npy",)
    assert clean[1]["intervals"] == ((10, 20, ""), (30, 40, ""))
    assert read_manifest(tmp_path / "m.csv", text, encoding) == clean


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1500", "1.500", "line 3: frames must be a whole number"),
        ("1500", "1,500", "line 3: more cells than the header's 6"),
        ("1500", "0", "line 3: frames must be from 1"),
        ("30 40", "30", "line 3: intervals must be pairs"),
        ("test", "tset", "line 3: unknown split 'tset'"),
        (",1,", ",2,", "line 3: unknown label '2'"),
        ("rgb/a.npy", "", "line 2: visual is empty"),
        ("visual", "path", "no header row with the columns video, visual"),
        ("frames", "label", "'label' appears twice"),
        ("b,test", "café,train", "a repeated name, 'café'"),
        ("b,test", "café,test", "in both splits"),
    ],
)
def test_an_ambiguous_manifest_is_refused(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(tmp_path / "m.csv", MANIFEST.replace(old, new))
