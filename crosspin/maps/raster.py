"""Opening a raster safely, and reading any kind of pixels as 8-bit RGB."""

import os
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.transform import from_origin
from rasterio.windows import Window

from crosspin.errors import InputError
from crosspin.support.files import require_file

# Formats that hold their own pixels. Others, such as VRT, can name any file or URL.
DRIVERS = ["GTiff", "JPEG", "PNG", "WEBP", "JP2OpenJPEG", "BMP"]
RASTER_SIDECARS = (".ovr", ".msk")
SIDECARS = (*RASTER_SIDECARS, ".prj", ".wld", ".tfw", ".tifw", ".jgw", ".jpgw", ".pgw", ".pngw", ".j2w", ".xml", ".rpb")
SAMPLE_SIDE = 256


def gdal_settings() -> rasterio.Env:
    return rasterio.Env(GDAL_CACHEMAX=256 << 20, GDAL_ERROR_ON_LIBJPEG_WARNING=True, GDAL_PNG_WHOLE_IMAGE_OPTIM=False)


def find_sidecars(path: Path) -> list[Path]:
    """The files beside a raster that change how it is read."""
    stem = path.stem.lower() + "."
    names = (name for name in os.listdir(path.parent) if name.lower().startswith(stem))
    return sorted(path.parent / name for name in names if name.lower().endswith(SIDECARS))


def open_raster(path: Path) -> DatasetReader:
    require_file(path, "reference")
    for sidecar in find_sidecars(path):
        if sidecar.suffix.lower() in RASTER_SIDECARS:  # GDAL would open these with any driver.
            _open(sidecar, ["GTiff"]).close()
    return _open(path, DRIVERS)


def _open(path: Path, drivers: list[str]) -> DatasetReader:
    try:
        with gdal_settings(), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            dataset = DatasetReader(path.absolute(), driver=drivers)
    except RasterioError as error:
        raise InputError(f"{path.name} is damaged, or is not a GeoTIFF, JPEG, PNG, WebP, BMP or JPEG 2000.") from error
    if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
        raise InputError(f"{path.name} points to another file for its overviews; save it with its own.")
    return dataset


def geotiff_bytes(
    values: np.ndarray, crs: str, top_left: tuple[float, float], pixel_size: float, tags: dict[str, str] | None = None
) -> bytes:
    """North up. `values` is RGB, which is JPEG-compressed; RGBA; or one float band with NaN for no data."""
    height, width, count = values.shape
    options: dict[str, object] = {"crs": crs, "transform": from_origin(*top_left, pixel_size, pixel_size)}
    packings: dict[int, dict[str, object]] = {
        1: {"compress": "deflate", "nodata": np.nan},
        3: {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 85, "tiled": True},
        4: {"compress": "deflate", "photometric": "rgb", "alpha": "yes"},
    }
    with rasterio.MemoryFile() as file:
        with file.open("GTiff", width, height, count, dtype=values.dtype, **options, **packings[count]) as dataset:
            dataset.write(np.moveaxis(values, -1, 0))
            dataset.update_tags(**{name: text.encode(errors="replace").decode() for name, text in (tags or {}).items()})
        return file.read()


class ColourReader:
    """Chooses bands, mask and stretch once, so that all windows of a raster look alike."""

    def __init__(self, dataset: DatasetReader) -> None:
        self._dataset = dataset
        kinds = list(dataset.colorinterp)
        colours = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
        if all(colour in kinds for colour in colours):
            self._bands = [kinds.index(colour) + 1 for colour in colours]
        else:
            self._bands = [1, 2, 3] if dataset.count >= 3 else [1]
        self._alpha = kinds.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in kinds else None
        self._palette = None
        if kinds[0] == ColorInterp.palette:
            table = dataset.colormap(1)
            self._palette = np.array([table[index][:3] for index in range(len(table))], np.uint8)

    def read(self, window: Window, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """RGB bytes, black where there is no data, and where there is."""
        values, valid = self._read_values(window, (height, width))
        if self._palette is not None:
            values = self._palette.take(values[..., 0], axis=0, mode="clip")
        elif values.dtype != np.uint8:
            low, high = self._stretch
            values = np.clip((np.nan_to_num(values).astype(np.float32) - low) * (255 / (high - low)), 0, 255)
        colours = np.broadcast_to(values, (height, width, 3)).astype(np.uint8, order="C")
        return colours if valid.all() else colours * valid[..., None], valid

    def _read_values(self, window: Window, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        dataset = self._dataset
        flags = dataset.mask_flag_enums[self._bands[0] - 1]
        # GDAL's average leaves out what alpha hides, and means nothing for palette numbers.
        smooth = self._palette is None and (self._alpha is None or self._alpha_is_mask)
        method = Resampling.average if smooth else Resampling.nearest
        values = dataset.read(self._bands, window=window, out_shape=shape, resampling=method)
        valid = np.isfinite(values).all(0)
        if self._alpha_is_mask:
            valid &= dataset.read(self._alpha, window=window, out_shape=shape) > 0
        elif MaskFlags.all_valid not in flags and MaskFlags.alpha not in flags:
            valid &= dataset.read_masks(self._bands, window=window, out_shape=shape).any(0)
        return np.moveaxis(values, 0, -1), valid

    @cached_property
    def _samples(self) -> list[Window]:
        """A spread of small windows: without overviews, even a thumbnail would read the whole file."""
        sides = self._dataset.width, self._dataset.height
        across, down = (np.linspace(0, max(side - SAMPLE_SIDE, 0), min(6, -(-side // SAMPLE_SIDE))) for side in sides)
        return [Window(int(x), int(y), *(min(side, SAMPLE_SIDE) for side in sides)) for y in down for x in across]

    @cached_property
    def _alpha_is_mask(self) -> bool:
        """True alpha is nearly all clear or opaque; infrared that is tagged as alpha is not."""
        if self._alpha is None:
            return False
        alpha = np.stack([self._dataset.read(self._alpha, window=window) for window in self._samples])
        return bool(((alpha == 0) | (alpha == alpha.max())).mean() > 0.9)

    @cached_property
    def _stretch(self) -> tuple[float, float]:
        whole = Window(0, 0, self._dataset.width, self._dataset.height)
        for windows, side in ((self._samples, SAMPLE_SIDE // 2), ([whole], 4 * SAMPLE_SIDE)):
            reads = (self._read_values(window, (side, side)) for window in windows)
            # All zero is an untagged border, which would flatten the rest.
            seen = np.concatenate([values[valid & values.any(-1)] for values, valid in reads])
            if seen.size:
                low, high = np.percentile(seen, (0.5, 99.5))
                return float(low), float(high if high > low else low + 1)
        return 0.0, 1.0
