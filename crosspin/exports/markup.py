"""KML, GPX and Cursor-on-Target. Every value goes through `_text`, so that it stays text."""

import hashlib
import html
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone

from crosspin.errors import InputError
from crosspin.location import Location, Point

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Alpha, blue, green, red.
KML_COLOURS = {"verified": "ff3d8015", "guess": "ff09a0f0", "not_found": "ff808080", "error": "ff808080"}
# A balloon is HTML, so it shows none of the user's text.
KML_BALLOON = "$[status]: $[lat], $[lon]"
COT_UNKNOWN = 9999999
COT_LIFE = timedelta(days=7)


def _text(value: object) -> str:
    return html.escape(NOT_XML.sub("\N{REPLACEMENT CHARACTER}", value)) if isinstance(value, str) else str(value)


def _title(location: Location, number: int) -> str:
    """Many viewers show nothing but the name, so it carries the status."""
    return _text(f"{location.id or f'Point {number}'} ({location.status})")


def _facts(location: Location) -> list[tuple[str, str]]:
    return [(name, _text(value)) for name, value in location.to_dict().items() if value not in (None, "")]


def _summary(location: Location) -> str:
    return "; ".join(f"{name}: {value}" for name, value in _facts(location))


def _coordinates(points: Iterable[Point]) -> str:
    return "<coordinates>" + " ".join(f"{lon:.8f},{lat:.8f}" for lon, lat in points) + "</coordinates>"


def to_kml(locations: Sequence[Location]) -> str:
    styles = "".join(
        f'<Style id="{status}"><IconStyle><color>{colour}</color></IconStyle>'
        f"<LineStyle><color>{colour}</color><width>2</width></LineStyle><PolyStyle><fill>0</fill></PolyStyle>"
        f"<BalloonStyle><text>{KML_BALLOON}</text></BalloonStyle></Style>\n"
        for status, colour in KML_COLOURS.items()
    )
    points, footprints = [], []
    for number, place in enumerate(locations, 1):
        start = f"<Placemark><name>{_title(place, number)}</name><styleUrl>#{place.status}</styleUrl>"
        data = "".join(f'<Data name="{name}"><value>{value}</value></Data>' for name, value in _facts(place))
        point = (
            "" if place.lon is None or place.lat is None else f"<Point>{_coordinates([(place.lon, place.lat)])}</Point>"
        )
        points.append(f"{start}<ExtendedData>{data}</ExtendedData>{point}</Placemark>\n")
        if place.footprint:
            ring = f"<outerBoundaryIs><LinearRing>{_coordinates(place.ring)}</LinearRing></outerBoundaryIs>"
            footprints.append(f"{start}<Polygon>{ring}</Polygon></Placemark>\n")
    folders = "".join(
        f"<Folder><name>{name}</name>\n{''.join(marks)}</Folder>\n"
        for name, marks in (("points", points), ("footprints", footprints))
        if marks
    )
    return f'{DECLARATION}<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n{styles}{folders}</Document></kml>\n'


def _placed(locations: Sequence[Location], kind: str) -> tuple[list[tuple[int, Location]], str]:
    """The results that have a place, numbered, and a sentence that names the others."""
    placed = [(number, place) for number, place in enumerate(locations, 1) if place.lat is not None]
    if locations and not placed:
        raise InputError(
            f"{kind} holds only places, and no result has a latitude and longitude. {locations[0].message}"
        )
    others = ", ".join(_title(place, number) for number, place in enumerate(locations, 1) if place.lat is None)
    return placed, others and f"Left out, for having no latitude and longitude: {others}."


def to_gpx(locations: Sequence[Location]) -> str:
    placed, left_out = _placed(locations, "GPX")
    waypoints = "".join(
        f'<wpt lat="{place.lat:.8f}" lon="{place.lon:.8f}"><name>{_title(place, number)}</name>'
        f"<desc>{_summary(place)}</desc><type>{place.status}</type></wpt>\n"
        for number, place in placed
    )
    return (
        f'{DECLARATION}<gpx version="1.1" creator="Crosspin" xmlns="http://www.topografix.com/GPX/1/1">\n'
        f"<metadata><desc>{left_out}</desc></metadata>\n{waypoints}</gpx>\n"
    )


def to_cot(locations: Sequence[Location]) -> str:
    """One spot marker for each place; several are wrapped in `events`."""
    placed, _ = _placed(locations, "Cursor-on-Target")
    now = datetime.now(timezone.utc)
    start, stale = (f"{moment:%Y-%m-%dT%H:%M:%SZ}" for moment in (now, now + COT_LIFE))
    events = []
    for number, place in placed:
        title, summary = _title(place, number), _summary(place)
        uid = hashlib.sha256((title + summary).encode()).hexdigest()[:24]
        how = "h-e" if place.found_by == "manual" else "m-f"
        events.append(
            f'<event version="2.0" uid="crosspin-{uid}" type="b-m-p-s-m" how="{how}" time="{start}" start="{start}" '
            f'stale="{stale}"><point lat="{place.lat:.8f}" lon="{place.lon:.8f}" hae="{COT_UNKNOWN}" '
            f'ce="{place.radius_m or COT_UNKNOWN}" le="{COT_UNKNOWN}"/>'
            f'<detail><contact callsign="{title}"/><remarks>{summary}</remarks></detail></event>\n'
        )
    return DECLARATION + (events[0] if len(events) == 1 else f"<events>\n{''.join(events)}</events>\n")
