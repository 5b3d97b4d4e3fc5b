"""What is believed about the camera before looking at the pictures. Any of it may be false."""

import math
from dataclasses import dataclass

import numpy as np

from crosspin.errors import InputError
from crosspin.geo.photo import Photo
from crosspin.geo.reference import Reference
from crosspin.geo.transforms import apply
from crosspin.hints import Hints

LOWEST_FLIGHT_M = 5


@dataclass(frozen=True)
class Prior:
    """In the reference's plane."""

    position: tuple[float, float] | None = None
    height: float | None = None
    heading_deg: float | None = None  # Clockwise from the plane's up.
    focal_length: float | None = None  # In the photo's pixels.
    ground: bool = False


def gather_prior(photo: Photo, reference: Reference, hints: Hints) -> Prior:
    """The user's hints where there are any, and otherwise the photo's tags."""
    tags = photo.tags
    heading = hints.heading_deg
    if heading is None and reference.georeference:  # On a plain picture, north could be any way.
        heading = tags.heading_deg
    focal_length = tags.focal_length_px(photo.width, photo.height)
    if hints.fov_deg is not None and hints.fov_deg < 170:
        focal_length = photo.width / 2 / math.tan(math.radians(hints.fov_deg) / 2)
    flying = reference.metres_per_pixel and (tags.relative_altitude_m or 0) > LOWEST_FLIGHT_M
    return Prior(
        position=_position(photo, reference, hints),
        height=tags.relative_altitude_m if flying else None,
        heading_deg=None if heading is None else heading - reference.up_heading_deg,
        focal_length=focal_length,
        ground=hints.view == "ground",
    )


def _position(photo: Photo, reference: Reference, hints: Hints) -> tuple[float, float] | None:
    source = photo.tags if hints.camera_lat is None else hints
    if hints.camera_x is not None:
        pixel = np.array([hints.camera_x, hints.camera_y])
    elif reference.georeference and source.camera_lat is not None:
        pixel = reference.georeference.to_pixel(np.array([source.camera_lon, source.camera_lat]), reference.centre)
    elif source is hints:
        raise InputError(
            f"camera_lat needs a georeferenced reference; for {reference.name}, give camera_x and camera_y."
        )
    else:
        return None
    x, y = apply(reference.to_plane, pixel)
    return x, y
