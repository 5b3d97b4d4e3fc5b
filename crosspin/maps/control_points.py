"""Ground control points as people pick them, made fit for a spline that passes through every one."""

from collections.abc import Sequence

import numpy as np
from rasterio.control import GroundControlPoint

from crosspin.geo.georeference import NoGeoreference

# Points this near, as a share of the picture's diagonal, are one point picked twice.
SAME_POINT_SHARE, LEAST_SAME_POINT_PX = 0.005, 2
CONTRADICTION = 3  # Times that distance.


def tidy_control_points(
    points: Sequence[GroundControlPoint], size: tuple[int, int], full_turn: float | None
) -> list[GroundControlPoint]:
    """`full_turn` is 360° in the unit of the longitudes, if they are longitudes."""
    pixels, places = (
        np.array(pairs, float) for pairs in zip(*(((p.col, p.row), (p.x, p.y)) for p in points), strict=True)
    )
    if not np.isfinite([pixels, places]).all():
        raise NoGeoreference("a control point of it has no coordinates")
    if full_turn:
        places[:, 0] = _unwrapped(pixels, places[:, 0], full_turn)
    near = max(SAME_POINT_SHARE * float(np.hypot(*size)), LEAST_SAME_POINT_PX)
    offsets = places - places.mean(0)
    # Where each point's coordinates would put it on the picture, by the best affine fit: (count, 2).
    implied = offsets @ np.linalg.lstsq(offsets, pixels - pixels.mean(0), rcond=None)[0] + pixels.mean(0)
    misfits = implied - pixels

    merged, waiting = [], np.arange(len(points))
    while len(waiting):
        first = waiting[0]
        same = np.minimum(*(np.hypot(*(spots[waiting] - spots[first]).T) for spots in (pixels, implied))) < near
        twins, waiting = waiting[same], waiting[~same]
        if (apart := np.hypot(*(misfits[twins] - misfits[first]).T)).max() > CONTRADICTION * near:
            numbers = f"{first + 1} and {twins[apart.argmax()] + 1}"
            raise NoGeoreference(f"its control points {numbers} contradict each other; delete the wrong one")
        merged.append(np.r_[pixels[twins].mean(0), places[twins].mean(0)])
    spots = np.array(merged)[:, :2]
    if len(spots) < 3 or np.linalg.svd(spots - spots.mean(0), compute_uv=False)[1] < near:
        raise NoGeoreference("it needs three different control points that are not in one line")
    return [GroundControlPoint(row, column, x, y) for column, row, x, y in merged]


def _unwrapped(pixels: np.ndarray, longitudes: np.ndarray, full_turn: float) -> np.ndarray:
    """Without a jump at 180°. A map of the whole world has none, and fits its pixels better as it is."""
    design = np.column_stack([pixels, np.ones(len(pixels))])
    joined = longitudes - full_turn * np.round((longitudes - longitudes[0]) / full_turn)

    def misfit(values: np.ndarray) -> float:
        return float(np.abs(design @ np.linalg.lstsq(design, values, rcond=None)[0] - values).max())

    return longitudes if misfit(longitudes) + 1e-6 < misfit(joined) else joined
