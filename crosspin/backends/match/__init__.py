"""The matcher from the air: search for the photo's pose, verify it, refine it at the click, and outline the object."""

from crosspin.backends.match.backend import AerialMatcher
from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.fit import AerialFit

__all__ = ["AerialFit", "AerialMatcher", "MatchConfig"]
