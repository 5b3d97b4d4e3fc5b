"""Bearings, in radians clockwise from a map's up."""

import numpy as np
from numpy.typing import ArrayLike


def wrap(angle: ArrayLike) -> np.ndarray:
    """To between -pi and pi."""
    return (np.asarray(angle) + np.pi) % (2 * np.pi) - np.pi


def towards(bearing: ArrayLike) -> np.ndarray:
    """Unit (x, y) steps on a map whose y runs down."""
    return np.stack([np.sin(bearing), -np.cos(bearing)], -1)


def bearing_of(offset: np.ndarray) -> np.ndarray:
    return np.arctan2(offset[..., 0], -offset[..., 1])
