"""Results made from other results, without running a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from crosspin.backends.answer import Answer
from crosspin.backends.ground.crossing import cross_bearings
from crosspin.backends.prior import Prior
from crosspin.backends.report import report
from crosspin.errors import InputError
from crosspin.geo.transforms import apply
from crosspin.location import Location
from crosspin.maps.reference import Reference

if TYPE_CHECKING:
    from crosspin.maps.terrain import Terrain


def intersect(locations: Sequence[Location], reference: Reference, terrain: "Terrain | None" = None) -> Location:
    answer = cross_bearings(locations, reference)
    photos = ", ".join(dict.fromkeys(filter(None, (location.photo for location in locations))))
    provenance = {"photo": photos, "reference": reference.name, "backend": locations[0].backend}
    return report(answer, reference, Prior(), None, provenance, terrain)


def move(location: Location, pixel: tuple[float, float], reference: Reference) -> Location:
    if not reference.contains(point := apply(reference.to_plane, pixel)):
        raise InputError(f"That place is outside {reference.name}.")
    there = report(Answer("guess", "manual", point), reference, Prior(), None, {"backend": location.backend})
    moved = location.moved_by_hand(x=there.x, y=there.y, lat=there.lat, lon=there.lon)
    return replace(moved, message=f"{moved.message} {there.message}".strip())
