"""Results as files. The extension chooses the format."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from crosspin.errors import InputError
from crosspin.exports.geojson import to_geojson
from crosspin.exports.geopackage import to_geopackage
from crosspin.exports.markup import to_cot, to_gpx, to_kml
from crosspin.exports.tables import to_csv, to_json
from crosspin.location import Location
from crosspin.support.files import replacing

POINT_FORMATS: dict[str, Callable[[Sequence[Location]], str | bytes]] = {
    ".csv": to_csv,
    ".json": to_json,
    ".geojson": to_geojson,
    ".kml": to_kml,
    ".gpx": to_gpx,
    ".gpkg": to_geopackage,
    ".cot": to_cot,
}
PICTURE_FORMATS = (".png", ".tif", ".tiff")  # Of one result.
FORMATS = (*POINT_FORMATS, *PICTURE_FORMATS)
PLACES_ONLY = (".gpx", ".cot")  # These have no way to hold a result without a latitude and longitude.


def check_destination(path: Path, inputs: Iterable[Path] = (), formats: Iterable[str] = FORMATS) -> None:
    """Refuse, before any work is done, a file that could not or must not be written."""
    if path.suffix.lower() not in formats:
        raise InputError(f"Cannot write these results as {path.name}; end the name with {', '.join(formats)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file for the results.")
    if path.exists() and any(os.path.exists(source) and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is one of the inputs; choose another name for the results.")


def export(locations: Location | Iterable[Location], path: str | Path, layer: str | None = None) -> None:
    """Write results whole, or not at all. `layer` names the evidence to show in a .png or to write as a .tif."""
    path, listed = Path(path), [locations] if isinstance(locations, Location) else list(locations)
    sources = {location.sources for location in listed if location.sources}
    check_destination(path, (file for source in sources for file in (source.photo, source.reference)))
    if (suffix := path.suffix.lower()) in POINT_FORMATS:
        content = POINT_FORMATS[suffix](listed)
    else:
        from crosspin.exports.pictures import to_picture  # Slow to import, and seldom needed.

        content = to_picture(listed, suffix, layer)
    with replacing(path) as scratch:
        scratch.write_bytes(content if isinstance(content, bytes) else content.encode(errors="replace"))
