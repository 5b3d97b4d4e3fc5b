"""What a photo's EXIF and XMP say about its camera. Values that are plainly false are dropped."""

import math
import re
from dataclasses import dataclass
from datetime import date
from typing import Any

from PIL import ExifTags, Image

FULL_FRAME_DIAGONAL_MM = 43.27
# XMP names, most trusted first: DJI, Pix4D's Camera schema (Parrot, senseFly and others), then panoramas.
XMP_NAMES = {
    "lat": ("exif:GPSLatitude", "drone-dji:GpsLatitude", "drone-dji:Latitude"),
    "lon": ("exif:GPSLongitude", "drone-dji:GpsLongitude", "drone-dji:GpsLongtitude", "drone-dji:Longitude"),
    "yaw": ("drone-dji:GimbalYawDegree", "drone-parrot:CameraYawDegree", "Camera:Yaw", "GPano:PoseHeadingDegrees"),
    "pitch": ("drone-dji:GimbalPitchDegree", "drone-parrot:CameraPitchDegree"),
    "aircraft_yaw": ("drone-dji:FlightYawDegree",),
    "height": ("drone-dji:RelativeAltitude", "Camera:AboveGroundAltitude"),
    "altitude": ("exif:GPSAltitude", "drone-dji:AbsoluteAltitude"),
    "full_width": ("GPano:FullPanoWidthPixels",),
    "full_height": ("GPano:FullPanoHeightPixels",),
    "width": ("GPano:CroppedAreaImageWidthPixels",),
    "rows": ("GPano:CroppedAreaImageHeightPixels",),
    "left": ("GPano:CroppedAreaLeftPixels",),
    "top": ("GPano:CroppedAreaTopPixels",),
}
MAGNETIC_MODEL_YEARS = (2010, 2029.9)


@dataclass(frozen=True)
class Tags:
    camera_lat: float | None = None
    camera_lon: float | None = None
    heading_deg: float | None = None
    heading_is_magnetic: bool = False
    pitch_deg: float | None = None  # -90 looks straight down.
    relative_altitude_m: float | None = None  # Above the take-off point.
    gps_altitude_m: float | None = None
    focal_length_35mm: float | None = None
    panorama_fov_deg: float | None = None  # Across, if the tags call it a panorama.
    year: int | None = None

    def true_heading_deg(self, lat: float, lon: float) -> float | None:
        """For a photo taken near this place. A compass can be tens of degrees from true north."""
        if self.heading_deg is None or not self.heading_is_magnetic or not math.isfinite(lat):
            return self.heading_deg
        from pygeomag import GeoMag  # Training reads photos too, and must not need it.

        year = min(max((self.year or date.today().year) + 0.5, MAGNETIC_MODEL_YEARS[0]), MAGNETIC_MODEL_YEARS[1])
        return (self.heading_deg + GeoMag(base_year=int(year)).calculate(lat, lon, 0, year).d) % 360

    def focal_length_px(self, width: float, height: float) -> float | None:
        return self.focal_length_35mm and self.focal_length_35mm * math.hypot(width, height) / FULL_FRAME_DIAGONAL_MM


def read_tags(image: Image.Image) -> Tags:
    exif = image.getexif()
    gps = {ExifTags.GPSTAGS.get(tag): value for tag, value in exif.get_ifd(ExifTags.IFD.GPSInfo).items()}
    packet, camera = image.info.get("xmp") or b"", exif.get_ifd(ExifTags.IFD.Exif)
    xmp = _read_xmp(packet)

    lat = _first(_exif_degrees(gps, "GPSLatitude"), xmp["lat"])
    lon = _first(_exif_degrees(gps, "GPSLongitude"), xmp["lon"])
    no_fix = gps.get("GPSStatus") == "V" or (lat, lon) == (0, 0)
    if lat is None or lon is None or abs(lat) > 90 or abs(lon) > 180 or no_fix:
        lat = lon = None

    yaw, pitch = xmp["yaw"], xmp["pitch"]
    if yaw == 0 and xmp["aircraft_yaw"] is not None:  # Some DJI models write 0 for angles they do not record.
        yaw, pitch = None, pitch or None
    yaw = _first(yaw, xmp["aircraft_yaw"])
    heading = _first(yaw, _number(gps.get("GPSImgDirection")))
    fov = 360.0 if b"GPano:ProjectionType" in packet and b"equirectangular" in packet else None
    if (full := xmp["full_width"]) and (width := xmp["width"]) and 0 < width <= full:
        # The heading is that of the whole sphere's middle, of which the picture may be a part.
        fov, rows = 360 * width / full, xmp["rows"] or full / 2
        heading = None if heading is None else heading + 360 * ((xmp["left"] or 0) + (width - full) / 2) / full
        pitch = 360 * (((xmp["full_height"] or full / 2) - rows) / 2 - (xmp["top"] or 0)) / full
    year = _number(str(camera.get(ExifTags.Base.DateTimeOriginal, ""))[:4])
    altitude = _number(gps.get("GPSAltitude"))
    if altitude and gps.get("GPSAltitudeRef") in (1, b"\x01"):
        altitude = -altitude
    return Tags(
        camera_lat=lat,
        camera_lon=lon,
        heading_deg=None if heading is None else heading % 360,
        heading_is_magnetic=yaw is None and gps.get("GPSImgDirectionRef") == "M",
        pitch_deg=pitch,
        relative_altitude_m=xmp["height"],
        gps_altitude_m=_first(altitude, xmp["altitude"]),
        focal_length_35mm=_number(camera.get(ExifTags.Base.FocalLengthIn35mmFilm)) or None,
        panorama_fov_deg=fov,
        year=int(year) if year else None,
    )


def _read_xmp(packet: bytes) -> dict[str, float | None]:
    """Simple properties, written as attributes or as elements."""
    found = dict(re.findall(r"""[\s<]([\w-]{1,40}:\w{1,40})(?:=["']|>)([^"'<]*)""", packet.decode(errors="replace")))
    return {field: _first(*(_xmp_number(found.get(name, "")) for name in names)) for field, names in XMP_NAMES.items()}


def _xmp_number(text: str) -> float | None:
    """A decimal, a ratio such as 1200/10, or a coordinate such as 48,51.5N."""
    text = text.strip()
    if text.endswith(("N", "S", "E", "W")):
        return _degrees(text[:-1].split(","), text[-1])
    top, _, bottom = text.partition("/")
    numerator, denominator = _number(top), _number(bottom or 1)
    return numerator / denominator if numerator is not None and denominator else None


def _exif_degrees(gps: dict, name: str) -> float | None:
    parts = gps.get(name)
    return _degrees(parts if isinstance(parts, tuple) else (parts,), str(gps.get(f"{name}Ref", "")))


def _degrees(parts: Any, side: str) -> float | None:
    numbers = [number for part in parts if (number := _number(part)) is not None]
    if len(numbers) < len(parts):
        return None
    degrees = sum(number / 60**place for place, number in enumerate(numbers))
    return -abs(degrees) if side.upper().startswith(("S", "W")) else degrees


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if math.isfinite(number) else None


def _first(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)
