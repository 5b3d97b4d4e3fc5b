"""Which part of a map a ground photo is looked for in."""

import numpy as np

from crosspin.backends.area import around, searchable
from crosspin.backends.ground.config import GroundConfig
from crosspin.backends.ground.land_cover import metres_per_unit
from crosspin.backends.protocol import Task
from crosspin.backends.window import Window


class NowhereToLook(Exception):
    """The message says why, as the note of a `not_found`."""


def ground_window(task: Task, config: GroundConfig) -> Window:
    whole, unit = searchable(task.reference, task.hints.search_area), metres_per_unit(task.reference)
    box, side_m, position = whole, np.sqrt((whole[2:] - whole[:2]).prod()) * unit, task.prior.position
    if position is None:
        if side_m > config.largest_blind_m:
            raise NowhereToLook(
                "For a ground photo, give the camera's position, or a search area under "
                f"{config.largest_blind_m:g} m wide."
            )
    elif np.abs(position - np.clip(position, whole[:2], whole[2:])).max() * unit > config.farthest_off_map_m:
        raise NowhereToLook("A ground photo's camera must be within the area that is searched.")
    elif side_m >= 2 * config.window_reach_m:  # A smaller map is read whole, once, for all the photos on it.
        lattice = config.window_lattice_m / unit
        box = around(whole, np.round(np.divide(position, lattice)) * lattice, config.window_reach_m / unit)
    return Window(task.reference, tuple(whole.tolist()), tuple(box.tolist()), task.workspace)
