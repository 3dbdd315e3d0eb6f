"""From decoded frames to the upright square crops that a network sees."""

from collections.abc import Sequence

import numpy as np
from av.video.reformatter import VideoReformatter

from lorentzgnn_hypervd.extract.decode import Picture

_MARGIN = 256 / 224  # the short side, against a crop's
_MOST_ASPECT = 8


class Cropper:
    """Crop 0 is the centre, or with ``whole`` all of the picture. Crops 1 to 4 are the corners."""

    def __init__(self, side: int, crops: int, *, whole: bool) -> None:
        self.side, self.crops, self.whole = side, crops, whole
        self._scalers = VideoReformatter(), VideoReformatter()  # each keeps its filters

    def __call__(self, frames: Sequence[Picture]) -> np.ndarray:
        """RGB bytes ``[crops, frames, side, side, 3]``."""
        return np.stack([self._cut(frame) for frame in frames], axis=1)

    def _cut(self, frame: Picture) -> np.ndarray:
        side, crops = self.side, []
        if self.whole:
            crops.append(_upright(frame, side, side, self._scalers[0]))
        if len(crops) < self.crops:
            picture = scaled(frame, round(side * _MARGIN), self._scalers[1])
            down, right = picture.shape[0] - side, picture.shape[1] - side
            places = [(down // 2, right // 2), (0, 0), (0, right), (down, 0), (down, right)]
            crops += [picture[y : y + side, x : x + side] for y, x in places][len(crops) :]
        return np.stack(crops[: self.crops])


def scaled(frame: Picture, short_side: int, scaler: VideoReformatter | None = None) -> np.ndarray:
    """The picture as a player shows it, in RGB bytes ``[height, width, 3]``."""
    aspect = frame.data.width / frame.data.height * frame.pixel_aspect
    aspect = min(max(aspect, 1 / _MOST_ASPECT), _MOST_ASPECT)
    width, height = (round(short_side * max(1, ratio)) for ratio in (aspect, 1 / aspect))
    return _upright(frame, width, height, scaler or VideoReformatter())


def _upright(frame: Picture, width: int, height: int, scaler: VideoReformatter) -> np.ndarray:
    rgb = scaler.reformat(frame.data, width, height, "rgb24", interpolation="BILINEAR", threads=1)
    return np.rot90(rgb.to_ndarray(), round(frame.data.rotation / 90))
