"""Polygons that users trace."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from crosspin.errors import InputError


def check_polygon(corners: Iterable[Any], check_corner: Callable[[Any], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Its (count, 2) corners without repeats, and a point well inside it."""
    import shapely  # Only tracing needs it.

    points = np.array([check_corner(corner) for corner in corners] if isinstance(corners, Iterable) else []).reshape(
        -1, 2
    )
    points = points[(points != np.roll(points, -1, 0)).any(1)]
    if len(points) < 3 or not shapely.Polygon(points).is_valid:
        raise InputError("A traced shape needs three or more corners, in order, and must not cross itself.")
    return points, inner_point(points)


def inner_point(corners: np.ndarray) -> np.ndarray:
    import shapely

    polygon = shapely.Polygon(corners)
    point = polygon.centroid if polygon.contains(polygon.centroid) else polygon.representative_point()
    return np.array(point.coords[0])


def area(corners: np.ndarray) -> float:
    x, y = (corners - corners[0]).T
    return abs(float(x @ np.roll(y, -1) - y @ np.roll(x, -1))) / 2
