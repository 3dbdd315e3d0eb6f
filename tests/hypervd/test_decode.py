import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.extract.decode import LiveFeed, at_fixed_rate, file_snippets, pictures_at
from lorentzgnn_hypervd.extract.pictures import CROPS, Scaler
from lorentzgnn_hypervd.extract.sound import RATE, SAMPLES
from tests.hypervd.clips import GREY_PER_SECOND, write_clip

scaled = Scaler().scaled


def time_of(picture):
    return scaled(picture, 8).mean() / GREY_PER_SECOND


def shown_times(path):
    return np.array([time_of(p) for s in file_snippets(path, audio=False) for p in s.pictures])


@pytest.mark.parametrize(
    ("name", "fps", "codec"),
    [
        ("a.mp4", 24, "libx264"),
        ("a b:c%d.mp4", 30000 / 1001, "libx264"),
        ("a.mkv", 60, "libx264"),
        ("a.ts", 25, "libx264"),
        ("a.avi", 5, "mpeg4"),
        ("a.avi", 12, "libx264"),
        ("a.mov", 1, "libx264"),
    ],
)
def test_any_rate_keeps_the_videos_own_time(tmp_path, name, fps, codec):
    times = shown_times(write_clip(tmp_path / name, 5, fps=fps, codec=codec))
    assert len(times) == 7 * 16
    due = np.floor((np.arange(len(times)) + 0.48) / 24 * fps) / fps
    assert times == pytest.approx(due, abs=0.07)


def test_a_variable_rate_holds_each_frame_until_the_next(tmp_path):
    stamps = [*np.arange(0, 1, 1 / 60), 1.0, 3.0, *np.arange(3.5, 4.2, 0.1)]
    times = shown_times(write_clip(tmp_path / "a.mp4", times=stamps))
    assert len(times) == 6 * 16
    assert times[[12, 25, 70, 72, 83, 87]] == pytest.approx([0.5, 1, 1, 3, 3, 3.6], abs=0.07)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 500), min_size=1, max_size=30))
def test_each_tick_shows_the_frame_of_its_time(milliseconds):
    edges = np.cumsum([0, *milliseconds]) / 1000
    frames = [(edges[i], edges[i + 1], i + 1) for i in range(len(milliseconds))]
    shown = np.array(list(at_fixed_rate(frames)), dtype=int)
    assert abs(len(shown) - 24 * edges[-1]) <= 0.53
    middles = (np.arange(len(shown)) + 0.48) / 24
    assert (edges[shown - 1] <= middles + 1e-9).all() and (middles <= edges[shown] + 1e-9).all()


def test_joined_recordings_follow_each_other(tmp_path):
    part = write_clip(tmp_path / "part.ts", 2).read_bytes()
    (tmp_path / "both.ts").write_bytes(2 * part)
    assert shown_times(tmp_path / "both.ts") == pytest.approx(np.arange(96) % 48 / 24, abs=0.07)


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_phones_video_is_turned_upright(tmp_path, rotation):
    upright = np.zeros((64, 48, 3), np.uint8)
    upright[:32, :24] = 255
    stored = np.ascontiguousarray(np.rot90(upright, -rotation // 90))
    path = write_clip(tmp_path / "a.mp4", paint=lambda _: stored, rotation=rotation)
    *_, last = file_snippets(path, audio=False)
    assert np.abs(scaled(last.pictures[-1], 48).astype(int) - upright).mean() < 3
    assert Scaler().grey_squares(last.pictures[:1], 16)[0, :7, :7].min() > 200


def test_wide_pixels_are_stretched(tmp_path):
    path = write_clip(tmp_path / "a.mp4", aspect=Fraction(3, 2))
    assert scaled(next(pictures_at(path, [0])), 48).shape == (48, 96, 3)


def test_the_crops_are_the_centre_and_the_corners(tmp_path):
    rows, columns = np.mgrid[:256, :320]
    ramps = np.stack([rows // 2, columns // 2, 0 * rows + 99], axis=-1).astype(np.uint8)
    (picture,) = pictures_at(write_clip(tmp_path / "a.mp4", 0.1, lambda _: ramps), [0])
    crops = Scaler().crops([picture], CROPS, 224)[:, 0]
    corners = [(16, 48), (0, 0), (0, 96), (32, 0), (32, 96)]
    for crop, (y, x) in zip(crops, corners, strict=True):
        assert np.abs(crop.astype(int) - ramps[y : y + 224, x : x + 224]).mean() < 2


@pytest.mark.parametrize(
    ("name", "layout", "rate"),
    [("a.mp4", "mono", 8000), ("a.mkv", "stereo", 44100), ("a.ts", "5.1", 48000)],
)
def test_sound_that_starts_late_and_ends_early_lies_at_its_time(tmp_path, name, layout, rate):
    path = write_clip(tmp_path / name, 4, sound=(layout, rate, 1.5, 2.5))
    snippets = list(file_snippets(path, audio=True))
    assert len(snippets) == 6
    for index, snippet in enumerate(snippets):
        times = (index + 1) * 2 / 3 - np.arange(SAMPLES, 0, -1) / RATE
        assert np.abs(snippet.sound[np.abs(times - 2) > 0.55]).max(initial=0) < 0.05
        if len(tone := snippet.sound[np.abs(times - 2) < 0.45]):
            # The low-frequency channel, one of six, cannot carry the tone.
            assert tone.std() == pytest.approx(0.5**1.5 * (5 / 6 if layout == "5.1" else 1), 0.1)


def test_sound_that_starts_very_late_is_no_new_timeline(tmp_path):
    path = write_clip(tmp_path / "a.ts", 16, fps=6, sound=("mono", 8000, 14.1, 16))
    with av.open(path) as container:
        for snippets in (file_snippets(path, audio=True), LiveFeed(container, "a", audio=True)):
            assert [s.sound.std() > 0.1 for s in snippets] == 21 * [False] + 3 * [True]


def test_no_sound_is_silence(tmp_path):
    sounds = [s.sound for s in file_snippets(write_clip(tmp_path / "a.mp4"), audio=True)]
    assert np.array_equal(sounds, np.zeros((3, SAMPLES)))


def test_real_clips_give_a_snippet_for_16_frames(xd):
    snippets = list(file_snippets(xd / "clips/n2.mp4", audio=True))
    assert len(snippets) == 394 // 16 and all(s.sound.any() for s in snippets[2:])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_file_that_was_cut_short_is_broken(tmp_path, name):
    options = {"a.mp4": {"movflags": "faststart"}, "a.avi": {"codec": "mpeg4"}}.get(name, {})
    path = write_clip(tmp_path / name, 20, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=name):
        list(file_snippets(path, audio=True))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_pictures_are_found_by_their_time(tmp_path, name):
    found = pictures_at(write_clip(tmp_path / name, 5), [0, 1.3, 1.3, 4.9])
    assert list(map(time_of, found)) == pytest.approx([0, 1.3, 1.3, 4.9], abs=0.08)


def test_memory_does_not_grow_with_the_video(tmp_path):
    def peak(seconds):
        path = write_clip(tmp_path / f"{seconds}.mp4", seconds, sound=("mono", 8000, 0, seconds))
        tracemalloc.start()
        count = sum(1 for _ in file_snippets(path, audio=True))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert count == seconds * 3 // 2
        return most

    assert peak(40) < 1.2 * peak(4)
