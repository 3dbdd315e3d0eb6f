"""What ``predict``, ``evaluate`` and ``report`` share: running a checkpoint over checked data."""

import dataclasses
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from lorentzgnn_hypervd.cli.extraction import extract_videos, extractor_for
from lorentzgnn_hypervd.cli.inputs import asked_timing, check_for_model, read_catalog
from lorentzgnn_hypervd.data.annotations import annotate
from lorentzgnn_hypervd.data.catalog import Catalog, find_annotations
from lorentzgnn_hypervd.data.checks import has_ground_truth, require_measurable
from lorentzgnn_hypervd.data.footage import find_footage, is_footage
from lorentzgnn_hypervd.errors import InputError, Problems, logger
from lorentzgnn_hypervd.evaluation.scores import Scores
from lorentzgnn_hypervd.evaluation.scoring import score_good_videos, score_videos
from lorentzgnn_hypervd.models.calibration import Calibration, FalseAlarms
from lorentzgnn_hypervd.models.checkpoint import Checkpoint
from lorentzgnn_hypervd.models.load import load_model
from lorentzgnn_hypervd.runtime import Runtime, start_runtime

if TYPE_CHECKING:
    from lorentzgnn_hypervd.extract.extractor import Extractor


class Prediction(NamedTuple):
    catalog: Catalog  # the videos that were scored
    scores: Scores
    threshold: float
    skipped: list[tuple[str, str]]  # a name, if the video has one, and the cause


class Scorer:
    def __init__(self, args: Namespace, runtime: Runtime, cleanup: ExitStack) -> None:
        self.args, self._cleanup = args, cleanup
        self.unreadable: list[tuple[str, str]] = []  # video files, with their causes
        self.runtime = dataclasses.replace(runtime, precision=args.precision or "float32")
        self.checkpoint = Checkpoint.read(args.checkpoint)
        self.checkpoint.require_model(args.model)
        self.model = load_model(self.checkpoint).to(runtime.device)
        self.timing = asked_timing(args, self.checkpoint.timing)
        if not (self.checkpoint.calibration or self.checkpoint.is_released):
            logger.warning(
                "warning: %s is of format 1, which holds no threshold for events and no scale of "
                "features; `hypervd train --resume` adds them, and changes no score",
                self.checkpoint.path,
            )

    def score_test_split(self) -> tuple[Catalog, Scores]:
        problems = Problems()
        return self._measure(read_catalog(self.args, self.timing, problems), problems)

    def _measure(self, catalog: Catalog, problems: Problems) -> tuple[Catalog, Scores]:
        if not problems.errors:
            catalog = catalog.narrow("test")
        check_for_model(catalog, self.checkpoint, self.args, problems)
        require_measurable(catalog.videos, catalog.source, problems)
        return catalog, score_videos(self.model, catalog.videos, self.runtime)

    def predict(self) -> Prediction:
        problems = Problems()
        return self._predict(self._read(problems), self.args.split, problems)

    def survey(self) -> tuple[Prediction, bool]:
        """For a report, and whether it has annotations to measure the scores against."""
        problems = Problems()
        whole = self._read(problems)
        test = whole.split("test")
        split = self.args.split or ("test" if test else None)
        if split == "test" and (has_ground_truth(test) or self.args.annotations):
            catalog, scores = self._measure(whole, problems)
            return Prediction(catalog, scores, self._threshold(whole), self.unreadable), True
        return self._predict(whole, split, problems), False

    def _read(self, problems: Problems) -> Catalog:
        args = self.args
        if not is_footage(args.data):
            return read_catalog(args, self.timing, problems)
        catalog = self._extract(args.data, args.split)
        if "annotations" in args and (path := find_annotations(args.data, args.annotations)):
            for video in catalog.videos:
                video.split = video.split or "test"
            with problems.collect():
                annotate(catalog.videos, path, problems)
        return catalog

    @cached_property
    def _extractor(self) -> Extractor:
        return extractor_for(self.checkpoint, self.args, self.runtime)

    def _extract(self, source: Path, split: str | None = None) -> Catalog:
        """Broken files are left out, since that may show only after hours of work."""
        found, extractor = Catalog(source, find_footage(source)).narrow(split), self._extractor
        scratch = self._cleanup.enter_context(TemporaryDirectory(prefix="hypervd-"))
        videos, faults = extract_videos(found.videos, Path(scratch), extractor, self.runtime)
        self.unreadable += [(video.name, causes[0]) for video, causes in faults.items()]
        if not videos:
            raise InputError(self.unreadable[-1][1])
        return Catalog(source, videos, extractor=extractor.record)

    def _predict(self, whole: Catalog, split: str | None, problems: Problems) -> Prediction:
        args = self.args
        if args.skip_bad and whole.videos:
            problems.errors[:] = [e for e in problems.errors if e not in whole.bad_rows]
        catalog = whole if problems.errors else whole.narrow(split)
        faults = check_for_model(catalog, self.checkpoint, args, problems, skip_bad=args.skip_bad)
        problems.settle()
        threshold = self._threshold(whole.without(faults))

        good = catalog.without(faults).videos
        if args.skip_bad:
            scores, unscored = (
                score_good_videos(self.model, good, self.runtime) if good else ({}, {})
            )
            faults |= unscored
        else:
            scores = score_videos(self.model, good, self.runtime)
        skipped = self.unreadable + [("", cause) for cause in whole.bad_rows]
        skipped += [(v.name, cause) for v in catalog.videos for cause in faults.get(v, ())]
        if not scores:
            raise InputError(f"{catalog.source}: no video can be scored; {skipped[0][1]}")
        return Prediction(catalog.without(faults), scores, threshold, skipped)

    def _threshold(self, catalog: Catalog) -> float:
        args, calibration = self.args, self.model.calibration
        rates = args.false_alarms_per_hour, calibration.false_alarms_per_hour
        if args.normal_videos and (args.event_threshold is not None or rates == (None, None)):
            raise InputError("--normal-videos needs --false-alarms-per-hour")
        return event_threshold(args, calibration, lambda: self._false_alarms(catalog))

    def _false_alarms(self, catalog: Catalog) -> FalseAlarms:
        """Those of ``--normal-videos``, or the stored ones, or else those of the data itself."""
        problems, labels = Problems(), {0, None} if self.args.normal_videos else {0}
        if self.args.normal_videos and is_footage(self.args.normal_videos):
            catalog = self._extract(self.args.normal_videos)
        elif self.args.normal_videos:
            catalog = Catalog.read(self.args.normal_videos, None, self.timing, problems)
        elif self.checkpoint.calibration:
            alarms, trained = self.checkpoint.calibration.alarms, self.checkpoint.timing
            stretch = self.timing.snippet_seconds / trained.snippet_seconds
            return dataclasses.replace(alarms, hours=alarms.hours * stretch)
        others = {v for v in catalog.videos if v.label not in labels or v.intervals}
        catalog = catalog.without(others | set(catalog.split("test")))
        skip_bad = self.args.skip_bad and not self.args.normal_videos
        faults = check_for_model(catalog, self.checkpoint, self.args, problems, skip_bad=skip_bad)
        problems.settle()
        # A model raises too few alarms in the videos that it learnt from.
        seen = set(self.checkpoint.normal_digests)
        videos = [v for v in catalog.without(faults).videos if v.crops[0].digest not in seen]
        if not videos:
            raise InputError(
                f"{catalog.source}: has no normal videos on which to count false alarms, "
                "outside the test split and the model's training; give some with --normal-videos"
            )
        if not seen and any(video.split == "train" for video in videos):
            logger.warning(
                "warning: false alarms are counted on the train split of %s; if the checkpoint "
                "learnt from those videos, others will raise more",
                catalog.source,
            )
        return FalseAlarms.of(score_videos(self.model, videos, self.runtime))


def event_threshold(
    args: Namespace, calibration: Calibration, false_alarms: Callable[[], FalseAlarms]
) -> float:
    if args.event_threshold is not None:
        return args.event_threshold
    rate = args.false_alarms_per_hour
    rate = calibration.false_alarms_per_hour if rate is None else rate
    if rate is None:
        return calibration.threshold
    calibration = dataclasses.replace(
        calibration, alarms=false_alarms(), false_alarms_per_hour=rate
    )
    if shortfall := calibration.shortfall():
        logger.warning("warning: %s", shortfall)
    return calibration.threshold


@contextmanager
def start_scorer(args: Namespace) -> Iterator[Scorer]:
    with start_runtime(args.device, args.workers) as runtime, ExitStack() as cleanup:
        yield Scorer(args, runtime, cleanup)
        runtime.wait_for_all()  # each may still be reading features that another extracted
