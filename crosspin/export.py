"""Results as files. The extension chooses the format."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from crosspin.errors import InputError
from crosspin.files import replacing
from crosspin.location import FIELDS, Location

POINT_LIST_FORMAT_VERSION = 1


def to_csv(locations: Sequence[Location]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(FIELDS)
    writer.writerows(map(_inert, location.to_dict().values()) for location in locations)
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula; a leading apostrophe keeps it text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def to_json(locations: Sequence[Location]) -> str:
    return json.dumps([location.to_dict() for location in locations], ensure_ascii=False)


def to_geojson(locations: Sequence[Location]) -> str:
    """RFC 7946. A result without a latitude and longitude is kept, as a feature without a geometry."""
    features = [
        {
            "type": "Feature",
            "geometry": None if place.lat is None else {"type": "Point", "coordinates": [place.lon, place.lat]},
            "properties": place.to_dict(),
        }
        for place in locations
    ]
    collection = {"type": "FeatureCollection", "crosspin_format": POINT_LIST_FORMAT_VERSION, "features": features}
    return json.dumps(collection, ensure_ascii=False)


FORMATS: dict[str, Callable[[Sequence[Location]], str]] = {".csv": to_csv, ".geojson": to_geojson, ".json": to_json}


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a file that could not or must not be written."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot tell the format of {path.name}; end it with {', '.join(FORMATS)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file for the results.")
    if path.exists() and any(os.path.exists(source) and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is one of the inputs; choose another name for the results.")


def export(locations: Location | Iterable[Location], path: str | Path) -> None:
    """Write results whole, or not at all."""
    path = Path(path)
    check_destination(path)
    text = FORMATS[path.suffix.lower()]([locations] if isinstance(locations, Location) else list(locations))
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode(errors="replace"))
