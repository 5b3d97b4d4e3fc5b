"""Which part of a map a ground photo is looked for in."""

import numpy as np

from crosspin.backends.ground.terrain import metres_per_unit
from crosspin.backends.prior import Prior
from crosspin.backends.window import around, searchable
from crosspin.maps.reference import Reference

REACH_M, LATTICE_M = 120, 20
LARGEST_BLIND_M = 550  # The side of a square; in more, some wrong place nearly always fits as well.
FARTHEST_OFF_MAP_M = 25


class NowhereToLook(Exception):
    """The message says why, as the note of a `not_found`."""


def ground_box(reference: Reference, prior: Prior, search_area: tuple[float, ...] | None) -> tuple[float, ...]:
    whole, unit = searchable(reference, search_area), metres_per_unit(reference)
    side_m = np.sqrt((whole[2:] - whole[:2]).prod()) * unit
    if prior.position is None:
        if side_m > LARGEST_BLIND_M:
            raise NowhereToLook(
                f"For a ground photo, give the camera's position, or a search area under {LARGEST_BLIND_M} m wide."
            )
        return tuple(whole.tolist())
    if np.abs(prior.position - np.clip(prior.position, whole[:2], whole[2:])).max() * unit > FARTHEST_OFF_MAP_M:
        raise NowhereToLook("A ground photo's camera must be within the area that is searched.")
    # A small map is read whole, once, for all the photos on it.
    box = whole if side_m < 2 * REACH_M else around(whole, prior.position, REACH_M / unit, LATTICE_M / unit)
    return tuple(box.tolist())
