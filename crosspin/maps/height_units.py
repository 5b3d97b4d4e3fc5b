"""The unit of a terrain model's heights."""

import math
import re

import pyproj

from crosspin.errors import InputError, shortened

FOOT_M, SURVEY_FOOT_M = 0.3048, 1200 / 3937
# By what a band's unit starts with, since it is free text: "m", "metres above sea level", "Foot_US".
UNITS_M = {
    "(us )?survey f(oo|ee)?t|us ?f(oo|ee)?t|f(oo|ee)?t ?us": SURVEY_FOOT_M,
    "(international |intl )?f(oo|ee)?t": FOOT_M,
    "m|ma?sl|met(re|er)s?|metros?": 1.0,
    "dm|decimet(re|er)s?": 0.1,
    "cm|centimet(re|er)s?": 0.01,
    "mm|millimet(re|er)s?": 0.001,
}
NO_UNIT = ("", "unknown", "unspecified", "none", "undefined")
SAME_UNIT = 1e-4  # The two feet differ by two parts in a million.


def metres_up(name: str, band_unit: str | None, crs: pyproj.CRS) -> float:
    """The height in metres that a value of 1 stands for; negative in a model of depths."""
    of_band = _band_unit_m(name, band_unit)
    if vertical := next((axis for axis in crs.axis_info if axis.direction in ("up", "down")), None):
        if of_band and not math.isclose(of_band, vertical.unit_conversion_factor, rel_tol=SAME_UNIT):
            raise InputError(
                f"{name} gives its heights in {shortened(band_unit)}, but its CRS gives them in "
                f"'{vertical.unit_name}'; correct the one that is wrong."
            )
        return vertical.unit_conversion_factor * (1 if vertical.direction == "up" else -1)
    across = crs.axis_info[0]
    # Surveys in feet have heights in feet, but a model that was reprojected to such a CRS keeps its metres.
    if not of_band and not crs.is_geographic and not math.isclose(across.unit_conversion_factor, 1, rel_tol=SAME_UNIT):
        raise InputError(
            f"{name} has coordinates in the {across.unit_name}, and does not say whether its heights are in feet or "
            f"in metres; {how_to_state_unit(name)}."
        )
    return of_band or 1.0


def how_to_state_unit(name: str) -> str:
    return f'state their unit with "rio edit-info --bidx 1 --units ft {name}", or with m or cm in place of ft'


def _band_unit_m(name: str, unit: str | None) -> float | None:
    words = " ".join(re.findall(r"[^\W_]+|%|°", (unit or "").lower().replace("u.s.", "us")))
    if words in NO_UNIT:
        return None
    for spelling, metres in UNITS_M.items():
        if re.match(rf"({spelling})\b", words):
            return metres
    raise InputError(f"{name} has values in {shortened(unit)}, which is no unit of height; {how_to_state_unit(name)}.")
