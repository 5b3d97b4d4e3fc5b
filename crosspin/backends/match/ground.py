"""The ground under a photo, as its matches show it: a slope and a few smooth hills, on the terrain model if any."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crosspin.geo.surface import HeightGrid, first_hit

HILLS = 5  # Each way.
SLOPE_REACH = 1.5  # Breadths, beyond which the slope levels off: nothing was seen there.
TERMS = 2 + HILLS**2
_CENTRES, _HILL_WIDTH = np.linspace(-0.7, 0.7, HILLS), 0.3


@dataclass(frozen=True)
class FittedGround:
    centre: np.ndarray
    breadth: float
    terms: np.ndarray  # The slope along x and y, and then each hill's height in breadths.
    terrain: HeightGrid | None = None
    datum: float = 0.0  # The terrain's height that counts as 0. The photo's own altitude is never compared with it.

    def shapes(self, places: np.ndarray) -> np.ndarray:
        """(..., terms): the height that one unit of each term adds."""
        offsets = (places - self.centre) / self.breadth
        across, down = np.moveaxis(np.exp(-(((offsets[..., None] - _CENTRES) / _HILL_WIDTH) ** 2) / 2), -2, 0)
        hills = (down[..., None] * across[..., None, :]).reshape(*places.shape[:-1], HILLS**2)
        return self.breadth * np.concatenate([SLOPE_REACH * np.tanh(offsets / SLOPE_REACH), hills], -1)

    def base(self, places: np.ndarray) -> np.ndarray:
        return np.zeros(places.shape[:-1]) if self.terrain is None else self.terrain.heights(places) - self.datum

    def heights(self, places: np.ndarray) -> np.ndarray:
        return self.base(places) + self.shapes(places) @ self.terms

    def meet(self, origin: np.ndarray, rays: np.ndarray) -> np.ndarray:
        return first_hit(self, origin, rays, *self._limits)

    @cached_property
    def _limits(self) -> tuple[float, float]:
        sizes = self.breadth * np.abs(self.terms)
        most = SLOPE_REACH * sizes[:2].sum() + min(sizes[2:].sum(), HILLS * sizes[2:].max())
        levels = np.zeros(1) if self.terrain is None else self.terrain.values - self.datum
        return float(levels.min() - most), float(levels.max() + most)
