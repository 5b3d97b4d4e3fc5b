"""The satellite or aerial image in which objects are found."""

import threading
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from rasterio.errors import RasterioError
from rasterio.windows import Window

from crosspin.errors import InputError
from crosspin.geo.georeference import Georeference, NoGeoreference, read_georeference
from crosspin.geo.raster import ColourReader, gdal_settings, open_raster
from crosspin.geo.transforms import apply, apply_to_box, scaling, warp

READ_BLOCK = 2048


@dataclass(frozen=True)
class Patch:
    picture: np.ndarray
    valid: np.ndarray  # False where the file has no data.
    to_plane: np.ndarray


class Reference:
    """A raster and its *plane*: the file's grid, unmirrored and in true proportion, starting at (0, 0).

    Models work in the plane. Its unit is the ground metre where the scale is known, and the pixel otherwise.
    """

    def __init__(
        self,
        path: Path,
        crs: str | None = None,
        bounds: tuple[float, ...] | None = None,
        metres_per_pixel: float | None = None,
    ) -> None:
        self.name = path.name
        self._dataset = open_raster(path)
        self._colours = ColourReader(self._dataset)
        self._lock = threading.Lock()
        self.width, self.height = self._dataset.width, self._dataset.height
        self.centre = np.array([self.width, self.height]) / 2

        self.georeference: Georeference | None = None
        self.why_no_coordinates = ""
        try:
            self.georeference = read_georeference(self._dataset, path, crs, bounds)
            step = self.georeference.pixel_in_metres(self.centre)
        except NoGeoreference as reason:
            self.why_no_coordinates = f"No latitude and longitude from {self.name}: {reason}."
            step = np.eye(2) * (metres_per_pixel or 1)
        self.pixel_size = float(np.sqrt(abs(np.linalg.det(step))))  # In the plane's unit.
        self.metres_per_pixel = self.pixel_size if self.georeference else metres_per_pixel

        # The plane keeps the direction of the file's rows, so that a rotated grid gains no blank corners.
        turn = np.arctan2(step[1, 0], step[0, 0])
        self.up_heading_deg = float(np.degrees(turn))
        linear = np.eye(3)
        linear[:2, :2] = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]) @ step
        extent = apply_to_box(linear, (0, 0, self.width, self.height))
        self.to_plane = scaling(1, -extent[:2]) @ linear
        self.to_file = np.linalg.inv(self.to_plane)
        self.plane_size = extent[2:] - extent[:2]

    def contains(self, point: ArrayLike) -> bool:
        """Whether a point of the plane lies on the raster."""
        return bool((np.abs(apply(self.to_file, point) - self.centre) <= self.centre).all())

    def read(self, box: ArrayLike, size: ArrayLike) -> Patch:
        """A box of the plane as a picture of `size`, reading only that window of the file."""
        box = np.asarray(box, float)
        return self.read_frame(scaling((box[2:] - box[:2]) / np.asarray(size), box[:2]), size)

    def read_frame(self, to_plane: np.ndarray, size: ArrayLike) -> Patch:
        """The same for any affine placement of the picture."""
        width, height = (int(side) for side in np.asarray(size))
        picture, valid = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), bool)
        for top in range(0, height, READ_BLOCK):
            for left in range(0, width, READ_BLOCK):
                block = np.s_[top : top + READ_BLOCK, left : left + READ_BLOCK]
                self._fill(picture[block], valid[block], self.to_file @ to_plane @ scaling(1, (left, top)))
        return Patch(picture, valid, to_plane)

    def _fill(self, picture: np.ndarray, valid: np.ndarray, to_file: np.ndarray) -> None:
        size = valid.shape[::-1]
        needed = apply_to_box(to_file, (0, 0, *size))
        start = np.maximum(np.floor(needed[:2] - 1), 0)
        span = np.minimum(np.ceil(needed[2:] + 1), (self.width, self.height)) - start
        if span.min() < 1:
            return
        reduced = np.ceil(span / np.maximum(np.linalg.norm(to_file[:2, :2], axis=1), 1)).astype(int)
        try:
            with self._lock, gdal_settings():
                colours, has_data = self._colours.read(Window(*start, *span), *reduced)
        except RasterioError as error:
            raise InputError(f"{self.name} is cut short or damaged: its pixels cannot be read.") from error
        to_read = np.linalg.inv(scaling(span / reduced, start)) @ to_file
        valid[:] = warp(has_data.astype(np.uint8) * 255, to_read, size, cv2.BORDER_CONSTANT) > 60
        picture[:] = warp(colours, to_read, size) * valid[..., None]
