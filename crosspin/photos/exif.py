"""EXIF values. Cameras and editors give any tag any type, so one that makes no sense counts as missing."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, PngImagePlugin, WebPImagePlugin

from crosspin.photos.orientation import ORIENTATIONS
from crosspin.support.jpeg import app1_payload

# Unlike `Image.open`, these read the header of a picture of any size.
HEADER_READERS: dict[str, Callable[[Path], Image.Image]] = {
    "PNG": PngImagePlugin.PngImageFile,
    "WebP": WebPImagePlugin.WebPImageFile,
}
EXIF_SIGNATURE, XMP_SIGNATURE = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
DIRECTORIES = {ExifTags.IFD.Exif: ExifTags.TAGS, ExifTags.IFD.GPSInfo: ExifTags.GPSTAGS}


@dataclass
class Metadata:
    values: dict[str, Any] = field(default_factory=dict)  # By the names of the EXIF standard.
    xmp: bytes = b""

    def number(self, name: str) -> float | None:
        numbers = self.numbers(name)
        return numbers[0] if len(numbers) == 1 else None

    def numbers(self, name: str) -> list[float]:
        """Empty unless all of them are numbers."""
        value = self.values.get(name)
        if isinstance(value, bytes):
            value = tuple(value) if len(value) == 1 and not value.isdigit() else self.text(name)
        parts = value.replace(",", " ").split() if isinstance(value, str) else value
        numbers = [to_number(part) for part in (parts if isinstance(parts, tuple | list) else [parts])]
        return [] if None in numbers else [number for number in numbers if number is not None]

    def text(self, name: str) -> str:
        return _as_bytes(self.values.get(name)).decode(errors="replace").strip("\0 ")

    @property
    def orientation(self) -> int:
        number = self.number("Orientation") or 1
        return int(number) if number in ORIENTATIONS else 1


def to_number(value: Any) -> float | None:
    """Of a number, or of text such as -1.5 or 1200/10."""
    try:
        top, _, bottom = value.strip("\0").partition("/") if isinstance(value, str) else (value, "", "")
        number = float(top) / float(bottom or 1)
    except (TypeError, ValueError, ArithmeticError):
        return None
    return number if math.isfinite(number) else None


def read_metadata(path: Path, kind: str) -> Metadata:
    """Decodes no pixels. `kind` is a format's name, from `identify`."""
    with _forgiving():
        if kind == "TIFF":
            with path.open("rb") as file:
                (exif := Image.Exif()).load_from_fp(file)
                values = _values(exif)
            return Metadata(values, _as_bytes(values.get("XMLPacket")))
        if kind == "JPEG":
            found = Metadata(xmp=app1_payload(path, XMP_SIGNATURE))
            with _forgiving():
                (exif := Image.Exif()).load(app1_payload(path, EXIF_SIGNATURE))
                found.values = _values(exif)
            return found
        if kind in HEADER_READERS:
            with HEADER_READERS[kind](path) as image:
                return metadata_of(image)
    return Metadata()


def read_orientation(path: Path, kind: str) -> int:
    return read_metadata(path, kind).orientation


def metadata_of(image: Image.Image) -> Metadata:
    found = Metadata(xmp=_as_bytes(image.info.get("xmp")))
    with _forgiving():
        found.values = _values(Image.Image.getexif(image))  # A PNG's own method would decode the whole picture.
    return found


def _values(exif: Image.Exif) -> dict[str, Any]:
    values = {}
    for tag in list(exif):
        with _forgiving():
            values[ExifTags.TAGS[tag]] = exif[tag]
    for directory, names in DIRECTORIES.items():
        with _forgiving():
            values |= {names[tag]: value for tag, value in exif.get_ifd(directory).items() if tag in names}
    return values


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, tuple):
        return b"".join(map(_as_bytes, value))
    if isinstance(value, int) and 0 <= value < 256:
        return bytes([value])
    return value.encode(errors="replace") if isinstance(value, str) else value if isinstance(value, bytes) else b""


@contextmanager
def _forgiving() -> Iterator[None]:
    """On a malformed tag, Pillow warns or raises whatever its parser ran into."""
    with suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
