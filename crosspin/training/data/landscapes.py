"""What an orthophoto does not tell, invented: hills, the heights of things, shadows and seasons."""

import cv2
import numpy as np

from crosspin.geo.transforms import pixel_centres, sample, size_of
from crosspin.training.data.appearance import smooth_noise
from crosspin.training.data.render.landscape import Landscape

SHADOW_STEPS = 8
BARE_EARTH = (125, 112, 92)


def hills(size: tuple[int, int], metres_per_pixel: float, slope: float, random: np.random.Generator) -> np.ndarray:
    """Heights in pixels, with about this typical slope."""
    side = max(size)
    heights = np.zeros(size[::-1], np.float32)
    for length_m, share in ((350, 0.6), (110, 0.35)):
        bumps = max(2, round(side * metres_per_pixel / length_m) + 1)
        heights += smooth_noise(random, bumps, size)[..., 0] * share * slope * side / bumps
    return heights


def blobs(picture: np.ndarray, metres_per_pixel: float, random: np.random.Generator) -> np.ndarray:
    """Where there are no labels, bright patches that are not green stand for buildings. Heights are in metres."""
    colours = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 1.2 / metres_per_pixel)
    bright = 2 * colours[..., 0] - 2 * colours[..., 1] + colours[..., 2]
    mask = (bright > np.quantile(bright, random.uniform(0.7, 1))).astype(np.uint8)
    narrowest = np.ones((max(2, round(4 / metres_per_pixel)),) * 2, np.uint8)
    count, numbers = cv2.connectedComponents(cv2.morphologyEx(mask, cv2.MORPH_OPEN, narrowest))
    return np.r_[0, random.uniform(3, 10, count - 1)].astype(np.float32)[numbers]


def crowns(canopy: np.ndarray, metres_per_pixel: float, random: np.random.Generator) -> np.ndarray:
    """Heights in pixels: rounded at the canopy's edge, and lumpy within."""
    depth_m = cv2.distanceTransform(canopy.astype(np.uint8), cv2.DIST_L2, 3) * metres_per_pixel
    lumps = smooth_noise(random, max(2, round(max(canopy.shape) * metres_per_pixel / 6)), tuple(size_of(canopy)))
    heights_m = random.uniform(3, 13) * np.sqrt(np.clip(depth_m / 4, 0, 1)) * np.exp(0.2 * lumps[..., 0])
    return (heights_m / metres_per_pixel).astype(np.float32)


def with_shadows(picture: np.ndarray, landscape: Landscape, random: np.random.Generator) -> np.ndarray:
    heights = landscape.surface - landscape.ground
    towards_sun, shaded = random.normal(0, 0.6, 2), np.zeros(heights.shape, bool)
    for level in np.linspace(0, min(heights.max(), 25 / landscape.metres_per_pixel), SHADOW_STEPS + 1)[1:]:
        shaded |= np.roll(heights, (level * towards_sun).astype(int), (0, 1)) > heights + level * 0.99
    tint = np.float32(random.uniform(0.3, 0.7)) * np.array([0.95, 1, 1.1], np.float32)
    return np.where(shaded[..., None], picture * tint, picture).astype(np.uint8)


def in_another_season(picture: np.ndarray, canopy: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Green things change colour and contrast, and their fine texture is not the same twice."""
    colours, size = picture.astype(np.float32), tuple(size_of(picture))
    green = np.clip((2 * colours[..., 1] - colours[..., 0] - colours[..., 2]) / 25, 0, 1)
    green = cv2.GaussianBlur(np.maximum(green, canopy), (0, 0), 1)[..., None]
    stirred = sample(
        colours, pixel_centres(size) + smooth_noise(random, max(size) // 6, size, 2) * random.uniform(0, 3)
    )
    grey = stirred.mean(-1, keepdims=True)
    dry = np.multiply(BARE_EARTH, random.uniform(0.6, 1.3)) * (grey / (grey.mean() + 1)) ** random.uniform(0.3, 1.2)
    changed = stirred + random.uniform(-0.3, 1) * (dry - stirred)
    return np.clip(colours + green * (changed - colours), 0, 255).astype(np.uint8)


def as_mapped(picture: np.ndarray, landscape: Landscape, lean: np.ndarray) -> np.ndarray:
    """A satellite does not look straight down, so each unit of a building's height moves its roof by `lean`."""
    pixels, mapped = pixel_centres(tuple(size_of(picture))), picture.copy()
    tallest = float(landscape.buildings.max())
    for level in np.linspace(0, tallest, int(np.clip(tallest * np.hypot(*lean), 1, 12)) + 1)[1:]:
        source = pixels - (level * lean).astype(np.float32)
        raised = sample(landscape.buildings, source, nearest=True) >= level
        mapped[raised] = sample(picture, source)[raised]
    return mapped
