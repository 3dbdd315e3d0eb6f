"""What ``watch`` reads: a file, a pipe, a camera, or a stream that may stall and drop."""

import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av

from lorentzgnn_hypervd.errors import InputError, logger
from lorentzgnn_hypervd.extract.decode import SNIPPET_S, LiveFeed, Snippet, file_snippets

_PAUSE_S = 0.5  # between attempts to connect
_MISSING_S = 2.0
_OPTIONS = {"analyzeduration": "1000000"}  # FFmpeg would look at 5 s before it hands over any
_BY_SCHEME = {"udp": {"overrun_nonfatal": "1"}, "rtsp": {"rtsp_flags": "prefer_tcp"}}


class Arrival(NamedTuple):
    start_s: float
    end_s: float
    snippet: Snippet


class Loss(NamedTuple):
    cause: str


@dataclass(frozen=True)
class Source:
    address: str
    format: str | None
    stall_s: float
    retry_s: float

    def __post_init__(self) -> None:
        if not (self.format or self._is_url or self.address == "-" or self._path.exists()):
            raise InputError(f"{self.name}: no such file or camera, and not a URL")
        if not self._is_url and self._path.is_dir():
            raise InputError(f"{self.name}: is a folder; watch takes one source, predict many")
        if self.stall_s <= 0:
            raise InputError("--stall-seconds must be above 0")
        if self.format:
            try:
                av.ContainerFormat(self.format, "r")
            except ValueError:
                raise InputError(f"--format {self.format}: FFmpeg cannot read that") from None

    @property
    def name(self) -> str:
        """Without the password or token that a camera's URL often holds."""
        return re.sub(r"(?<=://).*@|\?.*", "", self.address) if self._is_url else self.address

    @property
    def is_file(self) -> bool:
        return not (self.format or self._is_url) and self._path.is_file()

    @property
    def _is_url(self) -> bool:
        return re.match(r"\w[\w+.-]+://", self.address) is not None

    @property
    def _path(self) -> Path:
        path = Path(self.address)
        numbered = self.address.isdigit() and sys.platform == "linux" and not path.exists()
        return Path(f"/dev/video{self.address}") if numbered else path

    def read(self, *, audio: bool) -> Iterator[Arrival | Loss]:
        """Times count from the start of the source, and run on while it is lost."""
        if self.is_file:
            return _timed(file_snippets(self._path, audio=audio), 0.0)
        return self._follow(audio)

    def _follow(self, audio: bool) -> Iterator[Arrival | Loss]:
        may_return = self._is_url or self._path.is_char_device()
        began = lost_at = None
        end_s = 0.0
        while True:
            length_s = None
            try:
                with self._open() as container:
                    length_s = container.duration and container.duration / av.time_base
                    feed = LiveFeed(container, self.name, audio=audio)
                    if audio and not feed.has_sound and began is None:
                        logger.warning("warning: %s has no sound, so it is silent", self.name)
                    start_s = 0.0 if began is None else max(end_s, time.monotonic() - began)
                    began = began or time.monotonic()
                    for arrival in _timed(iter(feed), start_s):
                        yield arrival
                        end_s, lost_at = arrival.end_s, None
                is_whole = end_s >= length_s - _MISSING_S if length_s else not may_return
                if is_whole:
                    return
                cause = "it ended"
            except av.FFmpegError as error:
                stalled = isinstance(error, av.ExitError | av.TimeoutError)
                cause = f"nothing came for {self.stall_s:g} s" if stalled else str(error.strerror)
            except InputError as error:
                if began is None:
                    raise
                cause = str(error)
            if began is None:
                raise InputError(f"{self.name}: cannot be opened: {cause}")
            if lost_at is None:
                lost_at = time.monotonic()
                yield Loss(cause)
            # A recording would start again from its beginning.
            if length_s or not may_return or time.monotonic() - lost_at >= self.retry_s:
                raise InputError(f"{self.name}: lost at {end_s:.1f} s, and not back: {cause}")
            time.sleep(_PAUSE_S)

    def _open(self) -> av.container.InputContainer:
        address, kind = self.address, self.format
        if address == "-":
            address = "pipe:0"
        elif not self._is_url and self._path.exists():
            address = str(self._path.absolute())
            kind = kind or ("v4l2" if self._path.is_char_device() else None)
        timeout = None if self.address == "-" or self._path.is_fifo() else self.stall_s
        options = _OPTIONS | _BY_SCHEME.get(address.partition("://")[0], {})
        return av.open(address, "r", kind, container_options=options, timeout=timeout)


def _timed(snippets: Iterator[Snippet], start_s: float) -> Iterator[Arrival]:
    for index, snippet in enumerate(snippets):
        yield Arrival(start_s + index * SNIPPET_S, start_s + (index + 1) * SNIPPET_S, snippet)
