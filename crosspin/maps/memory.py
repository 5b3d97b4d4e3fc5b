"""A picture in memory as a reference."""

import numpy as np

from crosspin.geo.transforms import resize, size_of
from crosspin.hints import Placement
from crosspin.maps.reference import Reference
from crosspin.support.identity import KEY_LENGTH, fingerprint, pixels_key


class MemoryReference(Reference):
    """`picture` is RGB bytes. Without `bounds` it needs no GIS libraries, so training and benchmarks can use it."""

    def __init__(self, name: str, picture: np.ndarray, placement: Placement, valid: np.ndarray | None = None) -> None:
        width, height = size_of(picture).tolist()
        self._picture, self._valid = picture, valid
        identity = fingerprint((pixels_key(picture), valid is None or pixels_key(valid), placement), KEY_LENGTH)
        super().__init__(name, (width, height), identity, placement)

    def read_pixels(self, start: np.ndarray, span: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        window = np.s_[start[1] : start[1] + span[1], start[0] : start[0] + span[0]]
        colours = resize(self._picture[window], size)
        if self._valid is None:
            return colours, np.ones(colours.shape[:2], bool)
        return colours, resize(self._valid[window].astype(np.uint8), size) > 0
