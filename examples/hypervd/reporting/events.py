"""The events of some videos, ranked, each with its picture."""

import base64
import io
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.errors import InputError, logger
from lorentzgnn_hypervd.evaluation.scores import Event, Scores, find_events
from lorentzgnn_hypervd.extract import require_video_extra

MOST_EVENTS = 1000
_SHORT_SIDE = 120


class Finding(NamedTuple):
    video: Video
    event: Event
    peak_s: float  # the middle of the snippet with the highest score


def ranked_events(scores: Scores, threshold: float) -> list[Finding]:
    findings = []
    for video, values in scores.items():
        edges = video.second_edges()
        for event in find_events(video, values, threshold):
            first, last = np.searchsorted(edges, [event.start_s, event.end_s])
            peak = first + values[first : max(last, first + 1)].argmax()
            findings.append(Finding(video, event, float(edges[peak : peak + 2].mean())))
    return sorted(findings, key=lambda finding: -finding.event.peak_score)


def thumbnails(findings: list[Finding]) -> dict[Finding, str]:
    """As data URLs, for the videos whose files are still there."""
    by_file: dict[Path, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: finding.peak_s):
        if finding.video.footage:
            by_file[finding.video.footage].append(finding)
    urls: dict[Finding, str] = {}
    causes = []
    for path, own in by_file.items():
        try:
            urls |= dict(zip(own, _jpegs(path, [finding.peak_s for finding in own]), strict=True))
        except InputError as error:
            causes.append(str(error))
    if causes:
        logger.warning("warning: %d videos have no thumbnails: %s", len(causes), causes[0])
    return urls


def _jpegs(path: Path, seconds: list[float]) -> list[str]:
    require_video_extra()
    from lorentzgnn_hypervd.extract.decode import pictures_at
    from lorentzgnn_hypervd.extract.pictures import Scaler

    urls, scaler = [], Scaler()
    for picture in pictures_at(path, seconds):
        buffer = io.BytesIO()
        Image.fromarray(scaler.scaled(picture, _SHORT_SIDE)).save(buffer, "JPEG", quality=80)
        urls.append("data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode())
    return urls
