"""KML and GPX, and the pieces of any XML export. Every value goes through `_text`, so that it stays text."""

import html
import re
from collections.abc import Sequence
from itertools import chain

from crosspin.exports.lines import lines_of
from crosspin.exports.rings import to_rings
from crosspin.location import Location, Point

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Alpha, blue, green, red.
KML_COLOURS = {"verified": "ff3d8015", "guess": "ff09a0f0", "not_found": "ff808080", "error": "ff808080"}
# A balloon is HTML, so it shows none of the user's text.
KML_BALLOON = "$[status]: $[lat], $[lon]"


def _text(value: object) -> str:
    return html.escape(NOT_XML.sub("\N{REPLACEMENT CHARACTER}", value)) if isinstance(value, str) else str(value)


def xml_title(location: Location, number: int) -> str:
    """Many viewers show nothing but the name, so it carries the status."""
    return _text(f"{location.id or f'Point {number}'} ({location.status})")


def xml_summaries(locations: Sequence[Location]) -> list[str]:
    """Each result's known fields, in one line."""
    return [line.removeprefix("; ") for line in lines_of(locations, _fact)]


def _fact(name: str, value: object) -> str:
    return "" if value in (None, "") else f"; {name}: {_text(value)}"


def _kml_data(name: str, value: object) -> str:
    return "" if value in (None, "") else f'<Data name="{name}"><value>{_text(value)}</value></Data>'


def _coordinates(points: Sequence[Point]) -> str:
    template = " ".join(["%.8f,%.8f"] * len(points))  # One call for a whole ring is quicker than one a corner.
    return f"<coordinates>{template % tuple(chain.from_iterable(points))}</coordinates>"


def _polygons(rings: list[list[Point]]) -> str:
    polygons = "".join(
        f"<Polygon><outerBoundaryIs><LinearRing>{_coordinates(ring)}</LinearRing></outerBoundaryIs></Polygon>"
        for ring in rings
    )
    return polygons if len(rings) == 1 else f"<MultiGeometry>{polygons}</MultiGeometry>"


def to_kml(locations: Sequence[Location]) -> str:
    styles = "".join(
        f'<Style id="{status}"><IconStyle><color>{colour}</color></IconStyle>'
        f"<LineStyle><color>{colour}</color><width>2</width></LineStyle><PolyStyle><fill>0</fill></PolyStyle>"
        f"<BalloonStyle><text>{KML_BALLOON}</text></BalloonStyle></Style>\n"
        for status, colour in KML_COLOURS.items()
    )
    points, footprints = [], []
    for number, (place, data) in enumerate(zip(locations, lines_of(locations, _kml_data), strict=True), 1):
        start = (
            f"<Placemark><name>{xml_title(place, number)}</name><styleUrl>#{place.status}</styleUrl>"
            f"<ExtendedData>{data}</ExtendedData>"
        )
        point = (
            "" if place.lon is None or place.lat is None else f"<Point>{_coordinates([(place.lon, place.lat)])}</Point>"
        )
        points.append(f"{start}{point}</Placemark>\n")
        if place.footprint:
            footprints.append(f"{start}{_polygons(to_rings(place.footprint))}</Placemark>\n")
    folders = "".join(
        f"<Folder><name>{name}</name>\n{''.join(marks)}</Folder>\n"
        for name, marks in (("points", points), ("footprints", footprints))
        if marks
    )
    return f'{DECLARATION}<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n{styles}{folders}</Document></kml>\n'


def _gpx_elevation(place: Location) -> str:
    """GPX names no vertical datum. KML's altitude and CoT's hae each do, and the terrain's is not known."""
    return "" if place.elevation_m is None else f"<ele>{place.elevation_m:.2f}</ele>"


def to_gpx(locations: Sequence[Location]) -> str:
    others = ", ".join(xml_title(place, number) for number, place in enumerate(locations, 1) if place.lat is None)
    left_out = others and f"Left out, for having no latitude and longitude: {others}."
    waypoints = "".join(
        f'<wpt lat="{place.lat:.8f}" lon="{place.lon:.8f}">{_gpx_elevation(place)}'
        f"<name>{xml_title(place, number)}</name><desc>{summary}</desc><type>{place.status}</type></wpt>\n"
        for number, (place, summary) in enumerate(zip(locations, xml_summaries(locations), strict=True), 1)
        if place.lat is not None
    )
    return (
        f'{DECLARATION}<gpx version="1.1" creator="Crosspin" xmlns="http://www.topografix.com/GPX/1/1">\n'
        f"<metadata><desc>{left_out}</desc></metadata>\n{waypoints}</gpx>\n"
    )
