"""A backend's answer, put into the reference file's pixels, WGS84 and words."""

import math
from typing import Any

import numpy as np

from crosspin.backends.answer import Answer
from crosspin.backends.prior import Prior
from crosspin.geo.reference import Reference
from crosspin.geo.transforms import apply, apply_to_box, bounds
from crosspin.location import Location


def report(
    answer: Answer, reference: Reference, prior: Prior, click: np.ndarray, provenance: dict[str, Any]
) -> Location:
    values: dict[str, Any] = {"click_x": float(click[0]), "click_y": float(click[1]), **provenance}
    notes = list(answer.notes)
    if prior.position is not None and not reference.contains(prior.position):
        notes.append("The camera position of the photo is off this map.")
    if answer.point is not None:
        values |= _pixels(answer, reference)
        georeference = reference.georeference
        if georeference is None:
            notes.append(reference.why_no_coordinates)
        elif np.isfinite(lonlat := georeference.to_lonlat((values["x"], values["y"]))).all():
            values["lon"], values["lat"] = lonlat.round(8).tolist()
            notes.append(georeference.caveat)
        if answer.radius is not None and reference.metres_per_pixel:
            values["radius_m"] = math.ceil(10 * (answer.radius + (georeference.error_m if georeference else 0))) / 10
    return Location(
        status=answer.status,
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
    return values | dict(zip(("x1", "y1", "x2", "y2"), box.round(2).tolist(), strict=True))
