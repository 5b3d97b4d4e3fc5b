"""The `crosspin` command."""

from crosspin.cli.parser import main

__all__ = ["main"]
