"""Faults in what the user gave us."""


class InputError(ValueError):
    """A fault that the user can mend. Its message is one line: the place, then the cause."""
