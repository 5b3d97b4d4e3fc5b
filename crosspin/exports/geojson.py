"""GeoJSON (RFC 7946), which is also the format of a saved list of points."""

import json
from collections.abc import Sequence
from typing import Any

from crosspin.exports.rings import to_rings
from crosspin.location import Location

FORMAT_VERSION = 3
# Looking for cycles would cost a look-up for every corner.
_compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def to_geojson(locations: Sequence[Location]) -> str:
    """A feature for each result, without a geometry if it has no place; after them all, one for each footprint."""
    points = [_point(place) for place in locations]
    footprints = [_footprint(place, index) for index, place in enumerate(locations) if place.footprint]
    collection = {"type": "FeatureCollection", "crosspin_format": FORMAT_VERSION, "features": points + footprints}
    return json.dumps(collection, ensure_ascii=False, check_circular=False)


def _point(place: Location) -> dict[str, Any]:
    geometry = None if place.lat is None else {"type": "Point", "coordinates": [place.lon, place.lat]}
    # As a property, and as text, since that is all that a GIS keeps.
    outline = {"outline": _compact_json(place.outline)} if place.outline else {}
    return {"type": "Feature", "geometry": geometry, "properties": place.to_dict() | outline}


def _footprint(place: Location, index: int) -> dict[str, Any]:
    polygons = [[ring] for ring in to_rings(place.footprint)]
    kind, coordinates = ("Polygon", polygons[0]) if len(polygons) == 1 else ("MultiPolygon", polygons)
    properties = {"footprint_of": index, "id": place.id, "status": place.status, "uid": place.uid}
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}
