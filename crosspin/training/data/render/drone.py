"""Drone views of an orthophoto with building heights, with the true place of every pixel."""

from dataclasses import dataclass

import cv2
import numpy as np

from crosspin.geo.camera import Camera
from crosspin.geo.transforms import pixel_centres, sample

STOREY_M = 3.0


@dataclass(frozen=True)
class View:
    picture: np.ndarray
    ground: np.ndarray  # (height, width, 2): the orthophoto pixel that each view pixel shows.


def render_view(
    orthophoto: np.ndarray,
    heights_m: np.ndarray | None,
    metres_per_pixel: float,
    camera: Camera,
    wall_colour: tuple[float, float, float] = (200, 195, 185),
    layers: int = 12,
    then: np.ndarray | None = None,
) -> View:
    """Cut each ray with level planes, from the ground up; the highest cut inside a building is what it sees.

    `then` is a homography that is applied to the finished view.
    """
    pixels = pixel_centres((int(camera.size[0]), int(camera.size[1])))
    if then is not None:
        pixels = cv2.perspectiveTransform(pixels, np.linalg.inv(then))
    ground = cv2.perspectiveTransform(pixels, np.linalg.inv(camera.homography()))
    if heights_m is None:
        return View(sample(orthophoto, ground), ground)

    per_metre = cv2.perspectiveTransform(pixels, np.linalg.inv(camera.homography(1 / metres_per_pixel))) - ground
    tallest = min(float(sample(heights_m, ground, nearest=True).max()), camera.span * metres_per_pixel / 3)
    step = tallest / layers
    seen_m = np.zeros(pixels.shape[:2], np.float32)
    for level in np.linspace(step, tallest, layers, dtype=np.float32):
        seen_m[sample(heights_m, ground + level * per_metre, nearest=True) >= level] = level
    ground = ground + seen_m[..., None] * per_metre
    picture = sample(orthophoto, ground)
    wall = (seen_m > 0) & (np.minimum(sample(heights_m, ground, nearest=True), tallest) > seen_m + 1.01 * step)
    windows = (seen_m[wall] % STOREY_M > 1.6) & (ground[wall].sum(-1) * metres_per_pixel % 3.5 > 1.5)
    picture[wall] = np.where(windows, 0.45, 1.0)[:, None] * wall_colour
    return View(picture, ground)
