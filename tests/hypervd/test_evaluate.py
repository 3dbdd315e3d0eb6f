import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from lorentzgnn_hypervd.data.annotations import annotate
from lorentzgnn_hypervd.data.video import Interval, Video
from lorentzgnn_hypervd.data.xd_violence import video_from_name
from lorentzgnn_hypervd.errors import Problems
from lorentzgnn_hypervd.evaluation.metrics import Frames, ap_per_class
from lorentzgnn_hypervd.evaluation.scores import ScoreFile, find_events, write_scores
from lorentzgnn_hypervd.settings import Timing
from tests.hypervd.stand_in import real_lengths


def official_videos(xd, annotations):
    videos = []
    for name, length in real_lengths(xd).items():
        videos.append(video_from_name(name, "test", Timing()))
        videos[-1].snippets = length
    problems = Problems()
    annotate(videos, xd / annotations, problems)
    assert problems == Problems()
    return videos


def hlnet_scores(xd, videos):
    bounds = np.cumsum([video.snippets for video in videos[:-1]])
    values = np.load(xd / "hlnet_scores.npy").astype(float)
    return dict(zip(videos, np.split(values, bounds), strict=True))


def test_frame_labels_equal_the_official_ones(xd):
    labels = [video.frame_labels() for video in official_videos(xd, "annotations.txt")]
    np.testing.assert_array_equal(np.concatenate(labels), np.load(xd / "gt.npz")["gt"])


def test_a_public_run_of_hlnet_gets_its_known_figures(xd, hypervd, tmp_path):
    write_scores(tmp_path / "s.csv", hlnet_scores(xd, official_videos(xd, "annotations.txt")))
    options = "--scores", tmp_path / "s.csv", "--annotations", xd / "annotations.txt", "--json"
    known = {"ap": 0.7899781, "pr_auc": 0.7899735, "roc_auc": 0.9342111}
    assert json.loads(hypervd("evaluate", *options).out) == pytest.approx(known, abs=1e-7)


def test_the_multiclass_annotations_give_six_classes(xd):
    classes = ap_per_class(hlnet_scores(xd, official_videos(xd, "annotations_multiclasses.txt")))
    assert set(classes) == {"fighting", "shooting", "riot", "abuse", "car accident", "explosion"}


def test_ap_of_a_class_leaves_out_the_frames_of_other_classes():
    events = Interval(0, 16, "riot"), Interval(16, 32, "abuse")
    mixed = Video("mixed", intervals=events, classes=("riot", "abuse"), snippets=2)
    scores = {mixed: np.array([0.9, 0.1]), Video("normal", snippets=1): np.array([0.5])}
    assert ap_per_class(scores) == {"abuse": (1, 0.5), "riot": (1, 1.0)}


@given(st.integers(1, 20), st.integers(2, 300), st.data())
def test_snippets_span_the_frames_evenly(snippets, frames, data):
    start = data.draw(st.integers(1, frames - 1))
    end = data.draw(st.integers(start + 1, frames + 50))
    video = Video("v", frames=frames, intervals=(Interval(start, end),), snippets=snippets)
    scores = np.random.default_rng(frames).integers(5, size=snippets) / 5
    numbers = np.arange(frames)
    labels, spread = (start <= numbers) & (numbers < end), scores[numbers * snippets // frames]
    metrics = Frames.of({video: scores}).metrics()
    assert metrics["ap"] == pytest.approx(average_precision_score(labels, spread))
    assert metrics["roc_auc"] == pytest.approx(roc_auc_score(labels, spread))


@given(
    st.text("=+-@'\",; é<a", min_size=1).filter(lambda name: name == name.strip()),
    st.lists(st.floats(0, 1), min_size=1, max_size=5),
)
def test_names_and_scores_survive_the_file_and_never_start_a_formula(
    tmp_path_factory, name, values
):
    path, video = tmp_path_factory.mktemp("s") / "scores.csv", Video(name, snippets=len(values))
    write_scores(path, {video: np.array(values)})
    assert ScoreFile(path).join([video], Problems())[video].tolist() == values
    assert path.read_text(encoding="utf-8").splitlines()[1].lstrip('"')[0] not in "=+-@"


def test_events_are_runs_of_high_scores():
    video = Video("v", snippets=5, timing=Timing(snippet_frames=50, fps=25))
    events = find_events(video, np.array([0.6, 0.9, 0.1, 0.4, 0.5]), threshold=0.5)
    assert events == [("v", 0.0, 4.0, 0.9), ("v", 8.0, 10.0, 0.5)]


SCORES = "video,snippet,score\n" + "".join(f"a_label_G-0-0,{i},0.5\n" for i in range(4))


@pytest.fixture
def evaluate(hypervd, tmp_path):
    def run(scores=SCORES, annotations="a_label_G-0-0 0 16", encoding="utf-8"):
        files = tmp_path / "scores.csv", tmp_path / "annotations.txt"
        for path, text in zip(files, (scores, annotations), strict=True):
            path.write_bytes(text.encode(encoding))
        return hypervd("evaluate", "--scores", files[0], "--annotations", files[1], "--json")

    return run


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"encoding": "utf-16"},
        {"encoding": "utf-8-sig"},
        {"annotations": "a_label_G-0-0.mp4 G 0 16\r\n\r\n"},
        {"annotations": "Test set 2024\nvideo;start;end\na_label_G-0-0;0;16;;\n;;;;"},
        {"annotations": '"a_label_G-0-0","0","8"\n"a_label_G-0-0","8","16"'},
        {"annotations": "a_label_G-0-0\t0.0\t16.0"},
        {"scores": SCORES.replace(",", ";").replace(".", ",")},
    ],
    ids=str,
)
def test_a_constant_score_flatters_only_the_trapezoid(evaluate, options):
    assert json.loads(evaluate(**options).out) == {"ap": 0.25, "pr_auc": 0.625, "roc_auc": 0.5}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scores": SCORES + "b_label_B1-0-0,0,0.1"}, "'b_label_B1-0-0' is violent but has no ann"),
        ({"scores": SCORES + "mystery,0,0.1"}, "unknown label for 'mystery'"),
        ({"scores": SCORES + "a_label_G-0-0,3,0.1"}, "line 6: snippet 3"),
        ({"scores": SCORES + "a_label_G-0-0,5,0.1"}, "needs snippets 0 to 4"),
        ({"scores": SCORES + "b_label_A,0,nan"}, "line 6: score must be a finite number"),
        ({"scores": "video,snippet,score\nb_label_A,0,0.1"}, "no test video is violent"),
        ({"annotations": "a_label_G-0-0 0 64"}, "no test frame is normal"),
        ({"annotations": "a_label_G-0-0 64 80"}, "ends before its intervals start"),
        ({"annotations": "a_label_G-0-0 0 16\nb_label_G 0 16 32"}, "line 2: expected a name, then"),
        ({"annotations": "a_label_G-0-0 16 0"}, "must end after it starts"),
        ({"annotations": ""}, "found no line"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(evaluate, options, cause):
    assert cause in evaluate(**options).error()


def test_scores_of_another_snippet_length_draw_a_warning(evaluate):
    scores = "video,snippet,end_s,score\na_label_G-0-0,0,2.67,1\na_label_G-0-0,1,5.33,0"
    assert "snippets last 2.67 s" in evaluate(scores).err


def test_every_route_to_the_figures_agrees(hypervd, data, run, tmp_path):
    hypervd("predict", data, "--checkpoint", run, "--out", tmp_path)
    recorded = json.loads((run / "result.json").read_text())["test"]
    for source in (
        [data, "--checkpoint", run],
        [data, "--checkpoint", run / "best.pt"],
        [data, "--scores", tmp_path / "scores.csv"],
        ["--scores", run / "test_scores.csv", "--annotations", data / "annotations.txt"],
    ):
        assert json.loads(hypervd("evaluate", *source, "--json").out) == pytest.approx(recorded)
    outcome = hypervd("evaluate", data, "--checkpoint", run)
    assert f"AP {100 * recorded['ap']:.2f}%" in outcome.out
    assert "synthetic" in outcome.err
