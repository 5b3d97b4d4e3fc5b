"""What a camera's rays end on. Places are (x, y, height) in a reference's plane, all in its one unit."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.ndimage import map_coordinates

from crosspin.geo.transforms import apply

MOST_STEPS = 2048  # Along a ray, between the highest level and the lowest.


class Surface(Protocol):
    def heights(self, places: np.ndarray) -> np.ndarray:
        """(..., 2) to (...)."""

    def meet(self, origin: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """The (..., 3) places where (..., 3) rays from `origin` first hit it; NaN where they do not."""


@dataclass(frozen=True)
class Level:
    height: float = 0.0

    def heights(self, places: np.ndarray) -> np.ndarray:
        return np.full(np.shape(places)[:-1], self.height)

    def meet(self, origin: np.ndarray, rays: np.ndarray) -> np.ndarray:
        drop, descent = origin[2] - self.height, -rays[..., 2:]
        return origin + rays * (drop / np.where(descent * drop > 0, descent, np.nan))


GROUND = Level()


@dataclass(frozen=True)
class HeightGrid:
    """Heights at the centres of cells, and linear between them. Beyond its edge, it goes on level."""

    values: np.ndarray  # (rows, columns), all finite.
    to_plane: np.ndarray  # From cells.

    def heights(self, places: np.ndarray) -> np.ndarray:
        cells = apply(np.linalg.inv(self.to_plane), np.nan_to_num(places)).reshape(-1, 2) - 0.5
        found = map_coordinates(self.values, cells.T[::-1], order=1, mode="nearest").reshape(np.shape(places)[:-1])
        return np.where(np.isnan(places).any(-1), np.nan, found)

    def meet(self, origin: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Rays that do not descend are taken to meet nothing."""
        top, bottom = min(float(self.values.max()), origin[2]), float(self.values.min())
        per_drop = Level(origin[2] - 1).meet(origin, rays) - origin
        cells = (top - bottom) * np.nan_to_num(per_drop[..., :2]) @ np.linalg.inv(self.to_plane)[:2, :2].T
        steps = int(np.clip(2 * np.abs(cells).max(initial=0), 2, MOST_STEPS))
        levels = np.linspace(top + 1e-6, bottom - 1e-6, steps)
        along = origin + per_drop[..., None, :] * (origin[2] - levels)[:, None]  # (..., steps, 3)
        clearance = levels - self.heights(along[..., :2])
        under = np.maximum((clearance <= 0).argmax(-1), 1)[..., None]
        before, after = (np.take_along_axis(clearance, index, -1) for index in (under - 1, under))
        share = np.clip(before / np.maximum(before - after, 1e-12), 0, 1)
        return origin + per_drop * (origin[2] - levels[under - 1] - share * (levels[1] - levels[0]))


def lift(places: np.ndarray, surface: Surface) -> np.ndarray:
    """(..., 2) places to the (..., 3) points of the surface there."""
    return np.concatenate([places, surface.heights(places)[..., None]], -1)
