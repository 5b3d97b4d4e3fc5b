"""How much of the sky trees and buildings fill in each direction: as a photo shows it, and as the map foretells it."""

import numpy as np

from crosspin.backends.ground.config import GroundConfig
from crosspin.backends.ground.outlook import Outlook
from crosspin.geo.bearings import towards
from crosspin.nets.semantic_head import COVERS

BEARINGS = np.radians(np.arange(0, 360, 5))
RANGES_M = np.geomspace(3, 70, 22)
ELEVATIONS = np.radians(np.arange(0.5, 60, 1))


def seen_skyline(outlook: Outlook) -> tuple[np.ndarray, np.ndarray, float]:
    """(2, bearings) log heights, how much of each bearing is in view, and the highest elevation in view."""
    azimuths = (BEARINGS[:, None] + np.radians([-2, -1, 0, 1, 2])).ravel()
    layers = np.dstack([outlook.kinds[..., list(COVERS)], np.ones_like(outlook.kinds[..., 0])])
    heights = np.radians(outlook.look(layers, azimuths[None], ELEVATIONS[:, None]).sum(0)).reshape(-1, 5, 3)
    in_view = (heights[..., 2] > 0).mean(1)
    heights = heights.mean(1) / np.maximum(in_view, 0.1)[:, None]
    top = float(np.median(heights[in_view > 0, 2])) if in_view.any() else 0.0
    return np.log(heights[:, :2].T + _floor(outlook.config), dtype=np.float32), in_view.astype(np.float32), top


def foretold_skylines(
    cover: np.ndarray, cell_m: float, part: tuple[slice, slice], top: float, config: GroundConfig
) -> np.ndarray:
    """(rows, columns, 2, bearings) log heights, for a camera in each cell of `part` of the cover."""
    margin = int(RANGES_M[-1] / cell_m) + 1
    sure = np.clip(2 * (cover - config.faint_cover), 0, 1)
    padded = [np.pad(sure[..., kind], margin, constant_values=config.unseen_cover[kind] / 2) for kind in range(2)]
    rises = np.minimum(
        np.arctan(np.subtract(config.usual_heights_m, config.skyline_eye_m) / RANGES_M[:, None]), top
    ).astype(np.float32)
    down, across = part
    filled = np.zeros((2, len(BEARINGS), down.stop - down.start, across.stop - across.start), np.float32)
    for index, direction in enumerate(towards(BEARINGS)):
        clear = np.ones_like(filled[0, 0])
        for reach, rise in zip(RANGES_M, rises, strict=True):
            x, y = np.rint(direction * reach / cell_m).astype(int) + margin
            for kind in (1, 0):
                met = clear * padded[kind][down.start + y : down.stop + y, across.start + x : across.stop + x]
                filled[kind, index] += met * rise[kind]
                clear -= met
    return np.moveaxis(np.log(filled + _floor(config)), (0, 1), (2, 3))


def skyline_fit(foretold: np.ndarray, seen: np.ndarray, in_view: np.ndarray) -> np.ndarray:
    """(headings, rows, columns): minus the squared difference, as a mean over the full circle."""

    def with_sum(heights: np.ndarray) -> np.ndarray:  # The skyline counts even where tree and building are confused.
        return np.concatenate([heights, np.log(np.exp(heights).sum(-2, keepdims=True))], -2)

    foretold, seen = with_sum(foretold), with_sum(seen)
    turned = (np.arange(len(BEARINGS)) - np.arange(len(BEARINGS))[:, None]) % len(BEARINGS)
    weights, values = np.stack([in_view[turned]] * 3, 1), np.moveaxis(seen[:, turned], 0, 1)
    flat, count = foretold.reshape(-1, 3 * len(BEARINGS)).T, len(BEARINGS)
    squares = weights.reshape(count, -1) @ flat**2 - 2 * (weights * values).reshape(count, -1) @ flat
    squares += (weights * values**2).sum((1, 2))[:, None]
    return -squares.reshape(count, *foretold.shape[:2]) / count


def _floor(config: GroundConfig) -> np.float32:
    return np.float32(np.radians(config.skyline_floor_deg))
