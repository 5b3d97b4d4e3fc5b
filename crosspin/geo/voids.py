"""Filling the gaps in a grid of heights."""

import cv2
import numpy as np

from crosspin.geo.transforms import size_of

SWEEPS = 8  # At each scale. The coarser one has set the shape, so these only take out the step at a gap's rim.


def fill_voids(values: np.ndarray) -> np.ndarray:
    """Each NaN becomes about the mean of its neighbours, as a membrane would span the gap. One value must be known."""
    known = np.isfinite(values)
    if known.all():
        return values
    size = size_of(values)
    total, share = (
        cv2.resize(layer, ((size + 1) // 2).tolist(), interpolation=cv2.INTER_AREA)
        for layer in (np.where(known, values, 0), known.astype(values.dtype))
    )
    coarse = fill_voids(total / np.where(share > 0, share, np.nan))
    filled = np.where(known, values, cv2.resize(coarse, size.tolist(), interpolation=cv2.INTER_LINEAR))
    for _ in range(SWEEPS):
        filled = np.where(known, values, cv2.blur(filled, (3, 3), borderType=cv2.BORDER_REPLICATE))
    return filled
