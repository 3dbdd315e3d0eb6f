"""A run's folder.

``run.json`` is written first and ``result.json`` last. ``last.pt`` alone holds all that a resumed
run needs; ``best.pt`` and ``metrics.csv`` are copies of parts of it.
"""

import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lorentzgnn.io import parse_number, read_json, read_table, write_json, write_table
from lorentzgnn_hypervd.errors import InputError
from lorentzgnn_hypervd.settings import Settings, read_settings

FORMAT_VERSION = 3
_PACKAGES = ("lorentzgnn", "torch", "torch-geometric", "geoopt", "numpy", "scikit-learn")

# A row of measures for each finished epoch.
History = list[dict[str, float]]


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def record_file(self) -> Path:
        return self.folder / "run.json"

    @property
    def result_file(self) -> Path:
        return self.folder / "result.json"

    @property
    def last_file(self) -> Path:
        return self.folder / "last.pt"

    @property
    def best_file(self) -> Path:
        return self.folder / "best.pt"

    @property
    def history_file(self) -> Path:
        return self.folder / "metrics.csv"

    @property
    def scores_file(self) -> Path:
        return self.folder / "test_scores.csv"

    @property
    def cost_file(self) -> Path:
        return self.folder / "cost.json"

    def write_record(self, settings: Settings, **facts: Any) -> None:
        versions = {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES}}
        record = {"format_version": FORMAT_VERSION, "settings": settings.values()}
        write_json(self.record_file, {**record, "versions": versions, **facts})

    def record(self) -> dict[str, Any]:
        record = read_json(self.record_file)
        if (found := record.get("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{self.record_file}: its format version is {found}; we read 1 to {FORMAT_VERSION}"
            )
        if not all(isinstance(record.get(part), dict) for part in ("settings", "data")):
            raise InputError(f"{self.record_file}: is damaged: it lacks its settings or its data")
        return record

    def settings(self) -> Settings:
        self.record()
        return Settings.of(read_settings(self.record_file))

    def write_history(self, history: History) -> None:
        write_table(self.history_file, list(history[0]), [list(row.values()) for row in history])

    def history(self) -> History:
        rows = [
            {name: parse_number(text, place, name) for name, text in row.items()}
            for place, row in read_table(self.history_file, required=["epoch"])
        ]
        return [row | {"epoch": int(row["epoch"])} for row in rows]

    def readable_history(self) -> History:
        """Empty if the file is missing or damaged."""
        try:
            return self.history()
        except InputError, FileNotFoundError:
            return []
