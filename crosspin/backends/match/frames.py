"""Frames: small pictures of the ground, in which the rectified photo and the map can be laid over each other."""

from dataclasses import dataclass

import cv2
import numpy as np

from crosspin.geo.camera import Camera
from crosspin.geo.surface import GROUND, lift
from crosspin.geo.transforms import apply, bounds, corners, pixel_centres, resize, scaling, size_of, warp
from crosspin.photos.photo import Photo

ENOUGH_DETAIL = 0.8  # Pixels of the photo for each of a frame.
SMALLEST_LEVEL_SIDE = 200


@dataclass(frozen=True)
class Frame:
    to_plane: np.ndarray
    size: np.ndarray

    @property
    def pixel_size(self) -> float:
        return float(np.hypot(*self.to_plane[:2, 0]))

    def widened(self, margin: int) -> "Frame":
        return Frame(self.to_plane @ scaling(1, -margin), self.size + 2 * margin)


def frame_around(centre: np.ndarray, heading_deg: float, pixel_size: float, size: np.ndarray) -> Frame:
    return Frame(scaling(pixel_size, centre) @ _turn(heading_deg) @ scaling(1, -size / 2), size)


def frame_over(camera: Camera, reach: float, side: float, multiple: int) -> Frame:
    """A frame of about `side` squared pixels over what the photo shows, its sides a multiple of `multiple`."""
    centre, extent = view_extent(camera, reach)
    pixel = np.sqrt(extent.prod()) / side
    size = np.clip(np.round(extent / pixel / multiple), 2, 4 * side // multiple).astype(int) * multiple
    return frame_around(centre, camera.heading_deg, pixel, size)


def _turn(degrees: float) -> np.ndarray:
    return cv2.Rodrigues(np.radians([0, 0, degrees]))[0]


def view_extent(camera: Camera, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the size, along the camera's heading, of its `footprint`."""
    to_plane = scaling(1, camera.target) @ _turn(camera.heading_deg)
    extent = bounds(apply(np.linalg.inv(to_plane), footprint(camera, reach)))
    return apply(to_plane, (extent[:2] + extent[2:]) / 2), extent[2:] - extent[:2]


def footprint(camera: Camera, reach: float) -> np.ndarray:
    """The photo's corners on the ground, drawn in to `reach` widths of the view where they near the horizon."""
    rays = camera.rays(corners((0, 0, *camera.size)))
    descents = -rays[:, 2:] / camera.position[2]
    offsets = rays[:, :2] + descents * (camera.position[:2] - camera.target)  # Times the descent, so it is finite.
    longest = reach * camera.span * max(camera.size) / camera.size[0]
    return camera.target + offsets / np.maximum(descents, np.linalg.norm(offsets, axis=1, keepdims=True) / longest)


def to_ground(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """NaN at and above the horizon."""
    return camera.to_world(pixels)[..., :2]


def to_photo(camera: Camera, places: np.ndarray) -> np.ndarray:
    return camera.to_pixels(lift(places, GROUND))


def drape(picture: np.ndarray, camera: Camera, frame: Frame, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    """A picture that covers the whole photo, at any resolution, as it lies on the ground in the frame."""
    to_picture = scaling(size_of(picture) / camera.size)
    if not camera.distortion:
        return warp(picture, to_picture @ camera.homography() @ frame.to_plane, frame.size, border)
    pixels = apply(to_picture, to_photo(camera, apply(frame.to_plane, pixel_centres(tuple(frame.size.astype(int))))))
    x, y = np.moveaxis(np.nan_to_num(pixels, nan=-2).astype(np.float32) - 0.5, -1, 0)
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=border)


@dataclass(frozen=True)
class Pyramid:
    """A photo at halving sizes, so that it can be warped to any scale without aliasing."""

    levels: list[np.ndarray]
    size: np.ndarray  # Of the full-size photo.

    @classmethod
    def of(cls, photo: Photo) -> "Pyramid":
        levels = [photo.picture]
        while max(levels[-1].shape) > SMALLEST_LEVEL_SIDE:
            levels.append(resize(levels[-1], size_of(levels[-1]) / 2))
        return cls(levels, photo.size)

    def at_least(self, width: float) -> np.ndarray:
        return next((level for level in reversed(self.levels) if level.shape[1] >= width), self.levels[0])

    def rectify(self, camera: Camera, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """The photo in the frame, and where it covers the frame."""
        level = self.at_least(ENOUGH_DETAIL * camera.span / frame.pixel_size)
        covered = drape(np.ones(level.shape[:2], np.uint8), camera, frame) > 0
        return drape(level, camera, frame, cv2.BORDER_REFLECT), covered
