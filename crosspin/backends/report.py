"""A backend's answer, put into the reference file's pixels, WGS84 and words."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crosspin.backends.answer import Answer, Viewpoint
from crosspin.backends.prior import Prior
from crosspin.geo.camera import Camera
from crosspin.geo.polygons import area
from crosspin.geo.transforms import apply, apply_to_box, bounds, corners
from crosspin.location import Location
from crosspin.maps.reference import Reference

if TYPE_CHECKING:
    from crosspin.maps.terrain import Terrain


@dataclass(frozen=True)
class CameraPose:
    """Where a photo was taken from, as it was estimated. What the reference cannot tell is None."""

    x: float  # In the reference's pixels.
    y: float
    lat: float | None
    lon: float | None
    height_m: float | None  # Above the ground that it sees.
    error_m: float | None  # The standard deviation of its position, along each axis.
    heading_deg: float  # Clockwise from north, or from up on a plain picture.
    pitch_deg: float  # -90 looks straight down.
    roll_deg: float
    fov_deg: float
    model: Camera = field(repr=False, compare=False)  # In the reference's plane.


def camera_pose(viewpoint: Viewpoint, reference: Reference) -> CameraPose:
    camera, scaled = viewpoint.camera, reference.metres_per_pixel
    x, y = pixel = apply(reference.to_file, camera.position[:2])
    lon, lat = to_lonlat(reference, pixel) or (None, None)
    height_m, error_m = (
        round(float(value), 1) if scaled else None for value in (camera.position[2], viewpoint.position_error)
    )
    heading, pitch, roll, fov = (
        round(float(angle), 1)
        for angle in (
            (camera.heading_deg + reference.up_heading_deg) % 360,
            camera.pitch_deg,
            camera.roll_deg,
            camera.fov_deg,
        )
    )
    return CameraPose(
        round(float(x), 2), round(float(y), 2), lat, lon, height_m, error_m, heading, pitch, roll, fov, camera
    )


def report(
    answer: Answer,
    reference: Reference | None,
    prior: Prior,
    click: np.ndarray | None,
    provenance: dict[str, Any],
    terrain: "Terrain | None" = None,
) -> Location:
    values = dict(provenance)
    if click is not None:
        values["click_x"], values["click_y"] = click.tolist()
    notes = list(answer.notes)
    if reference and prior.position is not None and not reference.contains(prior.position):
        notes.append("The camera position of the photo is off this map.")
    if reference and answer.point is not None:
        values |= _pixels(answer, reference)
        values["lon"], values["lat"] = to_lonlat(reference, (values["x"], values["y"])) or (None, None)
        georeference = reference.georeference
        notes.append(georeference.caveat if georeference else reference.why_no_coordinates)
        if terrain and values["lat"] is not None:
            if (elevation := terrain.elevation(values["lat"], values["lon"])) is None:
                notes.append(f"{terrain.name} has no height at this place.")
            else:
                values["elevation_m"] = round(elevation, 2)
        if answer.radius is not None and reference.metres_per_pixel:
            values["radius_m"] = math.ceil(10 * (answer.radius + (georeference.error_m if georeference else 0))) / 10
    if reference and answer.viewpoint is not None:
        values |= _camera(answer.viewpoint, answer.point, reference)
    return Location(
        status=answer.status,
        view="ground" if answer.ground else "drone",
        found_by=answer.source,
        guides=" ".join(answer.guides) or None,
        confidence=None if answer.confidence is None else round(answer.confidence, 3),
        message=" ".join(filter(None, notes)),
        measures=answer.measures,
        evidence=answer.evidence,
        runners_up=tuple(
            report(other, reference, Prior(), click, provenance | {"checkpoint": None}, terrain)
            for other in answer.runners_up
        ),
        **values,
    )


def _pixels(answer: Answer, reference: Reference) -> dict[str, Any]:
    assert answer.point is not None
    values: dict[str, Any] = {}
    values["x"], values["y"] = apply(reference.to_file, answer.point).round(2).tolist()
    if answer.outline is not None:
        outline = apply(reference.to_file, answer.outline)
        values["outline"], box = tuple(map(tuple, outline.round(2).tolist())), bounds(outline)
    elif answer.box is not None:
        box = apply_to_box(reference.to_file, answer.box)
    else:
        return values
    box = np.clip(box, 0, (reference.width, reference.height) * 2)
    shape = corners(box) if answer.outline is None else outline
    values["footprint"] = tuple(map(tuple, to_lonlat(reference, shape)))
    if reference.metres_per_pixel:
        offsets = apply(reference.to_plane, shape) - answer.point
        sides = cv2.minAreaRect(offsets.astype(np.float32))[1]
        values["length_m"], values["width_m"] = round(max(sides), 1), round(min(sides), 1)
        values["area_m2"] = None if answer.outline is None else round(area(offsets), 1)
    return values | dict(zip(("x1", "y1", "x2", "y2"), box.round(2).tolist(), strict=True))


def to_lonlat(reference: Reference, pixels: ArrayLike) -> list:
    """Empty without a georeference, or where a pixel is not on Earth."""
    lonlat = reference.georeference.to_lonlat(pixels) if reference.georeference else np.array([np.nan])
    return lonlat.round(8).tolist() if np.isfinite(lonlat).all() else []


def _camera(viewpoint: Viewpoint, point: np.ndarray | None, reference: Reference) -> dict[str, Any]:
    pose = vars(camera_pose(viewpoint, reference))
    values = {name if name.endswith("_deg") else f"camera_{name}": pose[name] for name in pose.keys() - {"model"}}
    if viewpoint.bearing_deg is not None and viewpoint.bearing_error_deg is not None:
        values["bearing_deg"] = round((viewpoint.bearing_deg + reference.up_heading_deg) % 360, 1)
        values["bearing_error_deg"] = round(viewpoint.bearing_error_deg, 1)
    if reference.metres_per_pixel and point is not None:
        values["range_m"] = round(math.dist(point, viewpoint.camera.position[:2]), 1)
    return values
