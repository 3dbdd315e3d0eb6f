"""Digests that tie what a run stores to its data. Moving the data changes none of them."""

from collections.abc import Sequence

import xxhash
from tqdm import tqdm

from lorentzgnn_hypervd.data.video import STREAMS, Video


def digest(facts: object) -> str:
    return xxhash.xxh64_hexdigest(repr(facts).encode())


def listing_digest(videos: Sequence[Video]) -> str:
    return digest(sorted((v.name, v.split, v.label, v.snippets, len(v.crops)) for v in videos))


def features_digest(videos: Sequence[Video], *, audio: bool) -> str:
    """Reads every value, though only once in a command."""
    streams = STREAMS if audio else ["visual"]
    facts = [
        (video.name, [stream.digest for name in streams for stream in video.streams(name)])
        for video in tqdm(videos, "reading", unit="video", leave=False, delay=2, disable=None)
    ]
    return digest(sorted(facts))


def timing_digest(videos: Sequence[Video]) -> str:
    return digest(sorted((v.name, int(v.frame_edges()[-1]), float(v.timing.fps)) for v in videos))


def intervals_digest(videos: Sequence[Video]) -> str:
    return digest(sorted((v.name, sorted((i.start, i.end) for i in v.intervals)) for v in videos))
