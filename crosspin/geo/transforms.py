"""Maps between pixel grids, as 3x3 matrices. (0, 0) is always the outer corner of the first pixel."""

import cv2
import numpy as np
from numpy.typing import ArrayLike


def apply(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Transform (..., 2) points."""
    moved = np.asarray(points, float) @ matrix[:, :2].T + matrix[:, 2]
    return moved[..., :2] / moved[..., 2:]


def apply_to_box(matrix: np.ndarray, box: ArrayLike) -> np.ndarray:
    """The (x1, y1, x2, y2) that encloses the transformed box."""
    return bounds(apply(matrix, corners(box)))


def corners(box: ArrayLike) -> np.ndarray:
    return np.asarray(box, float)[[[0, 1], [2, 1], [2, 3], [0, 3]]]


def bounds(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points.min(0), points.max(0)])


def scaling(factor: ArrayLike, offset: ArrayLike = 0.0) -> np.ndarray:
    """Scale by one factor or by (x, y) factors, then shift."""
    matrix = np.eye(3)
    matrix[[0, 1], [0, 1]], matrix[:2, 2] = factor, offset
    return matrix


def size_of(picture: np.ndarray) -> np.ndarray:
    """(width, height)"""
    return np.array(picture.shape[1::-1])


def pixel_centres(size: tuple[int, int]) -> np.ndarray:
    """(height, width, 2): the (x, y) of every pixel's centre."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) + 0.5 for side in size)))


def resize(picture: np.ndarray, size: ArrayLike) -> np.ndarray:
    width, height = (max(1, round(side)) for side in np.asarray(size))
    shrinks = width * height < picture.shape[0] * picture.shape[1]
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def warp(
    picture: np.ndarray, to_picture: np.ndarray, size: ArrayLike, border: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
    """A new picture of `size`; `to_picture` takes its pixels to those of `picture`."""
    width, height = (int(side) for side in np.asarray(size))
    between_centres = scaling(1, -0.5) @ to_picture @ scaling(1, 0.5)  # OpenCV counts from pixel centres.
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(picture, between_centres, (width, height), flags=flags, borderMode=border)


def whole_cells(size: ArrayLike, side: float, cell: int) -> np.ndarray:
    """The size in whole cells, in pixels, that keeps the shape of `size` and has about the area of `side` squared."""
    shape = np.asarray(size, float) / np.sqrt(np.asarray(size, float).prod())
    return np.clip(np.round(shape * side / cell), 2, 4 * side // cell).astype(int) * cell


def sample(picture: np.ndarray, points: np.ndarray, nearest: bool = False) -> np.ndarray:
    """The picture at a grid of points, mirrored beyond its edges."""
    centres = np.asarray(points - 0.5, np.float32)
    method = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return cv2.remap(picture, centres[..., 0], centres[..., 1], method, borderMode=cv2.BORDER_REFLECT)
