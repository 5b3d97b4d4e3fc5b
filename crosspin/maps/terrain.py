"""A GeoTIFF of heights, as elevations and as a surface in a reference's plane."""

from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike
from rasterio.windows import Window
from scipy.ndimage import map_coordinates

from crosspin.errors import InputError
from crosspin.geo.georeference import NoGeoreference
from crosspin.geo.surface import HeightGrid
from crosspin.geo.transforms import apply, corners, scaling
from crosspin.geo.voids import fill_voids
from crosspin.hints import Placement
from crosspin.maps.file import map_identity
from crosspin.maps.heights import HeightReader, height_band
from crosspin.maps.placement import read_georeference
from crosspin.maps.raster import Raster
from crosspin.maps.reference import Reference
from crosspin.support.files import as_text

MOST_CELLS = 512  # Along a side of a surface.
MOST_READ = 3 * MOST_CELLS // 2  # Of the file's cells, along a side; enough for a grid that is turned by 45°.
CELLS_PER_PIXEL = 2  # A surface does not line up with the file, so at the file's own step it would blur walls.
KNOTS = 17  # Along a side of a surface, this many places are projected exactly. Between them a projection is linear.


def open_terrain_raster(path: Path) -> Raster:
    return Raster(path, "terrain model", ("TIFF",))


def terrain_identity(raster: Raster) -> str:
    return map_identity(raster, Placement())


class Terrain:
    """Heights are metres in the file's own vertical datum. Only what is asked for is read. Safe across threads."""

    def __init__(self, source: Path | Raster) -> None:
        self._raster = raster = source if isinstance(source, Raster) else open_terrain_raster(source)
        self.name, self.identity = as_text(raster.path.name), terrain_identity(raster)
        with raster.reading() as dataset:
            height_band(dataset, self.name)  # That it is a picture says more than that it has no place.
            try:
                self._georeference = read_georeference(raster, None)
            except NoGeoreference as reason:
                raise InputError(f"The terrain model {self.name} cannot be placed: {reason}.") from reason
            self._reader = HeightReader(dataset, self.name, self._georeference.crs)
        self._centre = np.divide(raster.size, 2)
        self._pixel_m = float(np.linalg.norm(self._georeference.pixel_in_metres(self._centre), axis=0).min())

    def check_touches(self, reference: Reference) -> None:
        """Covering a part of the map is enough."""
        rim = apply(reference.to_plane, corners((0, 0, reference.width, reference.height)))
        pixels = self._to_pixels(reference, rim)
        outline = shapely.multipoints(pixels[np.isfinite(pixels).all(-1)]).convex_hull
        if not outline.intersects(shapely.box(0, 0, *self._raster.size)):
            assert reference.georeference is not None
            here, there = (
                "{1:.4f}, {0:.4f}".format(*lonlat)
                for lonlat in (
                    self._georeference.to_lonlat(self._centre),
                    reference.georeference.to_lonlat(reference.centre),
                )
            )
            raise InputError(
                f"The terrain model {self.name} does not touch {reference.name}: "
                f"it lies around {here}, and the map around {there}."
            )

    def elevation(self, lat: float, lon: float) -> float | None:
        """None in a void, and off the file."""
        (height,) = self._heights(self._georeference.to_pixels([[lon, lat]]))
        return None if np.isnan(height) else float(height)

    def surface(self, reference: Reference, box: ArrayLike) -> HeightGrid | None:
        """Over an (x1, y1, x2, y2) of the reference's plane, with voids filled. None if it has no height there."""
        start, end = np.asarray(box, float).reshape(2, 2)
        cell = max(self._pixel_m / CELLS_PER_PIXEL, (end - start).max() / MOST_CELLS)
        size = np.clip(np.ceil((end - start) / cell), 2, MOST_CELLS).astype(int)
        to_plane = scaling(cell, (start + end - size * cell) / 2)
        knots = np.dstack(np.meshgrid(*(np.linspace(0.5, side - 0.5, KNOTS) for side in size)))
        pixels = self._to_pixels(reference, apply(to_plane, knots))
        heights = self._heights(_stretched(_stretched(pixels.swapaxes(0, 1), size[0]).swapaxes(0, 1), size[1]))
        return HeightGrid(fill_voids(heights), to_plane) if np.isfinite(heights).any() else None

    def _to_pixels(self, reference: Reference, places: np.ndarray) -> np.ndarray:
        if reference.georeference is None:
            raise InputError(f"The terrain model {self.name} needs a georeferenced map. {reference.why_no_coordinates}")
        return self._georeference.to_pixels(reference.georeference.to_lonlat(apply(reference.to_file, places)))

    def _heights(self, pixels: np.ndarray) -> np.ndarray:
        """(..., 2) pixels of the file to (...) metres, linear between cells; NaN where a pixel's own cell has none."""
        (width, height), x, y = self._raster.size, pixels[..., 0], pixels[..., 1]
        found, inside = np.full(x.shape, np.nan), (x >= 0) & (x < width) & (y >= 0) & (y < height)
        if not inside.any():
            return found
        places = np.stack([x[inside], y[inside]])  # (2, count)
        start = np.maximum(places.min(1).astype(int) - 1, 0)
        span = np.minimum(places.max(1).astype(int) + 2, self._raster.size) - start
        reduced = np.minimum(span, MOST_READ)
        with self._raster.reading():
            values = self._reader.read(Window(*start, *span), *reduced)
        found[inside] = _between_cells(values, ((places - start[:, None]) * (reduced / span)[:, None])[::-1])
        return found


def _stretched(knots: np.ndarray, count: int) -> np.ndarray:
    """(KNOTS, ...) to (count, ...), with the same first and last."""
    steps = np.linspace(0, len(knots) - 1, count)
    before = np.minimum(steps.astype(int), len(knots) - 2)
    return knots[before] + np.diff(knots, axis=0)[before] * (steps - before)[:, None, None]


def _between_cells(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """At (2, count) rows and columns. A void beside a place has no weight in it."""
    known = np.isfinite(values)
    total = map_coordinates(np.where(known, values, 0), places - 0.5, order=1, mode="nearest")
    if known.all():
        return total
    weight = map_coordinates(known.astype(float), places - 0.5, order=1, mode="nearest")
    own = np.minimum(places.astype(int), np.array(values.shape)[:, None] - 1)
    return total / np.where(known[own[0], own[1]], weight, np.nan)
