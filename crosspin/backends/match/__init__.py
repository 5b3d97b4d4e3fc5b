"""The geometric matcher: search for the photo's pose, verify it, refine it at the click, and outline the object."""

from crosspin.backends.match.backend import MatchBackend

__all__ = ["MatchBackend"]
