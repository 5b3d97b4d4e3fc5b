"""Frames: small pictures of the ground, in which the rectified photo and the map can be laid over each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from crosspin.geo.camera import Camera
from crosspin.geo.surface import GROUND, Surface, lift
from crosspin.geo.transforms import apply, bounds, corners, pixel_centres, resize, sample, scaling, size_of
from crosspin.photos.photo import Photo

ENOUGH_DETAIL = 0.8  # Pixels of the photo for each of a frame.
SMALLEST_LEVEL_SIDE = 200
NODE_PX, FAR_AWAY_PX = 4, 2e4
# In heights of the camera, from below it.
FOCUS_HEIGHTS, NEAR_EDGE_HEIGHTS, FURTHEST_HEIGHTS = 1.9, 1.5, 20


class Canvas(Protocol):
    """A grid of pixels on the ground."""

    @property
    def size(self) -> np.ndarray: ...

    @property
    def pixel_size(self) -> float: ...

    def places(self, pixels: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Frame:
    to_plane: np.ndarray
    size: np.ndarray

    @property
    def pixel_size(self) -> float:
        return float(np.hypot(*self.to_plane[:2, 0]))

    def places(self, pixels: np.ndarray) -> np.ndarray:
        return apply(self.to_plane, pixels)

    def widened(self, margin: int) -> "Frame":
        return Frame(self.to_plane @ scaling(1, -margin), self.size + 2 * margin)


def frame_around(centre: np.ndarray, heading_deg: float, pixel_size: float, size: np.ndarray) -> Frame:
    return Frame(scaling(pixel_size, centre) @ _turn(heading_deg) @ scaling(1, -size / 2), size)


def frame_over(camera: Camera, reach: float, side: float, multiple: int) -> Frame:
    """A frame of about `side` squared pixels over the camera's `footprint`, its sides a multiple of `multiple`."""
    centre, extent = view_extent(camera, reach)
    pixel = np.sqrt(extent.prod()) / side
    size = np.clip(np.round(extent / pixel / multiple), 2, 4 * side // multiple).astype(int) * multiple
    return frame_around(centre, camera.heading_deg, pixel, size)


def _turn(degrees: float) -> np.ndarray:
    return cv2.Rodrigues(np.radians([0, 0, degrees]))[0]


def view_extent(camera: Camera, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the size, along the camera's heading, of its `footprint`."""
    to_plane = scaling(1, camera.position[:2]) @ _turn(camera.heading_deg)
    extent = bounds(apply(np.linalg.inv(to_plane), footprint(camera, reach)))
    return apply(to_plane, (extent[:2] + extent[2:]) / 2), extent[2:] - extent[:2]


def footprint(camera: Camera, reach: float) -> np.ndarray:
    """The photo's corners on the ground, drawn in to `reach` heights from below the camera."""
    return _drawn_in(camera, corners((0, 0, *camera.size)), reach)


def focus(camera: Camera) -> np.ndarray:
    """The middle of the ground that is seen well: the camera's target, unless that is near the horizon."""
    return _drawn_in(camera, np.divide([camera.size], 2), FOCUS_HEIGHTS)[0]


def reach_of(camera: Camera, heights: float) -> float:
    """So many heights in ground units; or more, for a long lens that sees nothing near."""
    lower_edge = _slants(camera.rays(np.array([[camera.size[0] / 2, camera.size[1]]])))[0]
    return float(heights * camera.position[2] * max(1, lower_edge / NEAR_EDGE_HEIGHTS))


def _slants(rays: np.ndarray) -> np.ndarray:
    """How many heights from below the camera each lands."""
    level = np.hypot(rays[:, 0], rays[:, 1]) + 1e-12
    return level / np.maximum(-rays[:, 2], level / FURTHEST_HEIGHTS)


def _drawn_in(camera: Camera, pixels: np.ndarray, heights: float) -> np.ndarray:
    rays = camera.rays(pixels)
    distances = np.minimum(_slants(rays) * camera.position[2], reach_of(camera, heights))
    return camera.position[:2] + rays[:, :2] * (distances / (np.hypot(rays[:, 0], rays[:, 1]) + 1e-12))[:, None]


def span_at(camera: Camera, point: np.ndarray) -> float:
    """The width of the view at the depth of an (x, y, height) point."""
    return float(abs((point - camera.position) @ camera.rotation[2]) * camera.size[0] / camera.focal_length)


def span_of(camera: Camera) -> float:
    return span_at(camera, lift(focus(camera), GROUND))


def to_ground(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """NaN at and above the horizon."""
    return camera.to_world(pixels)[..., :2]


def to_photo(camera: Camera, places: np.ndarray, ground: Surface = GROUND) -> np.ndarray:
    return camera.to_pixels(lift(places, ground))


def smooth_lookup(to_source: Callable[[np.ndarray], np.ndarray], size: np.ndarray) -> np.ndarray:
    """(height, width, 2): a smooth function of every pixel's centre, computed for only a few. NaN becomes far away."""
    nodes = pixel_centres(tuple(np.ceil(size / NODE_PX).astype(int) + 2)).astype(float) * NODE_PX - NODE_PX
    values = np.nan_to_num(to_source(nodes), nan=-FAR_AWAY_PX).clip(-FAR_AWAY_PX, FAR_AWAY_PX).astype(np.float32)
    whole = cv2.resize(values, None, fx=NODE_PX, fy=NODE_PX, interpolation=cv2.INTER_LINEAR)
    return whole[NODE_PX : NODE_PX + int(size[1]), NODE_PX : NODE_PX + int(size[0])]


def drape(picture: np.ndarray, camera: Camera, frame: Frame) -> np.ndarray:
    """A picture that covers the whole photo, at any resolution, as it lies on level ground in the frame."""
    to_picture = size_of(picture) / camera.size
    pixels = smooth_lookup(lambda at: to_photo(camera, frame.places(at)) * to_picture, frame.size)
    return cv2.remap(picture, pixels - 0.5, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]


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

    def rectify(self, camera: Camera, frame: Canvas, ground: Surface = GROUND) -> tuple[np.ndarray, np.ndarray]:
        """The photo in the frame, and where it covers the frame."""
        middle = lift(frame.places(frame.size / 2), ground)
        level = self.at_least(ENOUGH_DETAIL * span_at(camera, middle) / frame.pixel_size)
        to_level = size_of(level) / camera.size
        pixels = smooth_lookup(lambda at: to_photo(camera, frame.places(at), ground) * to_level, frame.size)
        x, y, (width, height) = pixels[..., 0], pixels[..., 1], size_of(level)
        return sample(level, pixels), (x >= 0) & (x <= width) & (y >= 0) & (y <= height)
