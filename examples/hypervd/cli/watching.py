"""``hypervd watch``: events as JSON lines, as soon as they are known."""

import json
import time
from argparse import Namespace
from datetime import UTC, datetime

from lorentzgnn_hypervd.cli.extraction import extractor_for
from lorentzgnn_hypervd.errors import InputError, logger
from lorentzgnn_hypervd.extract import require_video_extra

_PACE_SNIPPETS = 30  # over which the pace is judged


class Announcer:
    """Follows the runs of scores that reach the threshold, and prints their starts and ends."""

    def __init__(self, threshold: float, every_score: bool, dated: bool) -> None:
        self.threshold, self.every_score, self.dated = threshold, every_score, dated
        self._open: dict[str, float] | None = None
        self._end_s = 0.0
        self._is_lost = False

    def add(self, start_s: float, end_s: float, score: float) -> None:
        if self._is_lost:
            self._print("back", start_s=start_s)
        self._end_s, self._is_lost = end_s, False
        if self.every_score:
            self._print("score", start_s=start_s, end_s=end_s, score=score)
        if score < self.threshold:
            self.close()
        elif self._open:
            self._open |= {"end_s": end_s, "peak_score": max(self._open["peak_score"], score)}
        else:
            self._open = {"start_s": start_s, "end_s": end_s, "peak_score": score}
            self._print("start", start_s=start_s, score=score)

    def lose(self, cause: str) -> None:
        self.close()
        self._is_lost = True
        self._print("lost", end_s=self._end_s, cause=cause)

    def close(self) -> None:
        event, self._open = self._open, None
        if event:
            self._print("end", **event)

    def _print(self, event: str, **facts: object) -> None:
        if self.dated:
            facts["at"] = datetime.now(UTC).isoformat(timespec="milliseconds")
        print(json.dumps({"event": event, **facts}), flush=True)


def watch(args: Namespace) -> None:
    require_video_extra()
    from lorentzgnn_hypervd.extract.source import Loss, Source

    source = Source(args.source, args.format, args.stall_seconds, args.retry_seconds)
    from lorentzgnn_hypervd.cli.scoring import event_threshold
    from lorentzgnn_hypervd.models.checkpoint import Checkpoint
    from lorentzgnn_hypervd.models.live import LiveScorer
    from lorentzgnn_hypervd.models.load import load_model
    from lorentzgnn_hypervd.runtime import start_runtime

    checkpoint = Checkpoint.read(args.checkpoint)
    checkpoint.require_model(args.model)
    with start_runtime(args.device, None) as runtime:
        model = load_model(checkpoint).to(runtime.device)
        try:
            scorer = LiveScorer(model)
        except InputError as error:
            raise InputError(f"{checkpoint.path}: {error}") from None
        extractor = extractor_for(checkpoint, args, runtime)
        threshold = event_threshold(args, model.calibration, lambda: model.calibration.alarms)
        logger.info(
            "watching %s; an event is a run of scores of %.6g or more", source.name, threshold
        )
        announcer = Announcer(threshold, every_score=args.scores, dated=not source.is_file)
        pace = None if source.is_file else Pace()
        try:
            for arrival in source.read(audio=extractor.hears):
                if isinstance(arrival, Loss):
                    announcer.lose(arrival.cause)
                    scorer.reset()  # what came before a gap is no context for what follows
                    continue
                began = time.monotonic()
                score = scorer.push(**extractor(arrival.snippet))
                announcer.add(arrival.start_s, arrival.end_s, score)
                if pace:
                    pace.add(time.monotonic() - began, arrival.end_s - arrival.start_s)
        finally:
            announcer.close()


class Pace:
    """Warns, once, if scoring is slower than the source."""

    def __init__(self) -> None:
        self._count, self._load, self._warned = 0, 0.0, False

    def add(self, took_s: float, lasted_s: float) -> None:
        self._count += 1
        self._load += took_s / lasted_s / _PACE_SNIPPETS
        if self._count < _PACE_SNIPPETS:
            return
        if self._load > 1 and not self._warned:
            self._warned = True
            logger.warning(
                "warning: scoring takes %.1f times as long as the video, so alerts will come "
                "ever later; use a GPU, or --crops 1",
                self._load,
            )
        self._count, self._load = 0, 0.0
