"""Which part of a reference is searched, and at what resolution."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from crosspin.backends.prior import Prior
from crosspin.errors import InputError
from crosspin.geo.transforms import apply_to_box, whole_cells
from crosspin.maps.reference import Patch, Reference
from crosspin.nets.dinov2 import PATCH, shared_dinov2
from crosspin.nets.resolution import ASSUMED_METRES_PER_PIXEL, FROZEN_RESOLUTION, Resolution
from crosspin.support.cache import Cache

Progress = Callable[[str, float], None]  # What is being done, and the share of it that is finished.

LARGEST_SEARCH_KM2 = 40
COARSEST_METRES_PER_PIXEL = 5
SMALLEST_SIDE_PX = 16
# Half the side of the squares tried around the camera. Snapped to a lattice, they serve nearby photos too.
CAMERA_REACHES_M = (400, 1200)
LATTICE_M = 100
# Smaller windows are enlarged enough already, and larger ones would take too long.
CLOSER_SIDES_M, CLOSER_METRES_PER_PIXEL = (230, 1000), 0.5


@dataclass(frozen=True)
class Tokens:
    """The frozen backbone's tokens over a window."""

    values: Tensor  # (1, 384, rows, columns)
    valid: Tensor  # (rows, columns)
    to_plane: np.ndarray  # From pixels, of which a token has 14 each way.


@dataclass(frozen=True)
class Window:
    reference: Reference
    box: tuple[float, ...]  # In the plane.
    cache: Cache
    progress: Progress
    zoom: int = 1

    @property
    def key(self) -> Hashable:
        return self.reference.identity, self.box, self.zoom

    @property
    def size(self) -> np.ndarray:
        return np.subtract(self.box[2:], self.box[:2])

    def closer(self) -> "Window | None":
        """The same at twice the resolution, for photos from low flights, if the map has the detail and is not large."""
        side_m = _side_m(self.reference, self.size)
        detailed = _side_m(self.reference, np.full(2, self.reference.pixel_size)) <= CLOSER_METRES_PER_PIXEL
        return replace(self, zoom=2) if detailed and CLOSER_SIDES_M[0] < side_m <= CLOSER_SIDES_M[1] else None

    def read(self, resolution: Resolution, metres_per_unit: float | None = None) -> Patch:
        side_m = metres_per_unit * np.sqrt(self.size.prod()) if metres_per_unit else _side_m(self.reference, self.size)
        side = resolution.side(self.zoom * side_m)
        size = whole_cells(self.size, side, resolution.cell)
        patch = self.reference.read(self.box, size, lambda done: self.progress("Reading the reference", done))
        values = patch.picture.ravel()
        if not patch.valid.any() or np.array_equal(values[3:], values[:-3]):
            raise EmptyWindow(
                f"{self.reference.name} is empty where it was searched: it has no data, or one flat colour."
            )
        return patch

    def tokens(self, device: torch.device) -> Tokens:
        """Computed once, for all the backends that share the backbone."""

        def encode() -> Tokens:
            patch = self.read(FROZEN_RESOLUTION)
            backbone = shared_dinov2(device)
            values = backbone.encode_large(patch.picture, lambda done: self.progress("Encoding the reference", done))
            valid = torch.tensor(patch.valid[PATCH // 2 :: PATCH, PATCH // 2 :: PATCH], device=device)
            return Tokens(values.to(backbone.dtype), valid, patch.to_plane)

        return self.cache.get(("tokens", self.key), encode)


class EmptyWindow(InputError):
    """There is nothing to look at here, though there may be in a wider window."""


def search_boxes(
    reference: Reference, prior: Prior, search_area: tuple[float, ...] | None
) -> Iterator[tuple[float, ...]]:
    """The boxes to try, each wider than the last: around the camera first, if that saves work."""
    whole = searchable(reference, search_area)
    whole_side_m = _side_m(reference, whole[2:] - whole[:2])
    too_large = whole_side_m**2 > LARGEST_SEARCH_KM2 * 1e6

    boxes = []
    if prior.position is not None:
        unit = 1 / _side_m(reference, np.ones(2))
        for reach in CAMERA_REACHES_M:
            box = around(whole, prior.position, reach * unit, LATTICE_M * unit)
            if (box[2:] - box[:2]).min() > LATTICE_M * unit and (too_large or whole_side_m > 2.5 * reach):
                boxes.append(box)
    if not too_large:
        boxes.append(whole)
    if not boxes:
        raise InputError(
            f"{reference.name} is too large to search: about {whole_side_m**2 / 1e6:,.0f} km², against a limit of "
            f"{LARGEST_SEARCH_KM2}. Give a search area, or a camera position that is on it."
        )
    return (tuple(box.tolist()) for box in boxes)


def searchable(reference: Reference, search_area: tuple[float, ...] | None) -> np.ndarray:
    """The box of the plane that an answer may be in."""
    _check_usable(reference)
    whole = np.array([0, 0, *reference.plane_size])
    if search_area is not None:
        whole = _intersect(whole, apply_to_box(reference.to_plane, search_area))
        if (whole[2:] - whole[:2]).min() < SMALLEST_SIDE_PX * reference.pixel_size:
            raise InputError(f"The search area is too small, or is off {reference.name}.")
    return whole


def _check_usable(reference: Reference) -> None:
    if (reference.metres_per_pixel or 0) > COARSEST_METRES_PER_PIXEL:
        raise InputError(
            f"{reference.name} is too coarse to show objects: {reference.metres_per_pixel:,.0f} m a pixel, "
            f"where {COARSEST_METRES_PER_PIXEL} m or finer is needed."
        )
    if min(reference.width, reference.height) < SMALLEST_SIDE_PX:
        raise InputError(f"{reference.name} is only {reference.width} x {reference.height} px: too small to search.")


def _side_m(reference: Reference, size: np.ndarray) -> float:
    """The side of a square with the same area."""
    return float(np.sqrt(size.prod())) * (1 if reference.metres_per_pixel else ASSUMED_METRES_PER_PIXEL)


def around(whole: np.ndarray, position: tuple[float, float], reach: float, lattice: float) -> np.ndarray:
    centre = np.round(np.divide(position, lattice)) * lattice
    return _intersect(whole, np.concatenate([centre - reach, centre + reach]))


def _intersect(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([np.maximum(first[:2], second[:2]), np.minimum(first[2:], second[2:])])
