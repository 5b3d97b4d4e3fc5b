"""A PIL image or an array, given in place of a file."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from crosspin.errors import InputError
from crosspin.geo.transforms import size_of
from crosspin.photos.exif import Metadata, metadata_of
from crosspin.photos.photo import KEPT_SIDE, Photo
from crosspin.support.identity import KEY_LENGTH, fingerprint, pixels_key
from crosspin.support.levels import Levels

CHANNEL_COUNTS = (1, 3, 4)  # Grey, RGB and RGBA.
LEVELS_SAMPLE = 1 << 20  # Pixels.


@dataclass(frozen=True)
class Picture:
    name: str
    values: np.ndarray  # (rows, columns, channels), and still the caller's own.
    metadata: Metadata
    identity: str

    @classmethod
    def of(cls, source: object, role: str) -> "Picture":
        name, metadata = role, Metadata()
        if isinstance(source, Image.Image):
            name = Path(os.fsdecode(getattr(source, "filename", "") or role)).name
            values = _pixels_of(source, name)
            metadata = metadata_of(source)
        elif isinstance(source, np.ndarray):
            values = source
        else:
            raise InputError(f"A {role} is a path, a PIL image or a NumPy array, not a {type(source).__name__}.")
        values = _channels_last(values, role)
        return cls(name, values, metadata, fingerprint((pixels_key(values), metadata), KEY_LENGTH))

    def to_rgb(self) -> tuple[np.ndarray, np.ndarray]:
        """A copy as RGB bytes, and where there is data."""
        colours, alpha = self.values[..., :3], self.values[..., 3:]
        valid = np.asarray((alpha > 0).all(-1))
        if colours.dtype != np.uint8:
            pixels = colours.reshape(-1, colours.shape[-1])
            levels = Levels.of(pixels[:: len(pixels) // LEVELS_SAMPLE + 1]) or Levels()
            colours, valid = levels.to_bytes(colours), valid & levels.has_data(colours)
        return np.broadcast_to(colours, (*valid.shape, 3)).copy(), valid

    def to_photo(self) -> Photo:
        width, height = size_of(self.values).tolist()
        return Photo.of(self.name, self.identity, self.to_rgb()[0], (width, height), self.metadata, KEPT_SIDE)


def _pixels_of(image: Image.Image, name: str) -> np.ndarray:
    try:
        keeps_mode = image.mode in ("L", "RGB", "RGBA") or image.mode.startswith(("I", "F"))
        return np.asarray(image if keeps_mode else image.convert("RGBA" if image.has_transparency_data else "RGB"))
    except (OSError, ValueError, AssertionError, AttributeError) as error:
        raise InputError(f"The pixels of {name} cannot be read: its file is closed, cut short or damaged.") from error


def _channels_last(values: np.ndarray, role: str) -> np.ndarray:
    shape = values.shape
    if np.ma.isMaskedArray(values) and values.dtype.kind in "uif":  # As rasterio gives nodata.
        values = np.ma.filled(values.astype(np.float32), np.nan) if np.ma.is_masked(values) else np.asarray(values)
    if values.ndim == 2:
        values = values[..., None]
    elif values.ndim == 3 and shape[2] not in CHANNEL_COUNTS:  # As rasterio and torch order them.
        values = np.moveaxis(values, 0, -1)
    if values.ndim != 3 or values.shape[2] not in CHANNEL_COUNTS or not values.size or values.dtype.kind not in "uif":
        raise InputError(f"A {role} as an array is numbers in rows x columns x RGB, not {values.dtype} in {shape}.")
    return values
