"""From decoded frames to the upright pictures that a network sees."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from av.video.reformatter import VideoReformatter

from lorentzgnn_hypervd.extract.decode import Picture
from lorentzgnn_hypervd.extract.motion import Window

_CROP = 224 / 256  # of the short side
CROPS = [Window(_CROP, *place) for place in ((0.5, 0.5), (0, 0), (0, 1), (1, 0), (1, 1))]
_MOST_ASPECT = 8


def aspect(picture: Picture) -> float:
    """Width over height, as a player shows it."""
    stored = picture.data.width / picture.data.height * picture.pixel_aspect
    return min(max(1 / stored if _turns(picture) % 2 else stored, 1 / _MOST_ASPECT), _MOST_ASPECT)


def _turns(picture: Picture) -> int:
    return round(picture.data.rotation / 90)


class Scaler:
    """Gives bytes ``[height, width, 3]``, or grey ones. It keeps its filters for each size."""

    def __init__(self) -> None:
        self._reformatters: dict[object, VideoReformatter] = defaultdict(VideoReformatter)

    def crops(
        self, pictures: Sequence[Picture], windows: Sequence[Window], side: int
    ) -> np.ndarray:
        """``[windows, pictures, side, side, 3]``."""
        crops = np.empty((len(windows), len(pictures), side, side, 3), np.uint8)
        for index, picture in enumerate(pictures):
            sizes = {window.size for window in windows}
            wholes = {size: self.scaled(picture, round(side / size)) for size in sizes}
            for crop, (size, down, right) in zip(crops, windows, strict=True):
                height, width, _ = wholes[size].shape
                y, x = int(down * (height - side)), int(right * (width - side))
                crop[index] = wholes[size][y : y + side, x : x + side]
        return crops

    def scaled(self, picture: Picture, short_side: int) -> np.ndarray:
        ratio = aspect(picture)
        width, height = (round(short_side * max(1, r)) for r in (ratio, 1 / ratio))
        return self._upright(picture, width, height, "rgb24", "BILINEAR")

    def grey_squares(self, pictures: Sequence[Picture], side: int) -> np.ndarray:
        return np.stack([self._upright(p, side, side, "gray", "AREA") for p in pictures])

    def _upright(
        self, picture: Picture, width: int, height: int, kind: str, how: str
    ) -> np.ndarray:
        reformatter, turns = self._reformatters[min(width, height), kind], _turns(picture)
        width, height = (height, width) if turns % 2 else (width, height)
        frame = reformatter.reformat(
            picture.data, width, height, kind, interpolation=how, threads=1
        )
        return np.rot90(frame.to_ndarray(), turns)
