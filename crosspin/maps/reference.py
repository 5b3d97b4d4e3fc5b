"""The satellite or aerial image in which objects are found."""

import threading
from pathlib import Path

import numpy as np
from rasterio.errors import RasterioError
from rasterio.windows import Window

from crosspin.errors import InputError
from crosspin.geo.georeference import NoGeoreference, read_georeference
from crosspin.maps.plane import Plane
from crosspin.maps.raster import ColourReader, gdal_settings, open_raster


class Reference(Plane):
    """A raster file, of which only the windows that are asked for are read."""

    def __init__(
        self,
        path: Path,
        crs: str | None = None,
        bounds: tuple[float, ...] | None = None,
        metres_per_pixel: float | None = None,
    ) -> None:
        self._dataset = open_raster(path)
        self._colours = ColourReader(self._dataset)
        self._lock = threading.Lock()
        size = self._dataset.width, self._dataset.height
        step = np.eye(2) * metres_per_pixel if metres_per_pixel else None
        try:
            self.georeference = read_georeference(self._dataset, path, crs, bounds)
            step = self.georeference.pixel_in_metres(np.divide(size, 2))
        except NoGeoreference as reason:
            self.why_no_coordinates = f"No latitude and longitude from {path.name}: {reason}."
        super().__init__(path.name, size, step)

    def _read_pixels(self, start: np.ndarray, span: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            with self._lock, gdal_settings():
                return self._colours.read(Window(*start, *span), *size)
        except RasterioError as error:
            raise InputError(f"{self.name} is cut short or damaged: its pixels cannot be read.") from error
