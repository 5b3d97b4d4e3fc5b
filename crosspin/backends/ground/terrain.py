"""The map as a ground photo can be compared with it: what stands where, and how the ground looks."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from crosspin.backends.window import Window
from crosspin.geo.plane import Plane
from crosspin.geo.transforms import apply, resize, sample, scaling, size_of
from crosspin.nets.dinov2 import PATCH, shared_dinov2
from crosspin.nets.reader import Reader
from crosspin.nets.resolution import Resolution

RESOLUTION = Resolution(0.35, 308, PATCH)
CELL_M = 0.5
# A map that goes with a ground photo, and has no scale, is taken to be this wide, within these scales.
ASSUMED_SIDE_M, ASSUMED_SCALES = 100, (0.08, 0.5)
UNSEEN_COVER = (0.15, 0.12)  # Of tree and building, beyond the map.


def metres_per_unit(reference: Plane) -> float:
    if reference.metres_per_pixel:
        return 1.0
    return float(np.clip(ASSUMED_SIDE_M / np.sqrt(reference.plane_size.prod()), *ASSUMED_SCALES))


@dataclass(frozen=True)
class Terrain:
    """Grids of CELL_M. Places on it are in metres from its corner."""

    cover: np.ndarray  # (rows, columns, 2): the probabilities of tree and of building.
    picture: np.ndarray
    valid: np.ndarray
    to_plane: np.ndarray  # From metres.
    scale_known: bool

    def from_plane(self, points: np.ndarray | tuple[float, float]) -> np.ndarray:
        return apply(np.linalg.inv(self.to_plane), points)

    def cover_at(self, places: np.ndarray) -> np.ndarray:
        """At a (rows, columns, 2) grid of places."""
        inside = ((places >= 0) & (places <= size_of(self.cover) * CELL_M)).all(-1, keepdims=True)
        return np.where(inside, sample(self.cover, places / CELL_M), np.asarray(UNSEEN_COVER, np.float32))


def read_terrain(window: Window, reader: Reader, device: torch.device) -> Terrain:
    unit = metres_per_unit(window.reference)
    patch = window.read(RESOLUTION, unit)
    tokens = shared_dinov2(device).encode_large(patch.picture, lambda done: window.progress("Reading the map", done))
    cover = reader.cover(tokens)[0].sigmoid().movedim(0, -1).cpu().numpy()
    size = np.maximum(np.round(window.size * unit / CELL_M), 2)
    valid = resize(patch.valid.astype(np.uint8), size) > 0
    cover = np.where(valid[..., None], np.clip(resize(cover, size), 0, 1), np.asarray(UNSEEN_COVER, np.float32))
    to_plane = scaling(window.size / size / CELL_M, window.box[:2])
    return Terrain(cover, resize(patch.picture, size), valid, to_plane, bool(window.reference.metres_per_pixel))


def ground_features(picture: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(rows, columns, 3), from -1 to 1, of a top view: unpaved against paved, then fine and broad brightness.

    Each is relative to the picture's own light, and is zero where `weights` are.
    """
    lab = cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    trusted = weights > 0.5 * weights.max()
    if not trusted.any():
        return np.zeros_like(lab)

    def blur(values: np.ndarray, metres: float) -> np.ndarray:
        total, share = (cv2.GaussianBlur(layer, (0, 0), metres / CELL_M) for layer in (values * weights, weights))
        return total / (share + 1e-4)

    warmth = blur(lab[..., 2] - 0.3 * lab[..., 1], 0.5)
    paved, unpaved = np.percentile(warmth[trusted], (25, 95))
    half = np.clip((unpaved - paved) / 2, 3, 9)
    light = np.log(lab[..., 0] + 12)
    fine, middle, broad = (blur(light, metres) for metres in (0.35, 1.5, 8))
    bands = [band / (band[trusted].std() + 0.02) for band in (fine - middle, middle - broad)]
    return np.tanh(np.dstack([2 * ((warmth - paved) / half - 1), *bands])) * weights[..., None]
