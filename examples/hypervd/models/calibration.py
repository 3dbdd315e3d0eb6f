"""From logits to scores, and the score at which an event starts.

Dropout and the top-k loss shift all logits by tens, differently in every run, so their sigmoid
ranks snippets but has no fixed meaning.
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp

from lorentzgnn_hypervd.data.video import Video

_LEAST_SLOPE = 0.5  # per deviation of the peaks; above 0, so that the order always stays
_KNEE = 2.0  # log odds beyond this are compressed, or high scores would tie at 1
_MARGIN = 1e-3  # in log odds: more than a score moves when it is computed in another batch


@dataclass(frozen=True)
class FalseAlarms:
    """What normal videos raise. At ``levels[n - 1]``, a falling threshold first gives n events."""

    levels: tuple[float, ...] = ()
    hours: float = 0.0

    @classmethod
    def of(cls, scores: Mapping[Video, np.ndarray]) -> FalseAlarms:
        # Each snippet that reaches the threshold is an event; a pair of neighbours joins two.
        starts = np.concatenate(list(scores.values()))
        joins = np.concatenate([np.minimum(s[1:], s[:-1]) for s in scores.values()])
        levels = np.unique(starts)[::-1]
        events = np.searchsorted(np.sort(-starts), -levels, "right")
        events -= np.searchsorted(np.sort(-joins), -levels, "right")
        rises = np.diff(np.maximum.accumulate(events), prepend=0)
        hours = sum(float(video.second_edges()[-1]) for video in scores) / 3600
        return cls(tuple(np.repeat(levels, rises).tolist()), hours)

    def can_show(self, per_hour: float) -> bool:
        return per_hour * self.hours >= 1

    def threshold(self, per_hour: float) -> float:
        """Just above the n-th false alarm, where new footage as long would raise about n."""
        count = min(max(math.floor(per_hour * self.hours), 1), len(self.levels))
        level = self.levels[count - 1]
        return max(float(expit(logit(level) + _MARGIN)), math.nextafter(level, 2))


@dataclass(frozen=True)
class Calibration:
    """By default, scores are the mean over crops of the sigmoid, and events start at 0.5."""

    slope: float | None = None
    centre: float = 0.0
    boundary: float = 0.5  # the peak score of a video that is as likely violent as normal
    alarms: FalseAlarms = FalseAlarms()
    false_alarms_per_hour: float | None = None

    @classmethod
    def fit(cls, logits: Mapping[Video, np.ndarray], *, rescale: bool = True) -> Calibration:
        """From held-out videos of both labels. Without ``rescale``, only thresholds are found."""
        peaks = np.array([_log_odds(z).max() for z in logits.values()])
        slope, centre = _fit_logistic(peaks, np.array([video.label == 1 for video in logits]))
        fitted = cls(slope, centre) if rescale else cls(boundary=float(expit(centre)))
        normal = {video: fitted.scores(z) for video, z in logits.items() if video.label == 0}
        return dataclasses.replace(fitted, alarms=FalseAlarms.of(normal))

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "alarms": dict(vars(self.alarms))}

    @classmethod
    def from_dict(cls, values: dict[str, Any] | None) -> Calibration | None:
        return cls(**{**values, "alarms": FalseAlarms(**values["alarms"])}) if values else None

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """Float64 scores ``[T]`` of a video's logits ``[crops, T]``."""
        if self.slope is None:
            return expit(logits).mean(axis=0)
        # After the mean over crops, which keeps the order of the snippets.
        return expit(_compress(self.slope * (_log_odds(logits) - self.centre)))

    @property
    def threshold(self) -> float:
        """The least score of an event."""
        if self.false_alarms_per_hour is None:
            return self.boundary
        threshold = self.alarms.threshold(self.false_alarms_per_hour)
        if self.alarms.can_show(self.false_alarms_per_hour):
            return threshold
        return max(threshold, self.boundary)  # too little footage is no reason to lower it

    def shortfall(self) -> str | None:
        """Why the rate of false alarms that was asked for cannot be promised, if it cannot."""
        rate, hours = self.false_alarms_per_hour, self.alarms.hours
        if rate is None or self.alarms.can_show(rate):
            return None
        return (
            f"{60 * hours:.3g} minutes of normal video cannot show {rate:g} false alarms an hour: "
            f"they raise none, but other video may raise {1 / hours:.3g}; "
            "give predict more with --normal-videos"
        )


def _log_odds(logits: np.ndarray) -> np.ndarray:
    """Of the mean over crops of the sigmoid, exact even where that rounds to 0 or 1."""
    return logsumexp(log_expit(logits), axis=0) - logsumexp(log_expit(-logits), axis=0)


def _compress(log_odds: np.ndarray) -> np.ndarray:
    return _KNEE * np.arcsinh(log_odds / _KNEE)


def _fit_logistic(peaks: np.ndarray, violent: np.ndarray) -> tuple[float, float]:
    """Platt's scaling, with both labels weighted alike. Returns the slope and the centre."""
    from scipy.optimize import minimize

    weights = np.where(violent, 0.5 / violent.sum(), 0.5 / (~violent).sum())
    mean = weights @ peaks
    deviation = math.sqrt(weights @ (peaks - mean) ** 2) or 1.0
    x = np.stack([(peaks - mean) / deviation, np.ones(len(peaks))], axis=1)
    # Soft targets keep the slope finite when a few videos happen to be told apart.
    doubt = 1 / (len(peaks) / 2 + 2)
    targets = np.where(violent, 1 - doubt, doubt)

    def loss(line: np.ndarray) -> float:
        z = _compress(x @ line)
        return weights @ (np.logaddexp(0, z) - targets * z)

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    slope, offset = minimize(loss, [1.0, 0.0], bounds=bounds).x
    return float(slope / deviation), float(mean - offset * deviation / slope)
