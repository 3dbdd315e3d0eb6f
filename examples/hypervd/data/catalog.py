"""A collection of videos, found in a folder or listed in a manifest."""

from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from lorentzgnn_hypervd.data.annotations import annotate
from lorentzgnn_hypervd.data.manifest import read_manifest
from lorentzgnn_hypervd.data.provenance import Record, record_of
from lorentzgnn_hypervd.data.video import Video
from lorentzgnn_hypervd.data.xd_violence import read_folder
from lorentzgnn_hypervd.errors import InputError, Problems
from lorentzgnn_hypervd.settings import Timing

SYNTHETIC_MARKER = "SYNTHETIC.txt"


@dataclass
class Catalog:
    source: Path
    videos: list[Video]
    bad_rows: list[str] = field(default_factory=list)  # why rows of a manifest gave no video
    extractor: Record | None = None  # None if unknown

    @classmethod
    def read(
        cls, source: Path, annotations: Path | None, timing: Timing, problems: Problems
    ) -> Catalog:
        """List the videos without opening their features."""
        if not source.exists():
            raise InputError(f"{source}: no such file or folder")
        if (source / "manifest.csv").is_file():
            source = source / "manifest.csv"
        known = len(problems.errors)
        videos = (read_folder if source.is_dir() else read_manifest)(source, timing, problems)
        bad_rows = [] if source.is_dir() else problems.errors[known:]
        if annotations:
            with problems.collect():
                annotate(videos, annotations, problems)

        first_seen: dict[str, Video] = {}
        for video in videos:
            first = first_seen.setdefault(video.name, video)
            if first.split != video.split:
                splits = f"{first.split or 'none'} and {video.split or 'none'}"
                problems.errors.append(f"{source}: {video.name!r} is in both splits, {splits}")
            elif first is not video:
                problems.errors.append(f"{source}: a repeated name, {video.name!r}")
        trained_on = {v.visual_files: v.name for v in videos if v.split == "train"}
        problems.warnings += [
            f"{source}: {video.name!r} has the features of {name!r}, so it is in both splits"
            for video in videos
            if video.split in ("val", "test") and (name := trained_on.get(video.visual_files))
        ]
        extractor = record_of(file for video in videos for file in video.visual_files)
        return cls(source, videos, bad_rows, extractor)

    @property
    def title(self) -> str:
        """What to call the data wherever its figures show."""
        synthetic = (self.source / SYNTHETIC_MARKER).exists()
        return "synthetic data" if synthetic else str(self.source)

    def split(self, *names: str) -> list[Video]:
        return [video for video in self.videos if video.split in names]

    def narrow(self, split: str | None) -> Catalog:
        if split and not self.split(split):
            raise InputError(f"{self.source}: has no videos in the {split} split")
        return self._of(self.split(split)) if split else self

    def without(self, videos: Container[Video]) -> Catalog:
        return self._of([video for video in self.videos if video not in videos])

    def _of(self, videos: list[Video]) -> Catalog:
        return Catalog(self.source, videos, extractor=self.extractor)

    def drop_audio(self) -> None:
        for video in self.videos:
            video.audio_file = None

    def widths(self) -> tuple[int, int]:
        """The widths of the visual and the audio features, once inspected. 0 means no audio."""
        video = self.videos[0]
        return video.crops[0].width, video.audio.width if video.audio else 0


def find_annotations(source: Path, given: Path | None) -> Path | None:
    """The annotations that the user named, or else those that lie in the data's folder."""
    beside = source / "annotations.txt"
    return given or (beside if beside.is_file() else None)
