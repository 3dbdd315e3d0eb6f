"""From a command's arguments to its checked settings and data."""

import dataclasses
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from lorentzgnn_hypervd.data.annotations import annotate
from lorentzgnn_hypervd.data.catalog import Catalog, find_annotations
from lorentzgnn_hypervd.data.checks import (
    add_faults,
    check_splits,
    file_faults,
    inspect_features,
    require_measurable,
)
from lorentzgnn_hypervd.data.footage import is_footage
from lorentzgnn_hypervd.data.provenance import require_same_extractor
from lorentzgnn_hypervd.data.scale import (
    Scales,
    measure_scales,
    odd_collection,
    odd_files,
    odd_training_files,
)
from lorentzgnn_hypervd.data.video import Faults
from lorentzgnn_hypervd.data.xd_violence import video_from_name
from lorentzgnn_hypervd.errors import InputError, Problems, logger
from lorentzgnn_hypervd.evaluation.scores import ScoreFile, Scores
from lorentzgnn_hypervd.settings import (
    ModelSettings,
    Settings,
    Timing,
    TrainSettings,
    overlay,
    pick,
    read_settings,
)

if TYPE_CHECKING:
    from lorentzgnn_hypervd.models.checkpoint import Checkpoint


def _given(args: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if value is not None}


def asked_timing(args: Namespace, default: Timing) -> Timing:
    return dataclasses.replace(default, **pick(Timing, _given(args)))


def asked_settings(args: Namespace) -> dict[str, Any]:
    """The settings file, with the flags laid over it."""
    flags = {"recipe": args.recipe} if args.recipe else {}
    for section in (ModelSettings, TrainSettings, Timing):
        flags |= pick(section, _given(args))
    return overlay(read_settings(args.config) if args.config else {}, flags)


def read_catalog(args: Namespace, timing: Timing, problems: Problems) -> Catalog:
    if is_footage(args.data):
        raise InputError(f"{args.data}: is video, not features; run `hypervd extract` on it first")
    annotations = find_annotations(args.data, args.annotations) if "annotations" in args else None
    return Catalog.read(args.data, annotations, timing, problems)


def describe(catalog: Catalog) -> str:
    splits = [video.split or "other" for video in catalog.videos]
    counts = ", ".join(f"{splits.count(name)} {name}" for name in dict.fromkeys(splits))
    streams = "with" if any(video.audio_file for video in catalog.videos) else "without"
    return f"{catalog.title}, {len(splits)} videos ({counts}) {streams} audio"


def training_catalog(args: Namespace, settings: Settings) -> Catalog:
    problems = Problems()
    catalog = read_catalog(args, settings.timing, problems)
    if not settings.train.audio:
        catalog.drop_audio()
    check_for_training(catalog, args, problems, axes=settings.train.axes)
    problems.settle()
    logger.info("%s", describe(catalog))
    return catalog


def check_for_training(
    catalog: Catalog, args: Namespace, problems: Problems, **options: Any
) -> None:
    faults = file_faults(catalog, **options)
    add_faults(faults, problems)
    check_splits(catalog, problems)
    if not (args.any_scale or catalog.extractor):
        sound = catalog.without(faults)
        training = sound.split("train", "val") or sound.videos
        add_faults(odd_training_files(training), problems)
        test, scales = Catalog(sound.source, sound.split("test")), measure_scales(training)
        _check_collection(test, scales, problems)
        add_faults(odd_files(test.videos, scales), problems)


def check_for_model(
    catalog: Catalog,
    checkpoint: Checkpoint,
    args: Namespace,
    problems: Problems,
    *,
    all_values: bool = False,
    skip_bad: bool = False,
) -> Faults:
    """Return the faults of single videos. Unless those are to be skipped, they are errors too."""
    widths = checkpoint.model.visual_dim, checkpoint.model.audio_dim
    if not widths[1]:
        catalog.drop_audio()
    require_same_extractor(catalog, checkpoint.extractor, checkpoint.path)
    faults = file_faults(
        catalog,
        all_values=all_values or skip_bad,
        axes=args.axes or "auto",
        widths=widths,
        crops=checkpoint.crops,
    )
    sound, whole = catalog.without(faults), Problems()
    if sound.videos:
        _check_widths(sound, widths, whole)
    odd = {}
    # From one extractor, another scale is the video's own: it may be quiet, or dark.
    if not (whole.errors or args.any_scale or (catalog.extractor and checkpoint.extractor)):
        odd = odd_files(sound.videos, checkpoint.scales)
        _check_collection(sound.without(odd), checkpoint.scales, whole)
    if not skip_bad:
        add_faults(faults | odd, problems)
    problems.errors += whole.errors
    return faults | odd


def _check_widths(catalog: Catalog, wanted: tuple[int, int], problems: Problems) -> None:
    found = catalog.widths()
    if wanted[1] and not found[1]:
        problems.errors.append(f"{catalog.source}: has no audio, which this checkpoint needs")
    elif found != wanted:
        problems.errors.append(
            f"{catalog.source}: wrong widths: the features have visual {found[0]} and audio "
            f"{found[1]}, but the checkpoint takes {wanted[0]} and {wanted[1]}"
        )


def _check_collection(catalog: Catalog, scales: Scales, problems: Problems) -> None:
    causes = odd_collection(catalog.videos, scales)
    problems.errors += [f"{catalog.source}: {cause}" for cause in causes]


def read_scores(args: Namespace) -> tuple[Catalog, Scores]:
    file, timing, problems = ScoreFile(args.scores), asked_timing(args, Timing()), Problems()
    if args.data:
        catalog = read_catalog(args, timing, problems)
        if problems.errors:
            problems.settle()
        catalog = catalog.narrow("test")
        # For the lengths: the features need not be there.
        inspect_features(catalog, Problems(), axes=args.axes or "auto")
    elif args.annotations:
        catalog = Catalog(args.scores, [video_from_name(n, "test", timing) for n in file.by_name])
        annotate(catalog.videos, args.annotations, problems)
    else:
        raise InputError(f"{args.scores}: scores need labels; give --annotations, or a manifest")
    scores = file.join(catalog.videos, problems)
    require_measurable(catalog.videos, catalog.source, problems)
    return catalog, scores
