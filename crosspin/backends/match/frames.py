"""Frames: small pictures of the ground, in which the rectified photo and the map can be laid over each other."""

from dataclasses import dataclass

import cv2
import numpy as np

from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply, bounds, corners, resize, scaling, size_of, warp
from crosspin.photos.photo import Photo

# Ground further from the photo's middle than this many widths of the view is too foreshortened to match.
REACH = 1.1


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


def frame_over(camera: Camera, side: float, multiple: int) -> Frame:
    """A frame of about `side` squared pixels over what the photo shows, its sides a multiple of `multiple`."""
    centre, extent = view_extent(camera)
    pixel = np.sqrt(extent.prod()) / side
    size = np.clip(np.round(extent / pixel / multiple), 2, 4 * side // multiple).astype(int) * multiple
    return frame_around(centre, camera.heading_deg, pixel, size)


def _turn(degrees: float) -> np.ndarray:
    return cv2.Rodrigues(np.radians([0, 0, degrees]))[0]


def view_extent(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the size, along the camera's heading, of the ground that the photo shows usefully."""
    to_plane = scaling(1, camera.target) @ _turn(camera.heading_deg)
    extent = bounds(apply(np.linalg.inv(to_plane), footprint(camera, REACH)))
    return apply(to_plane, (extent[:2] + extent[2:]) / 2), extent[2:] - extent[:2]


def footprint(camera: Camera, reach: float) -> np.ndarray:
    """The photo's corners on the ground, drawn in to `reach` widths of the view where they near the horizon."""
    rays = np.column_stack([corners((0, 0, *camera.size)), np.ones(4)]) @ np.linalg.inv(camera.homography()).T
    offsets = rays[:, :2] - rays[:, 2:] * camera.target
    longest = reach * camera.span * max(camera.size) / camera.size[0]
    return camera.target + offsets / np.maximum(rays[:, 2:], np.linalg.norm(offsets, axis=1, keepdims=True) / longest)


def to_ground(camera: Camera, pixel: np.ndarray) -> np.ndarray | None:
    """None at or above the horizon."""
    ray = np.linalg.solve(camera.homography(), [*pixel, 1])
    return ray[:2] / ray[2] if ray[2] > 0 else None


@dataclass(frozen=True)
class Pyramid:
    """A photo at halving sizes, so that it can be warped to any scale without aliasing."""

    levels: list[np.ndarray]
    size: np.ndarray  # Of the full-size photo.

    @classmethod
    def of(cls, photo: Photo) -> "Pyramid":
        levels = [photo.picture]
        while max(levels[-1].shape) > 200:
            levels.append(resize(levels[-1], size_of(levels[-1]) / 2))
        return cls(levels, photo.size)

    def at_least(self, width: float) -> np.ndarray:
        return next((level for level in reversed(self.levels) if level.shape[1] >= width), self.levels[0])

    def rectify(self, camera: Camera, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """The photo in the frame, and where it covers the frame."""
        level = self.at_least(0.8 * camera.span / frame.pixel_size)
        to_level = scaling(size_of(level) / self.size) @ camera.homography() @ frame.to_plane
        covered = warp(np.ones(level.shape[:2], np.uint8), to_level, frame.size, cv2.BORDER_CONSTANT)
        return warp(level, to_level, frame.size, cv2.BORDER_REFLECT), covered > 0
