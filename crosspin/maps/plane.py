"""An overhead picture as models see it, wherever its pixels come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crosspin.geo.transforms import apply, apply_to_box, resize, scaling, size_of, warp

if TYPE_CHECKING:
    from crosspin.geo.georeference import Georeference

READ_BLOCK = 2048


@dataclass(frozen=True)
class Patch:
    picture: np.ndarray
    valid: np.ndarray  # False where the file has no data.
    to_plane: np.ndarray


class Plane(ABC):
    """The *plane* is the file's grid, unmirrored and in true proportion, starting at (0, 0).

    Models work in it. Its unit is the ground metre where the scale is known, and the pixel otherwise.
    `step` is the 2x2 matrix from a step in pixels to metres east and south.
    """

    georeference: "Georeference | None" = None
    why_no_coordinates = ""

    def __init__(self, name: str, size: tuple[int, int], step: np.ndarray | None) -> None:
        self.name, (self.width, self.height), self.centre = name, size, np.array(size) / 2
        scaled, step = step is not None, np.eye(2) if step is None else step
        self.pixel_size = float(np.sqrt(abs(np.linalg.det(step))))  # In the plane's unit.
        self.metres_per_pixel = self.pixel_size if scaled else None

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

    def read(self, box: ArrayLike, size: ArrayLike, progress: Callable[[float], None] = lambda done: None) -> Patch:
        """A box of the plane as a picture of `size`, reading only that window of the file."""
        box = np.asarray(box, float)
        return self.read_frame(scaling((box[2:] - box[:2]) / np.asarray(size), box[:2]), size, progress)

    def read_frame(
        self, to_plane: np.ndarray, size: ArrayLike, progress: Callable[[float], None] = lambda done: None
    ) -> Patch:
        """The same for any affine placement of the picture."""
        width, height = (int(side) for side in np.asarray(size))
        picture, valid = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), bool)
        blocks = list(product(range(0, height, READ_BLOCK), range(0, width, READ_BLOCK)))
        for number, (top, left) in enumerate(blocks):
            progress(number / len(blocks))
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
        colours, has_data = self._read_pixels(start.astype(int), span.astype(int), reduced)
        to_read = np.linalg.inv(scaling(span / reduced, start)) @ to_file
        valid[:] = warp(has_data.astype(np.uint8) * 255, to_read, size, cv2.BORDER_CONSTANT) > 60
        picture[:] = warp(colours, to_read, size)
        if not valid.all():
            picture[~valid] = 0

    @abstractmethod
    def _read_pixels(self, start: np.ndarray, span: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A window of the file reduced to `size`: RGB bytes, and where there is data."""


class PicturePlane(Plane):
    """A picture in memory, for training and benchmarks where there are no GIS libraries."""

    def __init__(self, name: str, picture: np.ndarray, metres_per_pixel: float | None) -> None:
        width, height = size_of(picture).tolist()
        super().__init__(name, (width, height), np.eye(2) * metres_per_pixel if metres_per_pixel else None)
        self._picture = picture

    def _read_pixels(self, start: np.ndarray, span: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        colours = resize(self._picture[start[1] : start[1] + span[1], start[0] : start[0] + span[0]], size)
        return colours, np.ones(colours.shape[:2], bool)
