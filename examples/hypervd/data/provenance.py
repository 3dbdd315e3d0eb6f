"""Which extractor made some features. A model is of use only on the features that it learnt."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lorentzgnn.io import InputError, read_json

if TYPE_CHECKING:
    from lorentzgnn_hypervd.data.catalog import Catalog

RECORD_NAME = "extractor.json"
FORMAT_VERSION = 1

# "visual" and "audio" each hold a network's "name", the "digest" of all that decides its output,
# and where it was found. "audio" is None without sound. "crops" is their number.
Record = dict[str, Any]


def read_record(path: Path) -> Record:
    record = read_json(path)
    try:
        version, networks = record["format_version"], [record["visual"], record["audio"]]
        texts = [n[key] for n in networks[: 1 + bool(networks[1])] for key in ("name", "digest")]
        whole = all(isinstance(text, str) for text in texts) and record["crops"] in (1, 5)
    except KeyError, TypeError:
        whole = False
    if not whole:
        raise InputError(f"{path}: not the record of an extractor")
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: its format version is {version}; we read {FORMAT_VERSION}")
    return record


def record_of(files: Iterable[Path]) -> Record | None:
    """The record that lies beside these features, so that any manifest may list them."""
    paths = [folder / RECORD_NAME for folder in dict.fromkeys(file.parent for file in files)]
    records = [(path, read_record(path)) for path in paths if path.is_file()]
    for path, record in records[1:]:
        if cause := mismatch(record, records[0][1], str(records[0][0].parent)):
            raise InputError(f"{path.parent}: {cause}")
    return records[0][1] if records and len(records) == len(paths) else None


def mismatch(found: Record, wanted: Record, what: str) -> str | None:
    """Crops may differ, and so may whether there is sound: other checks see to those."""
    for stream in ("visual", "audio"):
        ours, theirs = found[stream], wanted[stream]
        if ours and theirs and ours["digest"] != theirs["digest"]:
            return (
                f"another extractor: the {stream} features are from {_title(ours)}, "
                f"but those of {what} are from {_title(theirs)}"
            )
    return None


def require_same_extractor(catalog: Catalog, recorded: Record | None, what: object) -> None:
    """Features or runs that record no extractor cannot be checked, and pass."""
    if catalog.extractor and recorded:
        heard = any(video.audio_file for video in catalog.videos)
        found = catalog.extractor if heard else catalog.extractor | {"audio": None}
        if cause := mismatch(found, recorded, str(what)):
            raise InputError(f"{catalog.source}: {cause}")


def _title(network: dict[str, str]) -> str:
    return f"{network['name']} ({network['digest'][:8]})"
