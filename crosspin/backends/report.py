"""A backend's answer, put into the reference file's pixels, WGS84 and words."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crosspin.backends.answer import Answer, Viewpoint
from crosspin.backends.prior import Prior
from crosspin.geo.transforms import apply, apply_to_box, bounds, corners
from crosspin.location import Location
from crosspin.maps.reference import Reference


def report(
    answer: Answer, reference: Reference, prior: Prior, click: np.ndarray | None, provenance: dict[str, Any]
) -> Location:
    values = dict(provenance)
    if click is not None:
        values["click_x"], values["click_y"] = click.tolist()
    notes = list(answer.notes)
    if prior.position is not None and not reference.contains(prior.position):
        notes.append("The camera position of the photo is off this map.")
    if answer.point is not None:
        values |= _pixels(answer, reference)
        values["lon"], values["lat"] = _lonlat(reference, (values["x"], values["y"])) or (None, None)
        georeference = reference.georeference
        notes.append(georeference.caveat if georeference else reference.why_no_coordinates)
        if answer.radius is not None and reference.metres_per_pixel:
            values["radius_m"] = math.ceil(10 * (answer.radius + (georeference.error_m if georeference else 0))) / 10
    if answer.viewpoint is not None:
        values |= _camera(answer.viewpoint, answer.point, reference)
    return Location(
        status=answer.status,
        view="ground" if answer.ground else "drone",
        found_by=answer.source,
        confidence=None if answer.confidence is None else round(answer.confidence, 3),
        message=" ".join(filter(None, notes)),
        measures=answer.measures,
        evidence=answer.evidence,
        runners_up=tuple(
            report(other, reference, Prior(), click, provenance | {"checkpoint": None}) for other in answer.runners_up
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
    values["footprint"] = tuple(map(tuple, _lonlat(reference, shape)))
    if reference.metres_per_pixel:
        sides = cv2.minAreaRect(
            np.asarray(apply(reference.to_plane, shape - shape[0]) - reference.to_plane[:2, 2], np.float32)
        )[1]
        values["length_m"], values["width_m"] = round(max(sides), 1), round(min(sides), 1)
    return values | dict(zip(("x1", "y1", "x2", "y2"), box.round(2).tolist(), strict=True))


def _lonlat(reference: Reference, pixels: ArrayLike) -> list:
    """Empty without a georeference, or where a pixel is not on Earth."""
    lonlat = reference.georeference.to_lonlat(pixels) if reference.georeference else np.array([np.nan])
    return lonlat.round(8).tolist() if np.isfinite(lonlat).all() else []


def _camera(viewpoint: Viewpoint, point: np.ndarray | None, reference: Reference) -> dict[str, Any]:
    pixel = apply(reference.to_file, viewpoint.position)
    values: dict[str, Any] = {
        "heading_deg": round((viewpoint.heading_deg + reference.up_heading_deg) % 360, 1),
        "bearing_deg": round((viewpoint.bearing_deg + reference.up_heading_deg) % 360, 1),
        "fov_deg": round(viewpoint.fov_deg, 1),
        "bearing_error_deg": round(viewpoint.bearing_error_deg, 1),
    }
    values["camera_x"], values["camera_y"] = pixel.round(2).tolist()
    values["camera_lon"], values["camera_lat"] = _lonlat(reference, pixel) or (None, None)
    if reference.metres_per_pixel:
        values["camera_error_m"] = round(float(viewpoint.position_error), 1)
        values["range_m"] = None if point is None else round(math.dist(point, viewpoint.position), 1)
    return values
