"""GeoJSON (RFC 7946), which is also the format of a saved list of points."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crosspin.errors import InputError
from crosspin.location import Location
from crosspin.support.files import require_file

FORMAT_VERSION = 2


def to_geojson(locations: Sequence[Location]) -> str:
    """A feature for each result, without a geometry if it has no place; after them all, one for each footprint."""
    points = [
        _feature(
            None if place.lat is None else {"type": "Point", "coordinates": [place.lon, place.lat]}, place.to_dict()
        )
        | ({"crosspin_outline": place.outline} if place.outline else {})
        for place in locations
    ]
    footprints = [
        _feature(
            {"type": "Polygon", "coordinates": [place.ring]},
            {"footprint_of": index, "id": place.id, "status": place.status},
        )
        for index, place in enumerate(locations)
        if place.footprint
    ]
    collection = {"type": "FeatureCollection", "crosspin_format": FORMAT_VERSION, "features": points + footprints}
    return json.dumps(collection, ensure_ascii=False)


def _feature(geometry: dict[str, Any] | None, properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def read_points(path: str | Path) -> list[Location]:
    """The results in a GeoJSON file that Crosspin wrote."""
    path = Path(path)
    require_file(path, "list of points")
    return parse_points(path.read_bytes(), path.name)


def parse_points(content: bytes, name: str) -> list[Location]:
    try:
        collection = json.loads(content)
        if (version := collection["crosspin_format"]) > FORMAT_VERSION:
            raise InputError(f"{name} has format version {version}; update Crosspin to open it.")
        features = collection["features"]
        rings = {
            feature["properties"]["footprint_of"]: feature["geometry"]["coordinates"][0][:-1]
            for feature in features
            if "footprint_of" in feature["properties"]
        }
        return [
            _location(feature, rings.get(index))
            for index, feature in enumerate(one for one in features if "footprint_of" not in one["properties"])
        ]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{name} is damaged, or is not a list of points that Crosspin saved.") from error


def _location(feature: dict[str, Any], footprint: list | None) -> Location:
    record = feature["properties"] | {"outline": feature.get("crosspin_outline"), "footprint": footprint}
    if feature["geometry"] and (place := feature["geometry"]["coordinates"][:2]) != [
        record.get("lon"),
        record.get("lat"),
    ]:
        # It was moved in another program, so what Crosspin measured no longer holds.
        moved = Location.from_record(record).moved_by_hand(lon=place[0], lat=place[1])
        return Location.from_record(moved.to_record())
    return Location.from_record(record)
