"""A photo's lens. DJI's factory calibration, `DewarpData`, is carried over to the photo as it is now."""

import math
from dataclasses import dataclass

import numpy as np

from crosspin.geo.distortion import distort, undistort
from crosspin.photos.exif import Metadata, to_number
from crosspin.photos.optics import digital_zoom, focal_length_px, has_aspect
from crosspin.photos.orientation import to_upright, upright_size

CAMERA_ASPECTS = (3 / 2, 4 / 3, 16 / 9)  # A camera cuts these from the middle of its sensor, keeping one side whole.
FOCAL_LENGTHS_IN_WIDTHS = (0.25, 200)  # Digital zoom included.
MOST_UNEQUAL_FOCAL_LENGTHS = 0.05
MOST_OFF_CENTRE = 0.05  # In focal lengths.
MOST_RADIAL, MOST_TANGENTIAL = 10, 0.05
# A 35 mm value is rounded, and may be of the undistorted picture. A greater difference means another lens or size.
MOST_UNLIKE_35MM = 0.15
# Real calibrations turn back just outside the corners, so they need to hold only this share of the way there.
HOLDS_TO, HOLDS_WITHIN = 0.9, 1e-4


@dataclass(frozen=True)
class Lens:
    focal_length: float | None  # In the upright photo's pixels, across it.
    distortion: tuple[float, ...] = ()


def read_lens(exif: Metadata, xmp: dict[str, str], size: tuple[int, int]) -> Lens:
    """By the calibration where it holds, and otherwise by the 35 mm focal length. `size` is the upright photo's."""
    tagged = focal_length_px(exif, size)
    calibrated = _calibrated(exif, xmp, size, tagged)
    if calibrated is None:
        return Lens(tagged)
    if to_number(xmp.get("drone-dji:dewarpflag", "0")) != 0:  # The camera has undistorted it, and may have rescaled it.
        return Lens(tagged or calibrated.focal_length)
    return calibrated


def _calibrated(exif: Metadata, xmp: dict[str, str], size: tuple[int, int], tagged: float | None) -> Lens | None:
    numbers = _numbers(xmp.get("drone-dji:dewarpdata", ""))
    if numbers is None or xmp.get("crs:hascrop", "").lower() == "true":
        return None
    fx, fy, _, _, k1, k2, p1, p2, k3 = numbers
    stored = upright_size(exif.orientation, size)  # Turning twice swaps the sides back.
    long, short, sensor = max(size), min(size), _sensor_size(xmp)
    aspects = (*CAMERA_ASPECTS, sensor[0] / sensor[1]) if sensor else CAMERA_ASPECTS
    if not any(has_aspect((long, short), aspect) for aspect in aspects):  # An editor's crop can be from anywhere.
        return None

    along_sensor = fx if size[0] == long else fy
    if sensor is not None:
        focal_length = along_sensor * digital_zoom(exif) * max(long / sensor[0], short / sensor[1])
        if tagged and not _alike(focal_length, tagged):
            return None
    elif tagged:  # Only it can tell whether the photo was resized. The terms hold at any size.
        focal_length = unresized if _alike(unresized := along_sensor * digital_zoom(exif), tagged) else tagged
    else:
        return None
    if not FOCAL_LENGTHS_IN_WIDTHS[0] <= focal_length / long <= FOCAL_LENGTHS_IN_WIDTHS[1]:
        return None

    if stored[0] < stored[1]:  # An editor has turned the pixels, and nothing says which way.
        p1 = p2 = 0.0
    # The tangential terms are one vector, (p2, p1), which turns and mirrors with the picture.
    p2, p1 = (to_upright(exif.orientation, stored)[:2, :2] @ (p2, p1)).tolist()
    terms = (k1, k2, p1, p2, k3)
    return Lens(focal_length, terms if any(terms) else ()) if _can_be_undone(terms, size, focal_length) else None


def _numbers(text: str) -> list[float] | None:
    """Of `date;fx,fy,cx,cy,k1,k2,p1,p2,k3`, if a lens could have them. cx and cy are from the sensor's middle."""
    parts = [to_number(part) for part in text.rpartition(";")[2].split(",")]
    numbers = [number for number in parts if number is not None]
    if not len(parts) == len(numbers) == 9:
        return None
    fx, fy, cx, cy, k1, k2, p1, p2, k3 = numbers
    possible = (
        fx > 0
        and math.isclose(fx, fy, rel_tol=MOST_UNEQUAL_FOCAL_LENGTHS)
        and math.hypot(cx, cy) <= MOST_OFF_CENTRE * fx
        and math.hypot(k1, k2, k3) <= MOST_RADIAL
        and math.hypot(p1, p2) <= MOST_TANGENTIAL
    )
    return numbers if possible else None


def _sensor_size(xmp: dict[str, str]) -> tuple[float, float] | None:
    """Long side first. Unlike EXIF's size, the optical centre is left alone by editors that resize."""
    short, long = sorted(2 * (to_number(xmp.get(f"drone-dji:calibratedopticalcenter{axis}")) or 0) for axis in "xy")
    return (long, short) if short >= 1 and long <= 2 * short < math.inf else None


def _alike(focal_length: float, tagged: float) -> bool:
    return math.isclose(focal_length, tagged, rel_tol=MOST_UNLIKE_35MM)


def _can_be_undone(terms: tuple[float, ...], size: tuple[int, int], focal_length: float) -> bool:
    seen = HOLDS_TO * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * size / 2 / focal_length
    with np.errstate(all="ignore"):
        try:
            return bool(np.abs(distort(undistort(seen, terms), terms) - seen).max() < HOLDS_WITHIN)
        except np.linalg.LinAlgError:  # A term too small to divide by.
            return False
