"""What a camera's rays end on. Places are (x, y, height) in a reference's plane, all in its one unit."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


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


def lift(places: np.ndarray, surface: Surface) -> np.ndarray:
    """(..., 2) places to the (..., 3) points of the surface there."""
    return np.concatenate([places, surface.heights(places)[..., None]], -1)
