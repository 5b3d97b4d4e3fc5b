"""Ground photos and panoramas: find the camera, then follow the click's bearing to an object."""

from crosspin.backends.ground.backend import GroundMatcher
from crosspin.backends.ground.config import GroundConfig

__all__ = ["GroundConfig", "GroundMatcher"]
