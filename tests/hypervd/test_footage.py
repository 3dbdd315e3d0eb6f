"""From video files to features, scores, pages and alerts, with a tiny random extractor."""

import json
import re
import shlex
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from lorentzgnn_hypervd.cli import build_parser, main
from lorentzgnn_hypervd.cli.extraction import extract_videos
from lorentzgnn_hypervd.cli.watching import Announcer
from lorentzgnn_hypervd.data.footage import find_footage
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.evaluation.scores import find_events
from lorentzgnn_hypervd.extract.extractor import Extractor, Recipe
from lorentzgnn_hypervd.reporting import embeddings
from lorentzgnn_hypervd.runtime import Runtime
from tests.hypervd.clips import fight_between, save_tiny_model, write_clip
from tests.hypervd.helpers import TINY, contents, read_rows

HOSTILE = "<img src=x onerror=alert(1)> & $co"


@pytest.fixture(scope="module")
def _studio(tmp_path_factory):
    root = tmp_path_factory.mktemp("studio")
    model = save_tiny_model(root / "tiny")
    for index in range(12):
        paint = fight_between(0, 2 * (index % 2), seed=index)
        sound = ("mono", 8000, index // 4, 2) if index < 8 else None
        folder = root / "videos" / ("No Fight", "fight")[index % 2]
        write_clip(folder / f"clip {index}.mp4", 2, paint, fps=12, sound=sound)
    write_clip(root / "new/street.ts", 8, fight_between(2, 4), fps=30, sound=("stereo", 8000, 1, 8))
    write_clip(root / f"new/{HOSTILE}.mp4", 4, fight_between(2, 9), rotation=90)
    extract = ["extract", root / "videos", "--out", root / "features", "--extractor", model]
    train = ["train", root / "features", *TINY, "--live", "--window", 2, "--lr", 0.01]
    train += ["--recipe", "tuned", "--no-motion", "--select", "last", "--epochs"]
    # On so few clips, only a run without sound learns the red for certain.
    runs = [*train, 3, "--out", root / "run", "--no-audio"], [*train, 1, "--out", root / "heard"]
    for words in (extract, *runs):
        assert main(list(map(str, words))) == 0
    return root


@pytest.fixture
def studio(_studio, tmp_path, monkeypatch):
    """Work among `videos`, their `features`, live `run` and `heard`, and `new` videos."""
    monkeypatch.chdir(shutil.copytree(_studio, tmp_path / "studio"))


EXTRACT = "extract", "new", "--out", "out", "--extractor", "tiny"


def scores_of(folder, video):
    rows = [row for row in read_rows(Path(folder, "scores.csv")) if row["video"] == video]
    return np.array([[float(row[key]) for key in ("start_s", "end_s", "score")] for row in rows])


def lines_of(outcome, event):
    return [line for line in map(json.loads, outcome.out.splitlines()) if line["event"] == event]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_labels_come_from_folders_and_names(tmp_path):
    touch(tmp_path, "Test/NonViolence/a.MP4", "training/fights/a.avi", "Arson/b.mp4", "c.mp4")
    touch(tmp_path, "c.mkv", "x_label_B2-0-0.mp4", "._c.mp4", "notes.txt", "other/d.mov")
    (tmp_path / "other/loop").symlink_to(tmp_path)
    videos = find_footage(tmp_path, violent=["arson"])
    assert {v.name: (v.split, v.label, v.classes) for v in videos} == {
        "Test/NonViolence/a": ("test", 0, ()),
        "training/fights/a": ("train", 1, ()),
        "Arson/b": ("", 1, ("Arson",)),
        "c.mp4": ("", None, ()),
        "c.mkv": ("", None, ()),
        "x_label_B2-0-0": ("", 1, ("shooting",)),
        "other/d": ("", None, ()),
    }
    with pytest.raises(InputError, match="no videos in a folder named 'riot'"):
        find_footage(tmp_path, violent=["riot"])


def test_labels_come_from_a_table(tmp_path):
    touch(tmp_path, "one/a.mp4", "two/a.mp4", "fight/b c.mp4", "d.mp4")
    table = tmp_path / "labels.csv"
    rows = "one\\a.mp4;1;test;3 9", "", "B C;No fight;;", "/old/place/two/a;violent;;"
    table.write_text("\r\n".join(["My clips", "", "Video;Label;Split;Intervals", *rows]), "utf-16")
    videos = {video.name: video for video in find_footage(tmp_path, table)}
    assert [video.label for video in videos.values()] == [None, 0, 1, 1]
    assert (videos["one/a"].split, videos["one/a"].intervals) == ("test", ((3, 9, ""),))
    for text, cause in {
        "a,1": "line 2: 'a' may be 'one/a' or 'two/a'",
        "d,1\nd.mp4,0": "line 3: 'd.mp4' is listed twice",
        "e,1": "there is no video 'e'",
        "d,maybe": "unknown label 'maybe'",
    }.items():
        table.write_text(f"video,label\n{text}\n")
        with pytest.raises(InputError, match=cause):
            find_footage(tmp_path, table)


def test_extract_writes_what_the_other_commands_take(hypervd, studio):
    assert "12 videos (12 train) with audio: no problem" in hypervd("check", "features").out
    assert hypervd(*EXTRACT, "--crops", 5).code == 0
    row = read_rows(Path("out/manifest.csv"))[1]
    assert (row["video"], row["label"], float(row["fps"])) == ("street", "", 30)
    assert np.load(Path("out", row["visual"])).shape == (12, 5, 16 + 256)
    assert np.load(Path("out", row["audio"])).any(axis=1).tolist() == [False] + 11 * [True]
    assert hypervd("check", "out", "--checkpoint", "run").code == 0
    assert "run `hypervd extract`" in hypervd("train", "videos", "--out", "other").error()


def test_broken_files_are_named_and_skipped(hypervd, studio):
    Path("new/empty.mp4").touch()
    Path("new/text.avi").write_text("not a video")
    Path("new/gone.mp4").symlink_to("nowhere")
    write_clip(Path("new/blink.mp4"), 0.2)
    broken = ["blink", "empty", "gone", "text"]
    outcome = hypervd(*EXTRACT, "--no-audio")
    assert outcome.code == 1 and all(f"new/{name}." in outcome.err for name in broken)
    assert [row["audio"] for row in read_rows(Path("out/manifest.csv"))] == ["", ""]
    predict = "predict", "new", "--checkpoint", "run", "--out", "scores", "--overwrite"
    assert (hypervd(*predict).code, hypervd(*predict, "--skip-bad").code) == (1, 0)
    assert [row["video"] for row in read_rows(Path("scores/skipped.csv"))] == broken


def test_extract_goes_on_within_a_video(hypervd, studio, monkeypatch):
    assert hypervd(*EXTRACT).code == 0
    Path("out").rename("whole")
    calls, extract = [], Extractor.__call__

    def counted(self, snippet):
        calls.append(None)
        if len(calls) == 15:
            raise KeyboardInterrupt
        return extract(self, snippet)

    monkeypatch.setattr(Extractor, "__call__", counted)
    assert hypervd(*EXTRACT).code == 130
    with open(next(Path("out/features").glob("*.partial")), "ab") as log:
        log.write(bytes(1000))
    assert hypervd(*EXTRACT).code == 0
    assert len(calls) == 18 + 2  # the one that was cut off, and the first, for its widths
    assert list(contents(Path("out")).values()) == list(contents(Path("whole")).values())
    assert hypervd(*EXTRACT).code == 0 and len(calls) == 20
    write_clip(Path("new/street.ts"), 2)
    assert hypervd(*EXTRACT).code == 0 and len(calls) == 23


def test_extract_replaces_nothing_of_the_users(hypervd, studio):
    assert "not empty" in hypervd("extract", "new", "--out", "run").error()
    assert hypervd(*EXTRACT).code == 0
    assert "begun with --crops 1" in hypervd(*EXTRACT, "--crops", 5).error()
    with open("out/manifest.csv", "a") as manifest:
        manifest.write("\n")
    assert "was edited" in hypervd(*EXTRACT).error()
    assert hypervd(*EXTRACT, "--overwrite").code == 0
    assert "needs --i3d-weights" in hypervd(*EXTRACT, "--extractor", "i3d").error()


def test_processes_share_the_videos(studio):
    barrier, items, counts = threading.Barrier(2, timeout=60), [None, None], []

    class Rank(Runtime):
        def gather(self, item):
            counts.append(len(item))
            items[self.rank] = dict(item)
            barrier.wait()
            return items

    def work(rank, extractor):
        runtime = Rank(rank=rank, processes=2)
        return extract_videos(find_footage(Path("videos")), Path("out"), extractor, runtime)

    Path("out").mkdir()
    Path("videos/empty.mp4").touch()
    extractors = [Extractor(Recipe("tiny"), Runtime.device) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(work, range(2), extractors))
    assert sorted(counts) == [6, 7]
    for videos, faults in results:
        assert [video.name for video in faults] == ["empty"]
        for video, row in zip(videos, read_rows(Path("features/manifest.csv")), strict=True):
            alone = np.load(Path("features", row["visual"]))
            np.testing.assert_allclose(np.load(*video.visual_files), alone, atol=1e-5)


def test_another_extractor_is_refused(hypervd, studio, run):
    save_tiny_model(Path("other"), seed=1)
    assert hypervd(*EXTRACT, "--extractor", "other").code == 0
    scoring = "--checkpoint", "run", "--out", "scores"
    for words in (
        ("predict", "out", *scoring),
        ("predict", "new", *scoring, "--extractor", "other"),
        ("watch", "new/street.ts", "--checkpoint", "run", "--extractor", "other"),
        ("train", "out", "--init", "run", "--out", "tuned"),
        EXTRACT,
    ):
        assert "another extractor" in hypervd(*words).error()
    files = [next(Path(out).glob("*/*.visual.npy")) for out in ("out", "features")]
    Path("mixed.csv").write_text("video,visual\na,{}\nb,{}\n".format(*files))
    assert "another extractor" in hypervd("check", "mixed.csv").error()
    assert (
        "records no extractor" in hypervd("predict", "new", *scoring, "--checkpoint", run).error()
    )


@pytest.mark.parametrize("name", ["run", "heard"])
def test_videos_features_and_watch_give_the_same_scores(hypervd, studio, name):
    assert hypervd(*EXTRACT).code == 0
    for source, out in (("out", "stored"), ("new/street.ts", "direct")):
        assert hypervd("predict", source, "--checkpoint", name, "--out", out).code == 0
    scores = scores_of("direct", "street")
    np.testing.assert_allclose(scores, scores_of("stored", "street"), atol=1e-5)
    assert scores[:, 0] == pytest.approx(np.arange(12) * 2 / 3)
    outcome = hypervd("watch", "new/street.ts", "--checkpoint", name, "--scores")
    np.testing.assert_allclose(watched(outcome), scores, atol=1e-5)
    events = [
        (float(x["start_s"]), float(x["end_s"])) for x in read_rows(Path("direct/events.csv"))
    ]
    assert [(x["start_s"], x["end_s"]) for x in lines_of(outcome, "end")] == events
    if name == "run":
        assert events == [pytest.approx((2, 4), abs=0.7)]


def watched(outcome):
    return np.array([[x["start_s"], x["end_s"], x["score"]] for x in lines_of(outcome, "score")])


@pytest.mark.parametrize("seed", range(5))
def test_events_are_announced_with_the_snippet_that_shows_them(capsys, seed):
    scores, announcer = np.random.default_rng(seed).random(30), Announcer(0.5, False, False)
    video, lines = Video("a", snippets=30), []
    edges = video.second_edges().tolist()
    for start, end, score in zip(edges, edges[1:], scores.tolist(), strict=False):
        announcer.add(start, end, score)
        for line in map(json.loads, capsys.readouterr().out.splitlines()):
            assert line["start_s" if line["event"] == "start" else "end_s"] == start
            lines.append(line)
    announcer.close()
    lines += map(json.loads, capsys.readouterr().out.splitlines())
    ends = [("a", x["start_s"], x["end_s"], x["peak_score"]) for x in lines[1::2]]
    assert ends == find_events(video, scores, 0.5)


@contextmanager
def serve(*visits):
    """Each visit is what one connection gets: bytes, pauses in seconds, or None to hang."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)

        def send():
            for visit in visits:
                with server.accept()[0] as connection:
                    for step in visit:
                        if step is None:
                            connection.recv(1)
                        else:
                            (connection.sendall if isinstance(step, bytes) else time.sleep)(step)
            server.close()

        thread = threading.Thread(target=send, daemon=True)
        thread.start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}"
        thread.join(60)


def test_watch_outlasts_a_stream_that_stalls_and_drops(hypervd, studio):
    watch = "watch", "--checkpoint", "heard", "--scores", "--event-threshold", 0
    expected, data = watched(hypervd(*watch, "new/street.ts")), Path("new/street.ts").read_bytes()
    head, tail = data[: len(data) * 2 // 5], data[len(data) * 2 // 5 :]
    with serve([head, 0.3, tail], [head, None], [head], [data]) as url:
        outcome = hypervd(*watch, url, "--stall-seconds", 1.5, "--retry-seconds", 0.2)
    assert "not back" in outcome.error()
    events = [json.loads(line)["event"] for line in outcome.out.splitlines()]
    within_event = ["start", "end", "lost", "back"]
    assert [e for e in events if e != "score"] == (4 * within_event)[:-1]
    assert "nothing came for 1.5 s" in lines_of(outcome, "lost")[1]["cause"]
    scores = watched(outcome)
    np.testing.assert_allclose(scores[:12], expected, atol=1e-5)  # a short stall changes nothing
    np.testing.assert_allclose(scores[-12:, 2], expected[:, 2], atol=1e-5)
    assert (scores[1:, 0] >= scores[:-1, 1]).all()


def test_watch_reads_a_device(hypervd, studio):
    words = "testsrc=duration=2:size=64x48:rate=10", "--format", "lavfi", "--scores"
    outcome = hypervd("watch", *words, "--checkpoint", "heard")
    assert outcome.code == 0 and len(watched(outcome)) == 3 and "has no sound" in outcome.err


def test_watch_refuses_what_it_cannot_watch(hypervd, studio, run):
    assert "train --live" in hypervd("watch", "new/street.ts", "--checkpoint", run).error()
    assert "no such file" in hypervd("watch", "gone.mp4", "--checkpoint", "run").error()
    with serve([b"nothing of use"]) as url:
        url = url.replace("//", "//admin:secret@")
        outcome = hypervd("watch", url, "--checkpoint", "run")
    assert "cannot be opened" in outcome.error() and "secret" not in outcome.err


def test_the_report_ranks_events_with_their_pictures(hypervd, studio, page):
    assert hypervd("report", "new", "--checkpoint", "run").code == 0
    page.goto(Path("report.html").absolute().as_uri())
    rows = [row.locator("td").all_inner_texts() for row in page.locator("#events tr").all()[1:]]
    assert sorted(row[2] for row in rows) == [HOSTILE, "street"]
    assert float(rows[0][-1]) >= float(rows[1][-1])
    look = """images => images.map(image => {
        const context = document.createElement("canvas").getContext("2d");
        context.drawImage(image, 0, 0);
        return [image.naturalHeight, context.getImageData(50, 50, 1, 1).data[0] > 150];
    })"""
    assert sorted(page.locator(".thumbnail").evaluate_all(look)) == [[120, True], [160, True]]
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_report_outlives_the_videos(hypervd, studio):
    assert hypervd(*EXTRACT).code == 0
    Path("new/street.ts").unlink()
    assert "no thumbnails" in hypervd("report", "out", "--checkpoint", "run").err
    text = Path("report.html").read_text(encoding="utf-8")
    assert (text.count("data:image/jpeg"), text.count("no video file")) == (1, 1)


def test_annotations_count_the_videos_own_frames(hypervd, studio, monkeypatch):
    monkeypatch.setattr(embeddings, "POINTS", 20)
    rows = "video,label,split,intervals", "street,1,test,B6 60 120", f"{HOSTILE},1,test,48 96"
    Path("labels.csv").write_text("\n".join(rows))
    assert hypervd(*EXTRACT, "--labels", "labels.csv").code == 0
    outcome = hypervd("evaluate", "out", "--checkpoint", "run", "--json")
    assert hypervd("predict", "out", "--checkpoint", "run", "--out", "scored").code == 0
    scores = np.concatenate([scores_of("scored", name) for name in ("street", HOSTILE)])
    violent, frames = (scores[:, 0] >= 2) & (scores[:, 0] < 4), [20] * 12 + [16] * 6
    expected = average_precision_score(violent, scores[:, 2], sample_weight=frames)
    assert json.loads(outcome.out)["ap"] == pytest.approx(expected)
    words = "--out", "hlnet", "--model", "hlnet", "--epochs", 1, "--no-adapt-to-size"
    assert hypervd("train", "features", *words).code == 0
    assert hypervd("report", "out", "--checkpoint", "hlnet", "--event-threshold", 0).code == 0
    text = Path("report.html").read_text(encoding="utf-8")
    assert "<h1>HL-Net on" in text and "CO-SNE" in text and text.count("data:image/jpeg") == 2


def test_the_manual_runs(hypervd, studio, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/hypervd-video.md").read_text(encoding="utf-8")
    monkeypatch.setattr("lorentzgnn_hypervd.cli.extraction.DEFAULT_EXTRACTOR", "tiny")
    blocks = re.findall(r"```(\w+)\n(.*?)```", manual.replace("\\\n", ""), re.S)
    Path("labels.csv").write_text(*(text for kind, text in blocks if kind == "text"))
    for kind, text in blocks:
        for words in map(shlex.split, re.findall(r"hypervd (.*)", text)):
            if kind == "sh":  # it needs files or processes that we do not have
                build_parser().parse_args(words)
            else:
                shorter = [*TINY, "--epochs", 1] if words[0] == "train" else []
                assert hypervd(*words, *shorter).code == 0
    assert [row["split"] for row in read_rows(Path("features/manifest.csv"))].count("test") == 2
