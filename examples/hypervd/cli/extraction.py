"""``hypervd extract``, and extraction on the way for the commands that read a run."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash
from tqdm import tqdm

from lorentzgnn.io import require_unused, sole_writer, write_atomically
from lorentzgnn_hypervd.cli.video_options import DEFAULT_EXTRACTOR
from lorentzgnn_hypervd.data.footage import find_footage
from lorentzgnn_hypervd.data.manifest import write_manifest
from lorentzgnn_hypervd.data.provenance import RECORD_NAME, mismatch
from lorentzgnn_hypervd.data.video import Faults, Video
from lorentzgnn_hypervd.errors import InputError, logger
from lorentzgnn_hypervd.extract import require_video_extra

if TYPE_CHECKING:
    from lorentzgnn_hypervd.extract.extractor import Extractor
    from lorentzgnn_hypervd.models.checkpoint import Checkpoint
    from lorentzgnn_hypervd.runtime import Runtime

_FEATURES, _MANIFEST, _WRITTEN = "features", "manifest.csv", "manifest.digest"
_LONGEST_WAIT = timedelta(days=30)


def extract(args: Namespace) -> int:
    require_video_extra()
    videos = find_footage(args.videos, args.labels, normal=args.normal, violent=args.violent)
    for video in videos:
        if video.label is not None:
            video.split = video.split or "train"
    folder = args.out / _FEATURES
    if not folder.is_dir() or (any(folder.glob("*.npy")) and not (folder / RECORD_NAME).exists()):
        require_unused(args.out)
    _require_unedited(args)
    from lorentzgnn_hypervd.extract.extractor import Extractor, Recipe
    from lorentzgnn_hypervd.runtime import start_runtime

    name, weights = args.extractor or DEFAULT_EXTRACTOR, (args.i3d_weights, args.vggish_weights)
    recipe = Recipe(name, args.crops or 1, not args.no_audio, *weights)
    with start_runtime(args.device, None) as runtime:
        extractor = Extractor(recipe, runtime.device)
        with runtime.on_main(_writing(args.out, extractor)):
            done, faults = extract_videos(videos, folder, extractor, runtime)
            if runtime.is_main:
                _finish(args, done, faults)
        runtime.wait_for_all()  # torchrun would stop the main process once another has failed
    return int(bool(faults))


@contextmanager
def _writing(out: Path, extractor: Extractor) -> Iterator[None]:
    from lorentzgnn_hypervd.extract.store import claim

    with sole_writer(out):
        claim(out / _FEATURES, extractor.record)
        yield


def _require_unedited(args: Namespace) -> None:
    manifest, written = args.out / _MANIFEST, args.out / _FEATURES / _WRITTEN
    ours = written.read_text().split() if written.exists() else []
    if manifest.exists() and not args.overwrite and _digest(manifest) not in ours:
        raise InputError(
            f"{manifest}: was edited since it was written; give a copy of it to --labels to keep "
            "its labels, and pass --overwrite"
        )


def _digest(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(path.read_bytes())


def _finish(args: Namespace, videos: list[Video], faults: Faults) -> None:
    for causes in faults.values():
        logger.warning("skipped %s", *causes)
    if not videos:
        raise InputError(f"{args.videos}: no video could be read")
    _require_unedited(args)
    manifest = args.out / _MANIFEST
    write_manifest(manifest, videos)
    with write_atomically(args.out / _FEATURES / _WRITTEN) as file:
        file.write(_digest(manifest))
    labels = [video.label for video in videos]
    kinds = {"violent": 1, "normal": 0, "without a label": None}
    counts = ", ".join(f"{labels.count(x)} {kind}" for kind, x in kinds.items() if x in labels)
    skipped = f"; skipped {len(faults)} that could not be read" if faults else ""
    print(f"wrote {manifest}: {len(videos)} videos ({counts}){skipped}")


def extract_videos(
    videos: list[Video], folder: Path, extractor: Extractor, runtime: Runtime
) -> tuple[list[Video], Faults]:
    """The videos that now have features, and the broken ones. Every process gets them all."""
    from lorentzgnn_hypervd.extract.store import add_video

    def size(index: int) -> int:
        footage = videos[index].footage
        return footage.stat().st_size if footage and footage.exists() else 0

    # Dealt out by size, so that the processes end at about the same time.
    own = sorted(sorted(range(len(videos)), key=size)[runtime.rank :: runtime.processes])
    outcomes: dict[int, Video | str] = {}
    hidden = None if runtime.is_main else True
    snippets = tqdm(desc="snippets", unit="", position=1, leave=False, disable=hidden)
    with _patient_wait(), snippets:
        for index in tqdm(own, "extracting", unit="video", position=0, disable=hidden):
            try:
                add_video(videos[index], folder, extractor, snippets.update)
                outcomes[index] = videos[index]
            except InputError as error:
                outcomes[index] = str(error)
    for part in runtime.gather(outcomes):
        outcomes |= part
    ordered = [(video, outcomes[index]) for index, video in enumerate(videos)]
    faults = {video: [outcome] for video, outcome in ordered if isinstance(outcome, str)}
    return [outcome for _, outcome in ordered if isinstance(outcome, Video)], faults


@contextmanager
def _patient_wait() -> Iterator[None]:
    """Wait for all processes at the end. One video may outlast the minutes that torch allows."""
    import torch.distributed as dist

    group = dist.new_group(backend="gloo", timeout=_LONGEST_WAIT) if dist.is_initialized() else None
    yield
    if isinstance(group, dist.ProcessGroup):
        dist.barrier(group)


def extractor_for(checkpoint: Checkpoint, args: Namespace, runtime: Runtime) -> Extractor:
    """The one that the run records. Flags say where it is now, and are checked against that."""
    require_video_extra()
    from lorentzgnn_hypervd.extract.extractor import Extractor, Recipe

    record = checkpoint.extractor or {}
    visual, audio = record.get("visual", {}), record.get("audio") or {}
    if not (args.extractor or visual):
        raise InputError(
            f"{checkpoint.path}: records no extractor, so it cannot take video; "
            "name the one that made its features with --extractor"
        )
    name = args.extractor or visual["name"]
    visual = visual if name == visual.get("name") else {}
    recipe = Recipe(
        name,
        args.crops or record.get("crops", 5 if checkpoint.crops >= 5 else 1),
        checkpoint.model.audio_dim > 0,
        args.i3d_weights or (Path(visual["weights"]) if "weights" in visual else None),
        args.vggish_weights or (Path(audio["weights"]) if "weights" in audio else None),
        visual.get("revision"),
    )
    extractor = Extractor(recipe, runtime.device)
    if not record:
        logger.warning(
            "warning: %s records no extractor; its scores mean nothing unless %s made its features",
            checkpoint.path,
            name,
        )
    elif cause := mismatch(extractor.record, record, str(checkpoint.path)):
        raise InputError(cause)
    return extractor
