"""From a file or a stream to snippets: 16 pictures at 24 a second, and the sound that goes along.

Frames are placed by their timestamps, so any rate works, and only one snippet is ever held.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from lorentzgnn_hypervd.data.features import MAX_SNIPPETS
from lorentzgnn_hypervd.errors import InputError, logger
from lorentzgnn_hypervd.extract.sound import Soundtrack

FPS, FRAMES = 24, 16
SNIPPET_S = FRAMES / FPS
_BACK_S, _FORWARD_S = 0.5, 10.0  # a greater jump is a new timeline, as where recordings were joined
_MISSING_S = 1.0  # a file that ends more than this before it says it does was cut short
_MOST_DAMAGE = 0.05  # the share of a file's packets that may be lost
_MOST_WAITING = 512  # frames of one kind, while a stream's other kind is read

type Timed[Frame] = tuple[float, float, Frame]  # its start and its end, in seconds


class Picture(NamedTuple):
    data: av.VideoFrame
    pixel_aspect: float  # width over height


class Snippet(NamedTuple):
    pictures: list[Picture]
    sound: np.ndarray | None  # the samples that end with the snippet


class Track:
    """Decodes the packets of one stream, and times its frames from the container's start."""

    def __init__(self, stream: Any, *, live: bool = False) -> None:
        container = stream.container
        self.stream = stream
        self.end = 0.0  # of the latest frame
        self.packets = self.damaged = 0
        self._origin = None if container.start_time is None else container.start_time / av.time_base
        # AVI stores no times of display, and FFmpeg's guesses are out of order around B-frames.
        self._by_arrival = container.format.name == "avi" and stream.type == "video"
        self._origin = None if self._by_arrival else self._origin
        self._start: float | None = None
        self._reached = 0.0  # by any of the container's streams
        self._may_jump = live or bool(container.format.flags & av.format.Flags.ts_discont.value)

    def decode(self, packet: av.Packet) -> Iterator[Timed]:
        """A packet of another stream only shows that time goes on, while this one has a gap."""
        if packet.stream_index != self.stream.index:
            if packet.pts is not None and self._origin is not None:
                time = float(packet.pts * packet.time_base) - self._origin
                if self._reached < time < self._reached + _FORWARD_S:
                    self._reached = time
            return
        self.packets += self._start is not None  # a recording may begin between key frames
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            self.damaged += self._start is not None
            return
        for frame in frames:
            yield self._place(frame)

    def frames(self) -> Iterator[Timed]:
        container = self.stream.container
        for packet in container.demux() if self._may_jump else container.demux(self.stream):
            yield from self.decode(packet)

    def seek(self, seconds: float) -> None:
        """Go to the key frame before this time. The first frame must have been read."""
        container = self.stream.container
        container.seek(int(seconds * av.time_base) + (container.start_time or 0))
        self._start = None

    def _place(self, frame: Any) -> Timed:
        start = self.end
        if (ticks := frame.dts if self._by_arrival else frame.pts) is not None:
            stamp = float(ticks * self.stream.time_base)
            self._origin = stamp if self._origin is None else self._origin
            start = stamp - self._origin
            went_back = self._start is not None and start < self._start - _BACK_S
            if went_back or (self._may_jump and start > self._reached + _FORWARD_S):
                self._origin, start = stamp - self._reached, self._reached
        self._start, self.end = start, start + self._duration(frame)
        self._reached = max(self._reached, self.end)
        if isinstance(frame, av.VideoFrame):
            frame = Picture(frame, float(self.stream.sample_aspect_ratio or 1))
        return start, self.end, frame

    def _duration(self, frame: Any) -> float:
        if isinstance(frame, av.AudioFrame):
            return frame.samples / frame.sample_rate
        if frame.duration:
            return float(frame.duration * self.stream.time_base)
        return 1 / float(self.stream.guessed_rate or FPS)


def video_stream(container: InputContainer, name: object) -> av.VideoStream:
    cover = av.stream.Disposition.attached_pic
    streams = [s for s in container.streams.video if not s.disposition & cover]
    if not streams:
        raise InputError(f"{name}: holds no video")
    best = container.streams.best("video")
    stream = next((s for s in streams if s is best), streams[0])
    if stream.cctx is None:
        raise InputError(f"{name}: its video is in a format that cannot be decoded")
    return stream


def _audio_stream(container: InputContainer, name: object) -> Any:
    # FFmpeg finds no best stream if the sound starts after the part that it probes.
    stream = container.streams.best("audio") or next(iter(container.streams.audio), None)
    if stream and stream.cctx is None:
        raise InputError(f"{name}: its sound is in a format that cannot be decoded")
    return stream


def at_fixed_rate(frames: Iterable[Timed[Picture]]) -> Iterator[Picture]:
    """The picture on show at each 24th of a second. The first one also stands for earlier times."""
    ticks, shown, end = 0, None, 0.0
    for start, stop, frame in frames:
        due = _nearest_tick(start)
        for _ in range(ticks, due):
            yield shown or frame
        ticks, shown, end = max(ticks, due), frame, stop
    if shown:
        for _ in range(ticks, _nearest_tick(end)):
            yield shown


def _nearest_tick(seconds: float) -> int:
    # Just over a half, since containers round times: at 48 fps, ties would fall either way.
    return math.floor(seconds * FPS + 0.52)


def _snippets(pictures: Iterable[Timed], sound: Soundtrack | None) -> Iterator[Snippet]:
    held, count = [], 0
    for picture in at_fixed_rate(pictures):
        held.append(picture)
        if len(held) == FRAMES:
            count += 1
            yield Snippet(held, sound.until(count * SNIPPET_S) if sound else None)
            held = []


@contextmanager
def open_file(path: Path) -> Iterator[InputContainer]:
    """FFmpeg's errors, also those of later reading, become ours."""
    # No name is taken for an address, and a playlist cannot send us to the network.
    options = {"protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", container_options=options) as file:
            yield file
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be read as a video: {error.strerror}") from None


def frame_rate(path: Path) -> float:
    """The mean one, if it varies."""
    with open_file(path) as container:
        stream = video_stream(container, path)
        return float(stream.average_rate or stream.guessed_rate or FPS)


def file_snippets(path: Path, *, audio: bool) -> Iterator[Snippet]:
    """Raises InputError if the file is broken, which may show only at its end."""
    with ExitStack() as stack:
        track = Track(video_stream(stack.enter_context(open_file(path)), path))
        sound = None
        if audio:  # read apart, since a file may hold its sound far from its pictures
            stream = _audio_stream(stack.enter_context(open_file(path)), path)
            sound = Soundtrack(Track(stream).frames() if stream else iter(()))
        yield from _snippets(_whole_frames(track, path), sound)


def _whole_frames(track: Track, path: Path) -> Iterator[Timed]:
    for timed in track.frames():
        if track.end > MAX_SNIPPETS * SNIPPET_S:
            raise InputError(f"{path}: longer than the limit of {MAX_SNIPPETS:,} snippets")
        yield timed
    stated = _stated_seconds(track.stream)
    if track.end < stated - _MISSING_S:
        raise InputError(f"{path}: cut short or damaged, at {track.end:.1f} of {stated:.1f} s")
    damage = f"{path}: {track.damaged} of {track.packets} frames are damaged"
    if track.damaged > max(1, _MOST_DAMAGE * track.packets):
        raise InputError(damage)
    if _nearest_tick(track.end) < FRAMES:
        raise InputError(f"{path}: lasts {track.end:.2f} s, less than one snippet of 2/3 s")
    if track.damaged:
        logger.warning("warning: %s; the frame before each stands in for it", damage)


def _stated_seconds(stream: av.VideoStream) -> float:
    """0 where the header states no length: FFmpeg then guesses one."""
    container = stream.container
    if container.format.name == "avi" and stream.time_base:  # its duration shrinks with the file
        return float(stream.frames * stream.time_base)
    if stream.frames and stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if "matroska" in container.format.name and isinstance(container, InputContainer):
        try:  # Matroska states where each track ends
            hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        except KeyError, ValueError:
            return 0.0
        return 3600 * hours + 60 * minutes + seconds - (container.start_time or 0) / av.time_base
    return 0.0


def pictures_at(path: Path, times: Iterable[float]) -> Iterator[Picture]:
    """Those on show at these rising times."""
    with open_file(path) as container:
        stream = video_stream(container, path)
        # In a format without an index, seeking may land after the key frame that is needed.
        has_index = stream.frames or "matroska" in container.format.name
        track, shown = Track(stream), None
        frames = track.frames()
        following = next(frames, None)
        for seconds in times:
            if has_index and following and seconds > following[0] + SNIPPET_S:
                track.seek(seconds)
                frames, shown = track.frames(), None
                following = next(frames, None)
            while following and (shown is None or following[0] <= seconds):
                shown, following = following[2], next(frames, None)
            if shown is None:
                raise InputError(f"{path}: has no picture at {seconds:.1f} s")
            yield shown


class LiveFeed:
    """The snippets of a source that can be read only once, in the order in which it is sent."""

    def __init__(self, container: InputContainer, name: str, *, audio: bool) -> None:
        self._video = Track(video_stream(container, name), live=True)
        heard = _audio_stream(container, name) if audio else None
        self._audio = Track(heard, live=True) if heard else None
        self.has_sound = heard is not None
        self._packets = container.demux()
        self._pictures: deque[Timed] = deque()
        self._sounds: deque[Timed] = deque(maxlen=_MOST_WAITING)
        self._sound = Soundtrack(self._sound_frames() if heard else iter(())) if audio else None

    def __iter__(self) -> Iterator[Snippet]:
        return _snippets(self._picture_frames(), self._sound)

    def _read(self) -> bool:
        packet = next(self._packets, None)
        if packet is None:
            return False
        self._pictures.extend(self._video.decode(packet))
        if self._audio:
            self._sounds.extend(self._audio.decode(packet))
        return True

    def _picture_frames(self) -> Iterator[Timed]:
        while self._pictures or self._read():
            if self._pictures:
                yield self._pictures.popleft()

    def _sound_frames(self) -> Iterator[Timed | None]:
        """Sound that lags is awaited for one snippet; then it counts as silence."""
        while True:
            waiting = self._pictures
            waited = bool(waiting) and waiting[-1][1] - waiting[0][0] >= SNIPPET_S
            if self._sounds:
                yield self._sounds.popleft()
            elif waited or len(waiting) >= _MOST_WAITING or not self._read():
                yield None
