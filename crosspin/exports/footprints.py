"""Which point of a saved list each footprint belongs to."""

from dataclasses import dataclass, replace

from crosspin.exports.rings import unwrapped
from crosspin.location import Location, Point

# An outline may pass just beside its point, and both may have been rounded: about 3 m.
BESIDE_DEG = 3e-5


@dataclass(frozen=True)
class Footprint:
    corners: tuple[Point, ...]
    index: int  # Of its point, when the list was saved.
    uid: str | None  # From format 3 on.
    name: str | None
    status: str | None


def give_footprints(points: list[Location], footprints: list[Footprint]) -> list[Location]:
    """A footprint whose point was deleted or moved is dropped."""
    by_uid = {footprint.uid: footprint for footprint in footprints if footprint.uid}
    by_place = _match_without_uids(points, [footprint for footprint in footprints if not footprint.uid])
    found = (by_uid.get(point.uid) or by_place.get(index) for index, point in enumerate(points))
    return [
        replace(point, footprint=footprint.corners) if footprint and point.found_by != "manual" else point
        for point, footprint in zip(points, found, strict=True)
    ]


def _match_without_uids(points: list[Location], footprints: list[Footprint]) -> dict[int, Footprint]:
    """Format 2 has only the point's index, name and status, each of which an edit can change, so its place decides."""
    if not footprints or _is_as_saved(points, footprints):
        return {footprint.index: footprint for footprint in footprints}
    import shapely

    some_boxed = any(point.box for point in points)  # Then a point without a box never had a footprint.
    eligible = [index for index, one in enumerate(points) if one.lat is not None and (one.box or not some_boxed)]
    tree = shapely.STRtree([shapely.Point(points[index].lon, points[index].lat) for index in eligible])
    # Unless a point has gone, the rows are as they were, and they tell apart two clicks on one building.
    none_deleted = sum(point.box is not None for point in points) >= len(footprints)
    claims = []
    for number, footprint in enumerate(footprints):
        near: dict[int, float] = {}
        for side in {max(footprint.corners)[0], min(footprint.corners)[0]}:  # Either side of 180°.
            shape = shapely.MultiPoint(unwrapped(footprint.corners, side)).convex_hull
            for hit in tree.query(shape, "dwithin", BESIDE_DEG):
                near[eligible[hit]] = shape.centroid.distance(tree.geometries[hit])
        claims += [
            ((points[index].id != footprint.name, none_deleted and index != footprint.index, distance), index, number)
            for index, distance in near.items()
            if points[index].status == footprint.status
        ]
    matched: dict[int, Footprint] = {}
    taken = set()
    for _, index, number in sorted(claims):
        if index not in matched and number not in taken:
            matched[index] = footprints[number]
            taken.add(number)
    return matched


def _is_as_saved(points: list[Location], footprints: list[Footprint]) -> bool:
    """Whether each footprint's row still holds a point of its name, and the names are enough to tell."""
    names = dict(enumerate(point.id for point in points))
    distinct = len(set(names.values())) == len(points) and None not in names.values()
    return distinct and all(names.get(footprint.index) == footprint.name for footprint in footprints)
