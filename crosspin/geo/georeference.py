"""From a raster's pixels to WGS84 and back."""

import threading
from pathlib import Path

import numpy as np
import pyproj
from numpy.typing import ArrayLike
from rasterio.io import DatasetReader
from rasterio.transform import AffineTransformer, GCPTransformer, RPCTransformer, from_bounds

from crosspin.errors import InputError

WGS84 = pyproj.Geod(ellps="WGS84")
# Maps do stray outside the area that their CRS is meant for, but not by this many degrees.
AREA_OF_USE_MARGIN = 10
FAR_M = 300_000
# Nominal allowances, not measurements: these files put all ground at one assumed height.
TERRAIN_ERROR_M = {"ground control points": 10.0, "RPC coefficients": 50.0}


class NoGeoreference(Exception):
    """The raster has no usable place on Earth; the message says why."""


class Georeference:
    def __init__(self, grid: AffineTransformer | GCPTransformer | RPCTransformer, crs: pyproj.CRS, method: str) -> None:
        self.crs, self.method = crs, method
        self.error_m = TERRAIN_ERROR_M.get(method, 0.0)
        self._grid = grid
        self._lock = threading.Lock()  # GDAL's transformers are not safe across threads.
        self._to_wgs84 = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)

    @property
    def crs_name(self) -> str:
        authority = self.crs.to_authority()
        return ":".join(authority) if authority else self.crs.name

    @property
    def caveat(self) -> str:
        if not self.error_m:
            return ""
        return f"The reference is placed by {self.method} at an assumed terrain height, which adds {self.error_m:g} m."

    def to_lonlat(self, pixels: ArrayLike) -> np.ndarray:
        """(..., 2) pixels to longitude and latitude; NaN where a pixel is not on Earth."""
        x, y = np.asarray(pixels, float).reshape(-1, 2).T
        with self._lock:
            east, north = self._grid.xy(y, x, offset="ul")
        lon, lat = self._to_wgs84.transform(np.asarray(east), np.asarray(north))
        lon, lat = (np.where(np.abs(lat) <= 90 + 1e-9, values, np.nan) for values in (lon, lat))
        lon = np.where(np.abs(lon) > 180, (lon + 180) % 360 - 180, lon)
        return np.stack([lon, lat], -1).reshape(np.shape(pixels))

    def metres_from(self, pixel: ArrayLike, lonlat: ArrayLike) -> np.ndarray:
        """How far east and south of a pixel the (..., 2) places are, on the ground."""
        lon, lat = np.asarray(lonlat, float).reshape(-1, 2).T
        start = self.to_lonlat(pixel)
        azimuth, _, distance = WGS84.inv(np.full_like(lon, start[0]), np.full_like(lon, start[1]), lon, lat)
        east, north = distance * np.sin(np.radians(azimuth)), distance * np.cos(np.radians(azimuth))
        return np.stack([east, -north], -1).reshape(np.shape(lonlat))

    def pixel_in_metres(self, pixel: ArrayLike) -> np.ndarray:
        """The 2x2 matrix from a small step in pixels to metres east and south."""
        ahead, behind = (self.to_lonlat(np.asarray(pixel) + step * np.eye(2)) for step in (0.5, -0.5))
        return (self.metres_from(pixel, ahead) - self.metres_from(pixel, behind)).T

    def to_pixel(self, lonlat: ArrayLike, near: ArrayLike) -> np.ndarray:
        """The pixel of a place, by Newton's method on the ground, which the antimeridian cannot upset."""
        pixel = np.asarray(near, float)
        for _ in range(4):
            offset = self.metres_from(pixel, lonlat)
            pixel = pixel + np.linalg.solve(self.pixel_in_metres(pixel), offset)
            # Far away the projection may not hold; there, direction and distance are all that matter.
            if np.hypot(*offset) > FAR_M or not np.isfinite(self.to_lonlat(pixel)).all():
                break
        return pixel


def read_georeference(
    dataset: DatasetReader, path: Path, crs: str | None = None, bounds: tuple[float, ...] | None = None
) -> Georeference:
    """`crs` and `bounds` (west, south, east, north) are the user's, and overrule the file."""
    points, points_crs = dataset.gcps
    stated: object = dataset.crs
    if bounds is not None:
        grid, stated, method = AffineTransformer(from_bounds(*bounds, dataset.width, dataset.height)), 4326, "bounds"
    elif not dataset.transform.is_identity:
        grid, method = AffineTransformer(dataset.transform), "a grid transform"
    elif len(points) >= 3:
        grid, stated, method = GCPTransformer(points, tps=True), points_crs, "ground control points"
    elif dataset.rpcs:
        grid = RPCTransformer(dataset.rpcs, rpc_height=dataset.rpcs.height_off, rpc_pixel_error_threshold=0.001)
        stated, method = 4326, "RPC coefficients"
    else:
        raise NoGeoreference("it is a plain picture, with no georeference")

    try:
        system = _parse_crs(crs) if crs else pyproj.CRS(stated or _read_prj(path))
        georeference = Georeference(grid, system, method)
    except pyproj.exceptions.ProjError as error:
        raise NoGeoreference("its coordinate system is not tied to the Earth; name the right one as its CRS") from error
    _check_possible(georeference, dataset.width, dataset.height)
    return georeference


def _parse_crs(text: str) -> pyproj.CRS:
    try:
        return pyproj.CRS(text.strip())
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"'{text}' is not a known CRS; write it like EPSG:32633.") from error


def _read_prj(path: Path) -> str:
    """GDAL reads a world file, but not the .prj beside it."""
    for suffix in (".prj", ".PRJ"):
        if path.with_suffix(suffix).is_file():
            return path.with_suffix(suffix).read_text(encoding="utf-8-sig", errors="replace")
    raise NoGeoreference("it has map coordinates but does not say in which system; give its CRS or its .prj file")


def _check_possible(georeference: Georeference, width: int, height: int) -> None:
    centre = (width / 2, height / 2)
    checked = [centre]
    if georeference.crs.is_geographic:  # A projected grid may have corners in space, as a full-disc image has.
        checked += [(0.5, 0.5), (width - 0.5, height - 0.5)]
    lon, lat = georeference.to_lonlat(checked).T
    possible = np.isfinite(lat).all() and abs(np.linalg.det(georeference.pixel_in_metres(centre))) > 0
    authority = georeference.crs.to_authority()  # A file's own description leaves the area of use out.
    if possible and authority and (area := pyproj.CRS.from_authority(*authority).area_of_use):
        margin, breadth = AREA_OF_USE_MARGIN, (area.east - area.west) % 360 or 360
        possible = area.south - margin <= lat[0] <= area.north + margin
        possible &= (lon[0] - area.west + margin) % 360 <= breadth + 2 * margin
    if not possible:
        raise NoGeoreference(f"its coordinates are impossible in {georeference.crs_name}, the system that it names")
