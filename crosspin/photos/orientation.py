"""EXIF orientations: how a viewer turns and mirrors the stored pixels."""

import numpy as np

# Whether rows and columns are swapped, and then whether x and y are reversed.
ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def upright_size(orientation: int, size: tuple[int, int]) -> tuple[int, int]:
    return size[::-1] if ORIENTATIONS[orientation][0] else size


def turn_upright(orientation: int, picture: np.ndarray) -> np.ndarray:
    swapped, *reversed_axes = ORIENTATIONS[orientation]
    across, down = (-1 if reverse else 1 for reverse in reversed_axes)
    return np.ascontiguousarray((picture.swapaxes(0, 1) if swapped else picture)[::down, ::across])


def to_upright(orientation: int, size: tuple[int, int]) -> np.ndarray:
    """The 3x3 matrix from stored pixels to upright ones."""
    swapped, *reversed_axes = ORIENTATIONS[orientation]
    matrix = np.eye(3)[[1, 0, 2] if swapped else [0, 1, 2]]
    for axis in np.flatnonzero(reversed_axes):
        matrix[axis] = (0, 0, upright_size(orientation, size)[axis]) - matrix[axis]
    return matrix
