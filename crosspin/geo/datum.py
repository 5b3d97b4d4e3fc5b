"""The shift from a map's datum to WGS84. Where PROJ knows none, it would silently apply none."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import pyproj

WGS84_RADIUS_M = 6_378_137
# PROJ falls back on a shift for another region, which near its border is still the best that there is.
SHIFT_AREA_MARGIN_DEG = 2


@dataclass(frozen=True)
class Shift:
    to_wgs84: pyproj.Transformer
    accuracy_m: float  # As the EPSG registry states it; 0 where it does not, and infinite for an unknown shift.


def find_shift(crs: pyproj.CRS, easting: float, northing: float) -> Shift:
    """For a map around this point."""
    try:
        transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True, allow_ballpark=False)
    except pyproj.exceptions.ProjError:
        unshifted = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        return Shift(unshifted, 0 if _needs_no_shift(crs) else math.inf)
    lon, lat = transformer.transform(easting, northing)
    if _needs_no_shift(crs) or not math.isfinite(lat):
        return Shift(transformer, 0)
    used = transformer.get_last_used_operation()
    # A lone operation is stated for where the projection and the shift overlap, so the shift's own area is asked.
    shifts: list[Any] = [step for step in used.operations or () if step.type_name == "Transformation"] or [used]
    applies = all(covers(step.area_of_use, lon, lat, SHIFT_AREA_MARGIN_DEG) for step in shifts)
    return Shift(transformer, max(used.accuracy, 0) if applies else math.inf)


def _needs_no_shift(crs: pyproj.CRS) -> bool:
    """Datums from satellite surveys share WGS84's ellipsoid and centre, to within metres."""
    ellipsoid, datum = crs.ellipsoid, crs.geodetic_crs and crs.geodetic_crs.datum
    if ellipsoid is None or (datum and "Intermediate" in datum.name):  # These are offset on purpose.
        return False
    is_sphere = ellipsoid.semi_minor_metre == ellipsoid.semi_major_metre  # Global products put WGS84 degrees on one.
    return is_sphere or abs(ellipsoid.semi_major_metre - WGS84_RADIUS_M) <= 1


def covers(area: Any, lon: float, lat: float, margin_deg: float) -> bool:
    """`area` is an area of use, if there is one."""
    if area is None:
        return True
    breadth = (area.east - area.west) % 360 or 360
    within_latitudes = area.south - margin_deg <= lat <= area.north + margin_deg
    return within_latitudes and (lon - area.west + margin_deg) % 360 <= breadth + 2 * margin_deg


def how_to_supply_shift(crs: pyproj.CRS) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a PROJ string says less than WKT.
        terms = [term for term in (crs.to_proj4() or "").split() if term not in ("+no_defs", "+type=crs")]
    datum = crs.geodetic_crs.datum.name if crs.geodetic_crs and crs.geodetic_crs.datum else crs.name
    return (
        f"no shift from its datum, {datum}, to WGS84 is known here, and it can be hundreds of metres; "
        f'give its CRS with the shift, as "{" ".join(terms)} +towgs84=DX,DY,DZ"'
    )
