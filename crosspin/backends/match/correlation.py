"""Comparing the rectified photo with the map, cell by cell, at every small shift."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.frames import Frame, Pyramid
from crosspin.geo.camera import Camera
from crosspin.maps.reference import Reference
from crosspin.nets.odds import robust_log_odds_
from crosspin.nets.refiner import SHARPNESS, STRIDE, Refiner

WHOLE_CELL = 0.9  # The share of a cell that both pictures must cover.


@dataclass(frozen=True)
class Correlator:
    refiner: Refiner
    reference: Reference
    photo: Pyramid
    config: MatchConfig

    def finest_pixel(self, camera: Camera) -> float:
        """The smallest pixel at which both pictures still have something to show."""
        return max(self.reference.pixel_size, camera.span / self.photo.levels[0].shape[1]) / self.config.most_enlarged

    def cosines(self, camera: Camera, frame: Frame, reach: int) -> tuple[Tensor, Tensor]:
        """(rows, columns, shifts down, shifts across) cosines, and (rows, columns) where both pictures have data.

        Shifts run from -`reach` to `reach` cells.
        """
        wide = frame.widened(reach * STRIDE)
        patch = self.reference.read_frame(wide.to_plane, wide.size)
        picture, covered = self.photo.rectify(camera, frame)
        weight = self.refiner.out.weight
        seen, mapped = (
            self.refiner(torch.from_numpy(pixels).to(weight.device)[None])[0].movedim(0, -1)
            for pixels in (picture, patch.picture)
        )
        (rows, columns, _), shifts = seen.shape, 2 * reach + 1
        by_row = torch.stack([seen @ mapped[down : down + rows].mT for down in range(shifts)], 2)
        # (rows, columns, shifts, map columns): each cell keeps only the band of map columns around its own.
        strides = by_row.stride()
        cosines = by_row.as_strided((rows, columns, shifts, shifts), (strides[0], strides[1] + 1, strides[2], 1))
        on_map = patch.valid[reach * STRIDE : -reach * STRIDE, reach * STRIDE : -reach * STRIDE]
        return cosines.cpu(), F.avg_pool2d(torch.from_numpy(covered & on_map)[None].float(), STRIDE)[0] > WHOLE_CELL


def shift_log_odds(cosines: Tensor) -> Tensor:
    """(..., shifts, shifts): how much likelier than chance each shift is."""
    chances = (SHARPNESS * cosines).flatten(-2).softmax(-1)
    return robust_log_odds_(chances * chances.shape[-1]).view_as(cosines)


def find_peaks(surfaces: np.ndarray, chosen_by: np.ndarray | None = None) -> np.ndarray:
    """The (x, y) of each (count, side, side) surface's peak, from its middle, to a fraction of a cell."""
    count, side = surfaces.shape[:2]
    y, x = np.divmod((surfaces if chosen_by is None else chosen_by).reshape(count, -1).argmax(1), side)
    padded, index = np.pad(surfaces, ((0, 0), (1, 1), (1, 1)), mode="reflect"), np.arange(count)
    before = np.stack([padded[index, y + 1, x], padded[index, y, x + 1]], 1)
    after = np.stack([padded[index, y + 1, x + 2], padded[index, y + 2, x + 1]], 1)
    curvature = np.maximum(2 * surfaces[index, y, x, None] - before - after, 1e-6)
    return np.stack([x, y], 1) - side // 2 + np.clip((after - before) / (2 * curvature), -0.5, 0.5)
