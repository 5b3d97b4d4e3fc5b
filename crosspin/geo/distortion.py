"""Brown's lens distortion, as OpenCV and DJI state it. Offsets are (..., 2), from the middle, in focal lengths."""

import math
from functools import lru_cache

import cv2
import numpy as np

UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-9)
# Above 0.45, a barrel never turns back. Wide lenses are near this.
SECOND_TERM_SHARE = 0.8


def distort(ideal: np.ndarray, terms: tuple[float, ...]) -> np.ndarray:
    """NaN beyond the radius at which the polynomial turns back, and would show far things near the middle."""
    if not terms:
        return ideal
    k1, k2, p1, p2, k3 = _all_five(terms)
    x, y = np.moveaxis(ideal, -1, 0)
    square = x**2 + y**2
    bend = np.where(square < _turning_square(k1, k2, k3), 1 + square * (k1 + square * (k2 + square * k3)), np.nan)
    across = x * bend + 2 * p1 * x * y + p2 * (square + 2 * x**2)
    down = y * bend + 2 * p2 * x * y + p1 * (square + 2 * y**2)
    return np.stack([across, down], -1)


def undistort(seen: np.ndarray, terms: tuple[float, ...]) -> np.ndarray:
    if not terms:
        return seen
    points = np.ascontiguousarray(seen).reshape(-1, 1, 2)
    ideal = cv2.undistortImagePoints(points, np.eye(3), np.array(_all_five(terms)), None, UNDISTORT_UNTIL)
    return ideal.reshape(seen.shape)


def radial(k1: float) -> tuple[float, ...]:
    """The terms of a lens that one number describes."""
    return (k1, SECOND_TERM_SHARE * k1**2) if k1 else ()


def _all_five(terms: tuple[float, ...]) -> tuple[float, ...]:
    return terms + (0.0,) * (5 - len(terms))


@lru_cache
def _turning_square(k1: float, k2: float, k3: float) -> float:
    roots = np.roots([7 * k3, 5 * k2, 3 * k1, 1])  # Of the distorted radius's derivative.
    return min((root.real for root in roots if root.imag == 0 and root.real > 0), default=math.inf)
