"""The photo that is clicked."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from crosspin.errors import InputError
from crosspin.geo.transforms import resize
from crosspin.photos.tags import Tags, read_tags
from crosspin.support.files import require_file

FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "HEIF", "BMP")
# No model looks at more detail than this, and JPEG decodes several times faster when reduced.
KEPT_SIDE = 2000


@dataclass(frozen=True)
class Photo:
    """`width` and `height` are those of the upright full-size photo, in which clicks are given."""

    name: str
    width: int
    height: int
    picture: np.ndarray  # Upright RGB, at most KEPT_SIDE along its longer side.
    tags: Tags

    @property
    def size(self) -> np.ndarray:
        return np.array([self.width, self.height])

    def check_click(self, click: tuple[float, float]) -> np.ndarray:
        try:
            x, y = map(float, click)
        except (TypeError, ValueError) as error:
            raise InputError(f"A click is two numbers, x and y, not {click!r}.") from error
        if not (0 <= x <= self.width and 0 <= y <= self.height):
            raise InputError(f"The click {x:g},{y:g} is outside {self.name}, which is {self.width} x {self.height} px.")
        return np.array([x, y])


def read_photo(path: Path, kept_side: int = KEPT_SIDE) -> Photo:
    require_file(path, "photo")
    pillow_heif.register_heif_opener()
    try:
        with Image.open(path, formats=FORMATS) as image:
            tags = read_tags(image)
            size = np.array(image.size)
            # A TIFF already reports its upright size.
            if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) and image.format != "TIFF":
                size = size[::-1]
            scale = min(1, kept_side / size.max())
            image.draft("RGB", (max(1, int(image.width * scale)), max(1, int(image.height * scale))))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            picture = _to_rgb(image)
    except Image.DecompressionBombError as error:
        raise InputError(f"{path.name} has too many pixels for a photo; the limit is 178 megapixels.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(f"{path.name} is damaged, or is not a JPEG, PNG, TIFF, WebP, BMP or HEIC photo.") from error
    return Photo(path.name, int(size[0]), int(size[1]), resize(picture, size * scale), tags)


def _to_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit and float pictures to white.
        values = np.nan_to_num(np.asarray(image, np.float32))
        low, high = np.percentile(values, (0.5, 99.5))
        image = Image.fromarray(np.interp(values, (low, high), (0, 255)).astype(np.uint8))
    return np.asarray(image.convert("RGB"))
