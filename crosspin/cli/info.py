"""What is understood of a photo or a reference."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from crosspin.errors import InputError
from crosspin.maps.reference import Reference
from crosspin.photos.photo import read_photo
from crosspin.photos.tags import Tags
from crosspin.support.files import require_file


def describe(
    path: Path, pixel: tuple[float, ...] | None = None, crs: str | None = None, bounds: tuple[float, ...] | None = None
) -> dict[str, Any]:
    """A file without a georeference may be either kind, so it is read as a photo too."""
    require_file(path, "file")
    facts: dict[str, Any] = dict.fromkeys(("width", "height", "georeferenced", "crs", "metres_per_pixel", "lat", "lon"))
    reference = None
    try:
        reference = Reference(path, crs, bounds)
        facts |= {"width": reference.width, "height": reference.height}
    except InputError:
        if crs or bounds:
            raise
    tags, message = Tags(), reference.why_no_coordinates if reference else ""
    georeference = reference.georeference if reference else None
    if reference and georeference:
        facts |= {"crs": georeference.crs_name, "metres_per_pixel": reference.metres_per_pixel}
        message = georeference.caveat
    else:
        try:
            photo = read_photo(path)
            tags, facts["width"], facts["height"] = photo.tags, photo.width, photo.height
        except InputError:
            if reference is None:
                raise
            reference.read((0, 0, *reference.plane_size), (64, 64))  # Tells a damaged file from an unusual raster.

    if pixel is not None:
        if not (0 <= pixel[0] <= facts["width"] and 0 <= pixel[1] <= facts["height"]):
            raise InputError(f"The pixel is outside {path.name}, which is {facts['width']} x {facts['height']} px.")
        if georeference and np.isfinite(lonlat := georeference.to_lonlat(pixel)).all():
            facts["lon"], facts["lat"] = lonlat.tolist()
    altitude = tags.gps_altitude_m if tags.relative_altitude_m is None else tags.relative_altitude_m
    return facts | {
        "georeferenced": georeference is not None,
        **asdict(tags),
        "altitude_m": altitude,
        "message": message,
    }
