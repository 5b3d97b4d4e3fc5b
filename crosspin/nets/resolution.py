"""The sizes at which networks see references and photos, in training and when they answer."""

from dataclasses import dataclass

import numpy as np

from crosspin.geo.transforms import whole_cells
from crosspin.nets.dinov2 import PATCH
from crosspin.nets.spec import FROZEN, Spec

# For choosing a resolution only, when a picture's scale is unknown.
ASSUMED_METRES_PER_PIXEL = 0.33
FROZEN_PHOTO_SIDES = {False: 224, True: 336}  # By whether the photo is from the ground.
PAPER_PHOTO_SIZES = {False: (256, 256), True: (512, 256)}
PAPER_TILE_M, PAPER_CELL = 512, 32  # CVOGL's tiles are 300 to 512 m wide.


@dataclass(frozen=True)
class Resolution:
    """The ground size of a pixel that a model was trained near; small maps are enlarged to `least_side`."""

    metres_per_pixel: float
    least_side: int
    cell: int

    def side(self, side_m: float) -> float:
        return max(self.least_side, side_m / self.metres_per_pixel)


FROZEN_RESOLUTION = Resolution(0.75, 448, PATCH)


def reference_resolution(spec: Spec) -> Resolution:
    if spec.backbone == FROZEN:
        return FROZEN_RESOLUTION
    return Resolution(PAPER_TILE_M / spec.tile_side, spec.tile_side, PAPER_CELL)


def photo_size(spec: Spec, size: np.ndarray, ground: bool) -> np.ndarray:
    if spec.backbone == FROZEN:
        return whole_cells(size, FROZEN_PHOTO_SIDES[ground], PATCH)
    return np.array(PAPER_PHOTO_SIZES[ground])
