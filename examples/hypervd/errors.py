"""Faults in what the user gave us."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from lorentzgnn.io import InputError

__all__ = ["InputError", "Problems", "logger"]

logger = logging.getLogger("hypervd")


@dataclass
class Problems:
    """Collects faults, so that all can be listed at once. Only errors stop a command."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.errors.append(str(error))

    def settle(self) -> None:
        """Raise the first error, or else log the first warning."""
        if self.errors:
            raise InputError(_first_of(self.errors))
        if self.warnings:
            logger.warning("warning: %s", _first_of(self.warnings))


def _first_of(messages: list[str]) -> str:
    others = len(messages) - 1
    return messages[0] + (f" (and {others} more; `hypervd check` lists them)" if others else "")
