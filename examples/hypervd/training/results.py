"""A run's test scores and figures, tied by digests to what gave them."""

from typing import Any

import numpy as np
import xxhash

from lorentzgnn.io import read_json, write_json
from lorentzgnn_hypervd.data.catalog import Catalog
from lorentzgnn_hypervd.data.checks import has_ground_truth
from lorentzgnn_hypervd.data.fingerprint import features_digest, intervals_digest, timing_digest
from lorentzgnn_hypervd.errors import InputError, Problems
from lorentzgnn_hypervd.evaluation.metrics import Frames
from lorentzgnn_hypervd.evaluation.scores import ScoreFile, Scores, write_scores
from lorentzgnn_hypervd.evaluation.scoring import score_videos
from lorentzgnn_hypervd.models.checkpoint import checksum
from lorentzgnn_hypervd.models.detector import Detector
from lorentzgnn_hypervd.runtime import Runtime
from lorentzgnn_hypervd.training.run import FORMAT_VERSION, Run

# How far another device or back end may move a score's log, as a share of the range of them all.
_ROUNDING = {"float32": 0.002, "bf16": 0.05}
_SUBJECTS = {
    "features": "test videos",
    "timing": "frame counts or rates",
    "weights": "weights",
    "intervals": "test labels",
}


class Results:
    def __init__(self, run: Run, catalog: Catalog, model: Detector, runtime: Runtime) -> None:
        self.run, self.source, self.model, self.runtime = run, catalog.source, model, runtime
        self.videos = catalog.split("test")
        self.digests = {
            "features": features_digest(self.videos, audio=model.settings.audio_dim > 0),
            "timing": timing_digest(self.videos),
            "weights": checksum(list(model.parameters())),
            "intervals": intervals_digest(self.videos),
        }

    def settle(self, summary: dict[str, Any], *, overwrite: bool) -> dict[str, Any]:
        """Return the stored result if it is this data's, and otherwise make and store one."""
        stored = self._stored()
        tie, figures = stored.get("digests"), stored.get("test")
        if tie == self.digests | {"scores": self._scores_digest()}:
            return summary | {"test": figures}
        changed = [name for name in self.digests if tie and tie.get(name) != self.digests[name]]
        # Gaining test videos, or labels for them, loses nothing.
        lost = [name for name in changed if figures or name != "intervals"]
        if lost and (figures or self.run.scores_file.exists()) and not overwrite:
            raise self._stale(_SUBJECTS[lost[0]])

        scores = score_videos(self.model, self.videos, self.runtime) if self.videos else {}
        replaced = bool(changed)
        if not tie:
            confirmed = self._confirm(scores, figures)
            if confirmed is None and not overwrite:
                raise self._stale("test videos or labels")
            scores, replaced = confirmed or scores, confirmed is None
        result = summary | {"test": _measure(scores)}
        self.runtime.wait_for_all()  # until all have read what is stored
        if self.runtime.is_main:
            if replaced:
                self.run.cost_file.unlink(missing_ok=True)
            self._write(result, scores)
        return result

    def _stored(self) -> dict[str, Any]:
        try:
            return read_json(self.run.result_file)
        except InputError, FileNotFoundError:  # all of it can be made again
            return {}

    def _confirm(self, fresh: Scores, figures: dict[str, float] | None) -> Scores | None:
        """Without digests, as in format 1: the stored scores, if this data gives the same again."""
        scores = fresh
        if self.run.scores_file.exists():
            try:
                file = ScoreFile(self.run.scores_file)
                scores = file.join(self.videos, Problems())
            except InputError:
                return None
            rounding = _ROUNDING[self.runtime.precision]
            if len(file.by_name) != len(fresh) or not _alike(scores, fresh, rounding):
                return None
        if figures:
            found = _measure(scores)
            if not found or any(abs(found[name] - figures[name]) > 1e-9 for name in found):
                return None
        return scores

    def _write(self, result: dict[str, Any], scores: Scores) -> None:
        if scores:
            write_scores(self.run.scores_file, scores)
        else:
            self.run.scores_file.unlink(missing_ok=True)
        digests = self.digests | {"scores": self._scores_digest()}
        content = {"format_version": FORMAT_VERSION, **result, "digests": digests}
        write_json(self.run.result_file, content)

    def _scores_digest(self) -> str:
        path = self.run.scores_file
        return xxhash.xxh3_64_hexdigest(path.read_bytes()) if path.exists() else ""

    def _stale(self, subject: str) -> InputError:
        return InputError(
            f"{self.run.folder}: its test results came from other {subject} than it has now, with "
            f"{self.source}; pass --overwrite to replace them, or use `hypervd evaluate`"
        )


def _alike(stored: Scores, fresh: Scores, rounding: float) -> bool:
    old, new = (
        np.log(np.concatenate(list(scores.values())).clip(min=np.finfo(float).tiny))
        for scores in (stored, fresh)
    )
    return np.allclose(old, new, rtol=1e-5, atol=rounding * np.ptp(old))


def _measure(scores: Scores) -> dict[str, float] | None:
    if has_ground_truth(list(scores)) and (frames := Frames.of(scores)).has_both_labels():
        return frames.metrics()
    return None
