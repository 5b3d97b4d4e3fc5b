"""Mistakes that the user can mend. Each message is one line that names the cause."""


class CrosspinError(Exception):
    """Base of every error that is shown to the user without a traceback."""

    def __str__(self) -> str:
        return " ".join(super().__str__().split())


class InputError(CrosspinError):
    """A file, click or option cannot be used."""


class CheckpointError(CrosspinError):
    """Weights are missing, unreadable or made for something else."""
