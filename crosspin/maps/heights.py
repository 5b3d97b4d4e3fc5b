"""Reading a raster's values as heights in metres."""

import re

import numpy as np
import pyproj
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window
from scipy.ndimage import binary_dilation

from crosspin.errors import InputError
from crosspin.maps.colours import sample_windows
from crosspin.maps.height_units import how_to_state_unit, metres_up

LAND_M = (-500, 9000)  # No ground that a camera sees is outside this, so other values are fills, such as -3.4e38.
# As stored. In feet, or with a scale, these could pass for land.
FILLS = (-999, -9999, -32767, -32768)
MOST_HIGH_FILLS = 8  # More different values above any land are heights in a smaller unit.
# These are fills only where no other height comes near: a 0 is the border of a clipped file, or else the sea.
DOUBTFUL_FILLS, FILL_GAP_M = (0, 9999), 100
HEIGHT_NAMES = re.compile(r"(?<![a-z])(elevation|height|dem|dsm|dtm)(?![a-z])", re.IGNORECASE)


class HeightReader:
    """Chooses the band, the unit and what marks a void once. Refuses a raster that holds something else."""

    def __init__(self, dataset: DatasetReader, name: str, crs: pyproj.CRS) -> None:
        self._dataset, self._band = dataset, height_band(dataset, name)
        index, kinds = self._band - 1, list(dataset.colorinterp)
        self._alpha = kinds.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in kinds else None
        unit = metres_up(name, dataset.units[index], crs)
        self._scale, self._offset = dataset.scales[index] * unit, dataset.offsets[index] * unit
        stored = np.dtype(dataset.dtypes[index])
        self._fills = [*FILLS, np.iinfo(stored).max] if stored.kind in "iu" else [*FILLS]

        sample = np.concatenate([self._read(window).ravel() for window in sample_windows(dataset)])
        if len(np.unique(too_high := sample[sample > LAND_M[1]])) > MOST_HIGH_FILLS:
            raise InputError(
                f"{name} would have heights of {np.median(too_high):,.0f} m, above any land; {how_to_state_unit(name)}."
            )
        if MaskFlags.all_valid in dataset.mask_flag_enums[index] and self._alpha is None:
            land = sample[_is_land(sample)]
            self._fills += [fill for fill in DOUBTFUL_FILLS if _stands_apart(fill * self._scale + self._offset, land)]

    def read(self, window: Window, width: int, height: int) -> np.ndarray:
        """(height, width) metres, and NaN in voids."""
        metres = self._read(window, (height, width))
        void = ~_is_land(metres)
        if (width, height) != (window.width, window.height) and self._dataset.overviews(self._band) and void.any():
            void = binary_dilation(void, np.ones((3, 3)))  # Overviews blend an undeclared fill into its neighbours.
        metres[void] = np.nan
        return metres

    def _read(self, window: Window, shape: tuple[int, int] | None = None) -> np.ndarray:
        """Reduced by nearest neighbour, so that a fill is seen unmixed."""
        stored = self._dataset.read(self._band, window=window, out_shape=shape, masked=True)
        with np.errstate(over="ignore", invalid="ignore"):
            values = stored.data.astype(float)
            metres = values * self._scale + self._offset
        void = np.ma.getmaskarray(stored) | np.isin(values, self._fills) | ~np.isfinite(metres)
        if self._alpha:  # GDAL takes it for a mask only beside whole numbers.
            void |= self._dataset.read(self._alpha, window=window, out_shape=shape) == 0
        metres[void] = np.nan
        return metres


def height_band(dataset: DatasetReader, name: str) -> int:
    """The only band besides alpha, or the one that is named for heights."""
    kinds = dict(enumerate(dataset.colorinterp, 1))
    bands = [band for band, kind in kinds.items() if kind != ColorInterp.alpha]
    named = [band for band in bands if HEIGHT_NAMES.search(dataset.descriptions[band - 1] or "")]
    wanted = "a terrain model has one band of heights"
    if len(candidates := named or bands) != 1:
        what = "is a colour picture" if ColorInterp.red in kinds.values() else f"has {len(bands)} bands"
        raise InputError(f"{name} {what}; {wanted}.")
    index = candidates[0] - 1
    if dataset.dtypes[index].startswith("complex"):
        raise InputError(f"{name} holds complex numbers; {wanted}.")
    if dataset.dtypes[index] in ("uint8", "int8") and not dataset.units[index] and dataset.scales[index] == 1:
        raise InputError(f"{name} has 8 bits and no unit, so it is a picture, such as a hillshade; {wanted}.")
    return index + 1


def _stands_apart(height: float, heights: np.ndarray) -> bool:
    gaps = np.abs(heights[heights != height] - height)
    return bool(gaps.size and gaps.min() > FILL_GAP_M)


def _is_land(metres: np.ndarray) -> np.ndarray:
    return (metres >= LAND_M[0]) & (metres <= LAND_M[1])
