"""Intervals as manifests and annotation files spell them."""

import itertools
import re

from lorentzgnn.io import InputError, parse_count
from lorentzgnn_hypervd.data.video import Interval
from lorentzgnn_hypervd.data.xd_violence import CLASSES

ABSENT = re.compile(r"-1([.,]0+)?([eE]\+?0+)?")
_THOUSANDS = re.compile(r"( [1-9]\d? \d{3}){2} ")


def read_intervals(words: list[str], place: str, fault: str) -> list[Interval]:
    """Pairs of frames, each perhaps after a class. ``-1 -1`` fills a place that is not used."""
    intervals, kind, rest = [], "", words[::-1]
    while rest:
        if rest[-1].upper() in CLASSES or re.fullmatch(r"[^\W\d]\D*", rest[-1]):
            word = rest.pop()
            kind = CLASSES.get(word.upper(), word)
        pair = [rest.pop() for _ in rest[-2:]]
        if len(pair) == 2 and all(map(ABSENT.fullmatch, pair)):
            continue
        bounds = [parse_count(word, place, "each bound") for word in pair]
        if len(bounds) < 2:
            raise InputError(f"{place}: {fault}")
        intervals.append(Interval.checked(bounds[0], bounds[1], place, kind))
    if kind and (kind.lower() == "normal") == bool(intervals):
        raise InputError(f"{place}: the class {kind!r} has {'an' if intervals else 'no'} interval")
    spelt = " ".join(["", *words, ""])
    for first, second in itertools.pairwise(intervals):
        four = f" {first.start} {first.end:03} {second.start} {second.end:03} "
        if _THOUSANDS.fullmatch(four) and four in spelt and first < second:
            raise InputError(
                f"{place}:{four}may be two intervals that overlap, or one with thousands "
                "marks; write it as one interval in plain digits"
            )
    return intervals


def spell_intervals(intervals: tuple[Interval, ...]) -> str:
    codes = {kind: code for code, kind in CLASSES.items()}  # a name may be of two words
    return " ".join(f"{codes.get(i.kind, i.kind)} {i.start} {i.end}".strip() for i in intervals)
