"""Mistakes that the user can mend. Each message is one line that names the cause."""

import reprlib


class CrosspinError(Exception):
    """Base of every error that is shown to the user without a traceback."""

    def __str__(self) -> str:
        return " ".join(super().__str__().split()).encode(errors="replace").decode()  # File names need not be UTF-8.


class InputError(CrosspinError):
    """A file, click or option cannot be used."""


class CheckpointError(CrosspinError):
    """Weights are missing, unreadable or made for something else."""


def shortened(value: object) -> str:
    """For quoting a user's value, which can be of any length."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print a whole number of thousands of digits.
        return "so large a number"
