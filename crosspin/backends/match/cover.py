"""What covers the ground: linear probes on features that the outline has computed anyway."""

from dataclasses import dataclass

import numpy as np

from crosspin.backends.match.segments import Segments
from crosspin.geo.transforms import scaling, size_of, warp

BUILDING, TREE, ROAD = range(3)
TOKENS_SHARE = 2 / 3  # On the map, the backbone's tokens tell buildings more sharply than the segmenter's features.


@dataclass(frozen=True)
class Cover:
    """The share of each kind in each pixel of the masks."""

    map: np.ndarray
    photo: np.ndarray


def feature_grids(segments: Segments) -> dict[str, np.ndarray]:
    """(rows, columns, channels) for each probe."""
    grids = {"tokens": segments.cells, "map": segments.map_features[-1], "photo": segments.photo_features[-1]}
    return {name: grid.float().cpu().numpy() for name, grid in grids.items()}


def read_cover(segments: Segments, probes: dict[str, np.ndarray]) -> Cover:
    """A probe is (channels + 1, kinds), with its bias last."""
    frame = segments.mask_frame
    shares = {name: grid @ probes[name][:-1] + probes[name][-1] for name, grid in feature_grids(segments).items()}
    by_tokens = warp(shares["tokens"], segments.to_cells @ frame.to_plane, frame.size)
    on_map, in_photo = (
        warp(shares[name], scaling(size_of(shares[name]) / frame.size), frame.size) for name in ("map", "photo")
    )
    return Cover(TOKENS_SHARE * by_tokens + (1 - TOKENS_SHARE) * on_map, in_photo)
