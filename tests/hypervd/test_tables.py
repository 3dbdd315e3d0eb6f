import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lorentzgnn_hypervd import InputError
from lorentzgnn_hypervd.data.annotations import annotate
from lorentzgnn_hypervd.data.manifest import read_manifest
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import Problems
from lorentzgnn_hypervd.evaluation.scores import ScoreFile
from lorentzgnn_hypervd.settings import Timing


@pytest.fixture
def save(tmp_path):
    def write(text):
        (tmp_path / "table.txt").write_bytes(text.encode())
        return tmp_path / "table.txt"

    return write


@pytest.fixture
def annotated(save):
    def read(text, names=("clip", "other")):
        videos, problems = [Video(name) for name in names], Problems()
        annotate(videos, save(text), problems)
        if found := problems.errors + problems.warnings:
            raise InputError(found[0])
        return videos

    return read


@pytest.mark.parametrize(
    "text",
    [
        "clip 1184 1485",
        "clip, 1184, 1485",
        "clip\xa01184\xa01485",
        'clip,"1184 1485"',
        "clip;1184 1485",
        "clip.AVI 1184 1485 -1 -1",
        "videos/clip.mp4 1184 1485",
        "# checked\nVideo events from start to end, 2024\n\nclip 1184 1485",
        "Exported,2024-01-05 10:30\nRows,1\n\nclip,1184,1485",
        "clip start end\nclip 1184 1485",
        "End frame;Start frame;Video;Rating;Notes\n1485;1184;clip;5;loud",
        "video,start_s,end_s,startFrame,endFrame\nclip,49,62,1184,1485",
    ],
)
def test_annotations_as_people_save_them(annotated, text):
    assert annotated(text)[0].intervals == ((1184, 1485, ""),)


@pytest.mark.parametrize(
    "line",
    [
        "clip 1,184 1,485",
        "clip;1,184;1,485",
        "clip\t1.184\t1.485",
        'clip,"1,184","1,485"',
        "clip 1\xa0184 1\xa0485",
        "clip;1 184;1 485",
        "clip 1 184 1 485",
        "clip, 1,002, 1,003",
        "clip 900 1,485",
        "clip 1O 20",
        "clip l6 32",
        "clip ten 20",
        "clip 10",
        "clip",
        "clip10 20",
        "clip 10-20",
        "clip 20 10",
        "clip 10 -1",
        "clip 10 20 G",
        "clp.mp4 10 2O",
        "clip.mp4 Fighting -1 -1 -1 -1",
        "clip.mp4 Normal 16 32 -1 -1",
        "video,start,duration",
        "movie,start_s,end_s",
    ],
)
def test_a_doubtful_first_line_is_named_and_never_dropped(annotated, line):
    delimiter = next(
        (mark for mark in ";\t" if mark in line), "," if '"' in line or "start" in line else " "
    )
    for text in (line, line + "\n" + delimiter.join(["other", "0", "16"])):
        with pytest.raises(InputError, match="line 1"):
            annotated(text)


def test_ucf_crime_counts_from_one_and_includes_the_ends(annotated):
    text = "clip.mp4  Fighting  16  32  -1  -1  \r\nother.mp4  Normal  -1  -1  -1  -1  \r\n"
    for variant in (text, text.replace("  ", ","), text.replace(".mp4", "")):
        clip, other = annotated(variant)
        assert (clip.intervals, clip.classes) == (((15, 32, "Fighting"),), ("Fighting",))
        assert (other.intervals, other.classes, other.label) == ((), (), 0)


def test_all_of_ucf_crimes_test_set_in_its_published_form(annotated, shared):
    with open(shared / "data/ucf_crime/index.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
    lines = []
    for row in rows:
        folder, name = row["video"].split("/")
        bounds = (row["intervals"].split() + ["-1"] * 4)[:4]
        lines.append("  ".join([name, folder.split("_")[0], *bounds, "\r\n"]))
    videos = annotated("".join(lines), [row["video"] for row in rows])
    assert len(videos) == 290
    for row, video in zip(rows, videos, strict=True):
        bounds = [bound for start, end, _ in video.intervals for bound in (start + 1, end)]
        assert bounds == list(map(int, row["intervals"].split()))


def test_a_name_may_hold_blanks_numbers_and_classes(annotated):
    names = ["cam 2", "street fighting", "café"]
    videos = annotated("cam 2 0 16\nstreet fighting 0 16\ncafe\u0301 b1 0 16", names)
    assert [video.intervals for video in videos] == [
        ((0, 16, kind),) for kind in ("", "", "fighting")
    ]
    with pytest.raises(InputError, match="line 1: the name may be 'street' or 'street fighting'"):
        annotated("street fighting 0 16", ["street", *names])
    with pytest.raises(InputError, match="line 1: 'a' may be 'x/a' or 'y/a'"):
        annotated("a 0 16", ["x/a", "y/a"])


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.integers(100, 5000), st.integers(1, 5000)), min_size=1, max_size=3),
    st.sampled_from([" ", "\t", ";", ", ", "|"]),
    st.sampled_from(["{}", "{:.1f}", "{:,}", "{:e}"]),
)
def test_bounds_are_read_rightly_or_refused(annotated, spans, delimiter, spelling):
    intervals = tuple((start, start + length, "") for start, length in spans)
    words = [spelling.format(bound) for interval in intervals for bound in interval[:2]]
    grouped = any("," in word for word in words)
    try:
        assert annotated(delimiter.join(["clip", *words]))[0].intervals == intervals
    except InputError as error:
        assert grouped and "line 1" in str(error)


@pytest.fixture
def manifest(save):
    def read(columns, *cells):
        rows = "".join(f"v{k};v.npy;{cell}\n" for k, cell in enumerate(cells))
        problems = Problems()
        videos = read_manifest(save(f"video;visual;{columns}\n{rows}"), Timing(), problems)
        problems.settle()
        return videos

    return read


MISNAMED = {
    "fps": ["frame_rate", "Frame Rate", "framerate", "video_fps", "frames per second", "fsp"],
    "audio": ["audio_path", "audioFile", "audio-features", "sound", "vggish", "auido"],
    "frames": ["num_frames", "n_frames", "frame_count", "total_frames", "frame"],
    "label": ["labels", "lable"],
    "intervals": ["interval"],
    "class": ["class_name"],
}


@pytest.mark.parametrize(("known", "name"), [(k, n) for k in MISNAMED for n in MISNAMED[k]])
def test_a_misnamed_column_is_refused_unless_the_right_one_is_there(manifest, known, name):
    with pytest.raises(InputError, match=f"line 1: unknown column .* call it '{known}'"):
        manifest(name, "1")
    assert manifest(f"{name};{known}", "1")


def test_other_columns_are_harmless(manifest):
    names = "notes;id;camera;labeler;frame_width;audio_codec;duration;name;other_audio_path;site"
    assert manifest(names, "x")[0].timing == Timing()


def test_cells_of_a_manifest(manifest):
    assert [video.timing.fps for video in manifest("fps", "23,976", "29.970")] == [23.976, 29.97]
    assert [video.classes for video in manifest("class", "Riot", "riot")] == [("Riot",)] * 2
    assert manifest("intervals", "16 32 -1 -1")[0].intervals == ((16, 32, ""),)
    for column, cell in [
        ("fps", "1,000"),
        ("intervals", "1\xa0184 1\xa0485"),
        ("intervals", "NaN"),
    ]:
        with pytest.raises(InputError, match="line 2"):
            manifest(column, cell)


def test_scores_take_their_decimal_mark_from_the_whole_file(save):
    text = "video;snippet;score\na;0;1,250\na;1;{}\n"
    assert ScoreFile(save(text.format("0,5"))).by_name == {"a": {0: 1.25, 1: 0.5}}
    with pytest.raises(InputError, match="line 2: score '1,250' may be 1.25 or 1250"):
        ScoreFile(save(text.format("980")))


def test_scores_are_joined_whatever_the_spelling_of_a_name(save):
    file = ScoreFile(save("video,snippet,score\ncafé 1,0,0.1\ncafe\u0301\xa01,1,0.2\n"))
    video = Video("café 1.mp4")
    assert file.join([video], Problems())[video].tolist() == [0.1, 0.2]


def test_scores_of_another_snippet_length_are_refused(save):
    file = ScoreFile(save("video,snippet,end_s,score\na,0,2.667,1\n"))
    with pytest.raises(InputError, match="snippets last 2.67 s"):
        file.join([Video("a")], Problems())
    assert file.join([Video("a", timing=Timing(snippet_frames=64))], Problems())
