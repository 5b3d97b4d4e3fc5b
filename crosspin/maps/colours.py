"""Reading any kind of raster pixels as 8-bit RGB."""

import re
from functools import cached_property

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.io import DatasetReader
from rasterio.windows import Window

from crosspin.support.levels import Levels

SAMPLE_SIDE, SAMPLES_EACH_WAY = 256, 6
COLOURS = ("red", "green", "blue")
# "Band 3 (Red, 668 nm)" is red, and "Red edge" and "Coastal blue" are not.
FILLER_WORDS = {"band", "b", "channel", "nm", "um", "sr", "toa", "reflectance", "radiance", "visible"}
SENTINEL_BANDS = {"b04": "red", "b03": "green", "b02": "blue"}
SHORT_NAMES = {"r": "red", "g": "green", "b": "blue", **SENTINEL_BANDS}


def choose_bands(dataset: DatasetReader) -> list[int]:
    """Red, green and blue, or one grey band. Names come first, as GDAL calls any three bytes RGB by itself."""
    for names in (map(_colour_in, dataset.descriptions), (kind.name for kind in dataset.colorinterp)):
        numbers = {name: number for number, name in reversed(list(enumerate(names, 1)))}
        if "red" in numbers and "green" in numbers:  # Colour infrared has no blue.
            return [numbers.get(colour, numbers["green"]) for colour in COLOURS]
    return [1, 2, 3] if dataset.count >= 3 else [1]


def _colour_in(description: str | None) -> str:
    text = (description or "").strip().lower()
    return SHORT_NAMES.get(text) or " ".join(word for word in re.findall("[a-z]+", text) if word not in FILLER_WORDS)


def sample_windows(dataset: DatasetReader) -> list[Window]:
    """A spread of small windows: without overviews, even a thumbnail would read the whole file."""
    sides = dataset.width, dataset.height
    across, down = (
        np.linspace(0, max(side - SAMPLE_SIDE, 0), min(SAMPLES_EACH_WAY, -(-side // SAMPLE_SIDE))) for side in sides
    )
    return [Window(int(x), int(y), *(min(side, SAMPLE_SIDE) for side in sides)) for y in down for x in across]


class ColourReader:
    """Chooses bands, mask and stretch once, so that all windows of a raster look alike."""

    def __init__(self, dataset: DatasetReader) -> None:
        self._dataset, self._bands, self._samples = dataset, choose_bands(dataset), sample_windows(dataset)
        kinds = list(dataset.colorinterp)
        self._alpha = kinds.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in kinds else None
        self._palette = None
        if kinds[0] == ColorInterp.palette:
            table = dataset.colormap(1)
            self._palette = np.array([table[index][:3] for index in range(len(table))], np.uint8)

    def read(self, window: Window, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """RGB bytes, black where there is no data, and where there is."""
        # GDAL's average leaves out what alpha hides, and means nothing for palette numbers.
        smooth = self._palette is None and (self._alpha is None or self._alpha_is_mask)
        values, valid = self._read_values(window, (height, width), Resampling.average if smooth else Resampling.nearest)
        if self._palette is not None:
            values = self._palette.take(values[..., 0], axis=0, mode="clip")
        elif values.dtype != np.uint8:
            values, valid = self._levels.to_bytes(values), valid & self._levels.has_data(values)
        colours = np.broadcast_to(values, (height, width, 3)).astype(np.uint8, order="C")
        return colours if valid.all() else colours * valid[..., None], valid

    def _read_values(self, window: Window, shape: tuple[int, int], method: Resampling) -> tuple[np.ndarray, np.ndarray]:
        dataset = self._dataset
        flags = dataset.mask_flag_enums[self._bands[0] - 1]
        values = dataset.read(self._bands, window=window, out_shape=shape, resampling=method)
        valid = np.isfinite(values).all(0)
        if self._alpha_is_mask:
            valid &= dataset.read(self._alpha, window=window, out_shape=shape) > 0
        elif MaskFlags.all_valid not in flags and MaskFlags.alpha not in flags:
            valid &= dataset.read_masks(self._bands, window=window, out_shape=shape).any(0)
        return np.moveaxis(np.abs(values) if np.iscomplexobj(values) else values, 0, -1), valid

    @cached_property
    def _alpha_is_mask(self) -> bool:
        """True alpha is nearly all clear or opaque; infrared that is tagged as alpha is not."""
        if self._alpha is None:
            return False
        alpha = np.stack([self._dataset.read(self._alpha, window=window) for window in self._samples])
        return bool(((alpha == 0) | (alpha == alpha.max())).mean() > 0.9)

    @cached_property
    def _levels(self) -> Levels:
        whole = Window(0, 0, self._dataset.width, self._dataset.height)
        for windows, side in ((self._samples, SAMPLE_SIDE), ([whole], 4 * SAMPLE_SIDE)):
            # Unreduced and by nearest neighbour, so that a fill value is seen unmixed.
            shapes = [(min(window.height, side), min(window.width, side)) for window in windows]
            reads = (self._read_values(*sample, Resampling.nearest) for sample in zip(windows, shapes, strict=True))
            if levels := Levels.of(np.concatenate([values[::2, ::2][valid[::2, ::2]] for values, valid in reads])):
                return levels
        return Levels()
