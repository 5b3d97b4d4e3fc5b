"""OCGNet and ReCOT as backends. Nothing checks their answer, so it is always a guess."""

from crosspin.backends.networks.backend import NetworkBackend

__all__ = ["NetworkBackend"]
