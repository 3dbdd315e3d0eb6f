"""A video's sound as VGGish hears it: mono at 16 kHz, and then 96 windows of 64 mel bands."""

from collections.abc import Iterator
from functools import cache

import av
import numpy as np

RATE = 16_000
WINDOWS, BANDS = 96, 64
_WINDOW, _HOP, _FFT = 400, 160, 512
SAMPLES = (WINDOWS - 1) * _HOP + _WINDOW
_LOW_HZ, _HIGH_HZ = 125.0, 7500.0
LOG_OFFSET = 0.01
_SLACK = RATE // 25  # timestamps are rounded, so smaller gaps and overlaps are not real


class Soundtrack:
    """Lays sound out on the video's timeline. Where there is none, there is silence.

    Args:
        frames: Each with its start and end in seconds, or None if no more has arrived yet.
    """

    def __init__(self, frames: Iterator[tuple[float, float, av.AudioFrame] | None]) -> None:
        self._frames = frames
        self._pieces: list[tuple[int, np.ndarray]] = []  # by the number of their first sample
        self._end: int | None = None
        self._format: tuple[str, str, int] | None = None
        self._resampler = av.AudioResampler()
        self._expected = 0.0  # where the next frame starts, if none is missing

    def until(self, seconds: float) -> np.ndarray:
        """The samples that end at this time, which must not fall from one call to the next."""
        stop = round(seconds * RATE)
        while (self._end is None or self._end < stop) and (timed := next(self._frames, None)):
            self._add(*timed)
        start, samples = stop - SAMPLES, np.zeros(SAMPLES, np.float32)
        self._pieces = [(at, piece) for at, piece in self._pieces if at + len(piece) > start]
        for at, piece in self._pieces:
            low, high = max(at, start), min(at + len(piece), stop)
            if low < high:
                samples[low - start : high - start] = piece[low - at : high - at]
        return samples

    def _add(self, start: float, end: float, frame: av.AudioFrame) -> None:
        kind = frame.format.name, frame.layout.name, frame.sample_rate
        if self._end is None or kind != self._format or abs(start - self._expected) * RATE > _SLACK:
            self._format, self._expected, self._end = kind, start, round(start * RATE)
            self._resampler = av.AudioResampler("fltp", rate=RATE)
        self._expected += end - start
        frame.pts = None
        for resampled in self._resampler.resample(frame):
            # The mean of the channels, as VGGish's own input takes it.
            planes = [np.frombuffer(p, np.float32, resampled.samples) for p in resampled.planes]
            self._pieces.append((self._end, np.mean(planes, axis=0)))
            self._end += resampled.samples


def log_mel(samples: np.ndarray) -> np.ndarray:
    """``[windows, 64]``, from a window of 25 ms every 10 ms."""
    windows = np.lib.stride_tricks.sliding_window_view(samples, _WINDOW)[::_HOP]
    periodic_hann = np.hanning(_WINDOW + 1)[:-1]
    magnitudes = np.abs(np.fft.rfft(windows * periodic_hann, _FFT))
    # Not a matrix product: NumPy's BLAS threads would go on spinning beside torch's.
    bands = np.einsum("wf,bf->wb", magnitudes, _mel_bands())
    return np.log(bands + LOG_OFFSET).astype(np.float32)


@cache
def _mel_bands() -> np.ndarray:
    """``[64, frequencies]``: triangles of height 1, with sides that are straight in mels."""
    bins = _mels(np.fft.rfftfreq(_FFT, 1 / RATE))
    low, high = _mels(np.array([_LOW_HZ, _HIGH_HZ])).tolist()
    edges, step = np.linspace(low, high, BANDS + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(bins - edges[1:-1, None]) / step)


def _mels(hertz: np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)
