"""Where on a reference a drone photo is looked for."""

import numpy as np

from crosspin.backends.protocol import Task
from crosspin.backends.window import LARGEST_WHOLE_AREA_M, Window, side_m
from crosspin.errors import InputError
from crosspin.geo.transforms import apply_to_box
from crosspin.maps.reference import Reference

LARGEST_SEARCH_KM2 = 40
COARSEST_METRES_PER_PIXEL = 5
SMALLEST_SIDE_PX = 16
CAMERA_REACHES_M = (400, 1200)  # Half the side of the squares tried around the camera.
LEAST_OVERLAP_M = 100  # Of such a square with the area.


def search_windows(task: Task) -> list[Window]:
    """The windows to try, each wider than the last: around the camera first, if that saves work."""
    reference, area = task.reference, searchable(task.reference, task.hints.search_area)
    whole = Window(reference, tuple(area.tolist()), tuple(area.tolist()), task.workspace)
    whole_side_m, unit = side_m(reference, whole.size), 1 / side_m(reference, np.ones(2))
    too_large = whole_side_m**2 > LARGEST_SEARCH_KM2 * 1e6

    windows = []
    for reach in CAMERA_REACHES_M if task.prior.position is not None else ():
        box = around(area, np.array(task.prior.position), reach * unit)
        saves_work = too_large or whole_side_m > LARGEST_WHOLE_AREA_M * reach / CAMERA_REACHES_M[0]
        if saves_work and (box[2:] - box[:2]).min() > LEAST_OVERLAP_M * unit:
            windows.append(whole.narrowed(tuple(box.tolist())))
    if not too_large:
        windows.append(whole)
    if not windows:
        raise InputError(
            f"{reference.name} is too large to search: about {whole_side_m**2 / 1e6:,.0f} km², against a limit of "
            f"{LARGEST_SEARCH_KM2}. Give a search area, or a camera position that is on it."
        )
    return windows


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


def around(whole: np.ndarray, centre: np.ndarray, reach: float) -> np.ndarray:
    return _intersect(whole, np.concatenate([centre - reach, centre + reach]))


def _intersect(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([np.maximum(first[:2], second[:2]), np.minimum(first[2:], second[2:])])
