"""One object in several ground photos: where their bearings cross, and the error that their geometry allows."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import chi2

from crosspin.backends.answer import Answer
from crosspin.backends.ground.config import GroundConfig
from crosspin.backends.ground.land_cover import metres_per_unit
from crosspin.errors import InputError
from crosspin.geo.bearings import towards
from crosspin.geo.transforms import apply
from crosspin.location import Location
from crosspin.maps.reference import Reference

LEAST_ANGLE_DEG = 8


def cross_bearings(locations: Sequence[Location], reference: Reference) -> Answer:
    if len(locations) < 2:
        raise InputError("Crossing bearings needs the object in two or more ground photos.")
    cameras, bearings, shifts, turns = map(np.array, zip(*(_ray(one, reference) for one in locations), strict=True))
    ahead, aside = towards(bearings), towards(bearings + math.pi / 2)
    if np.abs(ahead @ aside.T).max() < math.sin(math.radians(LEAST_ANGLE_DEG)):
        return _none("The bearings are nearly parallel; take a photo from further to one side.")

    errors = shifts
    for _ in range(5):  # How far a ray can be off depends on the range, which depends on the answer.
        rows = aside / errors[:, None]
        point = np.linalg.lstsq(rows, (rows * cameras).sum(1), rcond=None)[0]
        ranges = ((point - cameras) * ahead).sum(1)
        errors = np.hypot(shifts, ranges * turns)
    if (ranges <= 0).any():
        return _none("The bearings do not meet in front of the cameras; is it the same object in each photo?")
    if not reference.contains(point):
        return _none("The bearings meet beyond the map's edge.")
    misfit, spare = float(np.square(((point - cameras) * rows).sum(1)).sum()), len(rows) - 2
    if spare and chi2.sf(misfit, spare) < 0.001:
        return _none("The bearings miss each other; is it the same object in each photo?")
    least, most = np.linalg.eigvalsh(np.linalg.inv(rows.T @ rows)) * max(1, misfit / spare if spare else 0)
    # Holds 90% of a Gaussian: exact for a line and for a circle, and within a few per cent between.
    radius = math.sqrt(chi2.ppf(0.9, 1) * (most - least) + chi2.ppf(0.9, 2) * least)
    return Answer("guess", "bearings", point, radius=radius, notes=(f"Where {len(rows)} bearings cross.",), ground=True)


def _none(why: str) -> Answer:
    return Answer("not_found", "bearings", notes=(why,), ground=True)


def _ray(location: Location, reference: Reference) -> tuple[np.ndarray, float, float, float]:
    """In the plane: the camera, the bearing, and the deviation of each."""
    if location.bearing_deg is None or location.camera_x is None or location.camera_y is None:
        name = location.id or location.photo
        raise InputError(f"{name} has no bearing, which only ground photos get, from auto or match. {location.message}")
    pixel = np.array([location.camera_x, location.camera_y])
    if reference.georeference and location.camera_lat is not None:
        pixel = reference.georeference.to_pixel(np.array([location.camera_lon, location.camera_lat]), reference.centre)
    elif location.reference != reference.name:
        raise InputError(f"{location.photo} was located on {location.reference}, not on {reference.name}.")
    return (
        apply(reference.to_plane, pixel),
        math.radians(location.bearing_deg - reference.up_heading_deg),
        (location.camera_error_m or GroundConfig.phone_errors[0]) / metres_per_unit(reference),
        math.radians(location.bearing_error_deg or GroundConfig.phone_errors[1]),
    )
