"""Ground photos and panoramas: find the camera, then follow the click's bearing to an object."""

from crosspin.backends.ground.backend import GroundBackend

__all__ = ["GroundBackend"]
