"""The fixed, overlapping tiles in which a large area is encoded."""

from dataclasses import dataclass

import numpy as np

from crosspin.geo.transforms import apply, apply_to_box, scaling
from crosspin.nets.dinov2 import OVERLAP
from crosspin.nets.tiling import spans

TILE_CELLS = 28  # Three of them, overlapping, are the 800 m that is searched first around a camera.


@dataclass(frozen=True)
class TileGrid:
    area: tuple[float, ...]
    to_plane: np.ndarray  # From cells.
    columns: list[slice]
    rows: list[slice]

    @classmethod
    def over(cls, area: tuple[float, ...], cell: float) -> "TileGrid":
        size = np.subtract(area[2:], area[:2])
        cells = np.maximum(np.round(size / cell), 2).astype(int)
        columns, rows = (spans(count, TILE_CELLS, OVERLAP) for count in cells.tolist())
        return cls(area, scaling(size / cells, area[:2]), columns, rows)

    def spans(self, box: tuple[float, ...]) -> tuple[list[slice], list[slice]]:
        """The runs of rows and of columns of tiles that come nearest to a box of the plane."""
        left, top, right, bottom = apply_to_box(np.linalg.inv(self.to_plane), box)
        return _nearest_run(self.rows, top, bottom), _nearest_run(self.columns, left, right)

    def snapped(self, box: tuple[float, ...]) -> tuple[float, ...]:
        if box == self.area:
            return box
        rows, columns = self.spans(box)
        corners = apply(self.to_plane, [(columns[0].start, rows[0].start), (columns[-1].stop, rows[-1].stop)])
        return tuple(corners.ravel().tolist())


def _nearest_run(tiles: list[slice], start: float, stop: float) -> list[slice]:
    first = int(np.argmin([abs(tile.start - start) for tile in tiles]))
    return tiles[first : first + 1 + int(np.argmin([abs(tile.stop - stop) for tile in tiles[first:]]))]
