"""How much a photo takes in, by its tags and its shape."""

import math
from dataclasses import dataclass

from crosspin.photos.exif import Metadata, to_number

FULL_FRAME_DIAGONAL_MM = 43.27
# Sensors are 5:4 to 3:2. A photo of another shape is cut from one, whose diagonal the 35 mm value still describes.
SENSOR_ASPECTS = (1.2, 1.55)
# Full frame, APS-C and one-inch sensors are 3:2, and nearly all others 4:3.
THREE_BY_TWO_CROP_FACTORS = ((0.9, 1.7), (2.6, 2.8))
MAIN_CAMERA_35MM = (22, 30)  # Of phones and drones.
LARGEST_CROP_FACTOR = 11  # No sensor is smaller.
WIDEST_FRAME_ASPECT = 2.4  # Phones' full-screen and cinema crops are narrower.
APPLE_PANORAMA = 6  # Of CustomRendered.
SAME_SHAPE = 0.01


@dataclass(frozen=True)
class Panorama:
    """A photo whose columns are evenly spaced in azimuth."""

    fov_deg: float | None = None
    turn_deg: float | None = 0.0  # From the tagged heading to the photo's middle.
    pitch_deg: float = 0.0


def focal_length_px(exif: Metadata, size: tuple[int, int]) -> float | None:
    equivalent, actual = exif.number("FocalLengthIn35mmFilm"), exif.number("FocalLength")
    if not equivalent or equivalent < 0:
        return None
    crop_factor = equivalent / actual if actual else 0
    zoom = digital_zoom(exif)
    if not _counts_zoom(exif.text("Make"), equivalent, zoom, crop_factor):
        equivalent *= zoom
    short, long = sorted(map(float, size))
    if not SENSOR_ASPECTS[0] <= long / short <= SENSOR_ASPECTS[1]:
        aspect = 3 / 2 if any(low < crop_factor < high for low, high in THREE_BY_TWO_CROP_FACTORS) else 4 / 3
        short, long = max(short, long / aspect), max(long, short * aspect)
    return equivalent * math.hypot(short, long) / FULL_FRAME_DIAGONAL_MM


def digital_zoom(exif: Metadata) -> float:
    return max(exif.number("DigitalZoomRatio") or 1, 1)


def _counts_zoom(make: str, equivalent: float, zoom: float, crop_factor: float) -> bool:
    """Whether the 35 mm value already includes the digital zoom. EXIF does not say, and makers differ."""
    is_zoomed_main_camera = MAIN_CAMERA_35MM[0] <= equivalent / zoom <= MAIN_CAMERA_35MM[1] < equivalent
    return make.lower().startswith("apple") or crop_factor > LARGEST_CROP_FACTOR or is_zoomed_main_camera


def read_panorama(exif: Metadata, xmp: dict[str, str], size: tuple[int, int]) -> Panorama | None:
    width, height = size
    full, full_height, tagged_width, tagged_height = (
        to_number(xmp.get(f"gpano:{name}pixels"))
        for name in ("fullpanowidth", "fullpanoheight", "croppedareaimagewidth", "croppedareaimageheight")
    )
    if full and tagged_width and 0 < tagged_width <= full:
        rows = tagged_height if tagged_height and tagged_height > 0 else tagged_width * height / width
        left, top = (to_number(xmp.get(f"gpano:croppedarea{side}pixels")) or 0 for side in ("left", "top"))
        pitch_deg = 360 * (((full_height or full / 2) - rows) / 2 - top) / full
        # Editors keep these tags, so they hold only along a side that a crop has left whole.
        if width == tagged_width or has_aspect(size, tagged_width / rows):
            return Panorama(360 * tagged_width / full, 360 * (left + (tagged_width - full) / 2) / full, pitch_deg)
        if height == rows and width < tagged_width:
            return Panorama(360 * width / full, None, pitch_deg)
        return Panorama(turn_deg=None)
    if xmp.get("gpano:projectiontype", "").lower() == "equirectangular":
        return Panorama(360.0) if has_aspect(size, 2) else Panorama(turn_deg=None)
    # A sweep keeps the lens's focal length, and nothing says how far it went.
    too_wide = width / height > WIDEST_FRAME_ASPECT and exif.number("FocalLengthIn35mmFilm")
    return Panorama() if too_wide or exif.number("CustomRendered") == APPLE_PANORAMA else None


def has_aspect(size: tuple[int, int], aspect: float) -> bool:
    return abs(size[0] / aspect - size[1]) <= max(SAME_SHAPE * size[1], 1)
