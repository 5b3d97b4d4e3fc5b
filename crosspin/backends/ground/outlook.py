"""What a ground photo shows in each direction."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from crosspin.geo.lens import Lens, bearing_of
from crosspin.geo.transforms import pixel_centres, resize, size_of, whole_cells
from crosspin.nets.dinov2 import PATCH, shared_dinov2
from crosspin.nets.kinds import Kind
from crosspin.nets.reader import Reader
from crosspin.photos.photo import Photo

READ_SIDE = 420
CAMERA_HEIGHTS_M = {True: 2.4, False: 1.8}  # By whether it is a panorama: on a car or a pole, or in the hand.
TOP_VIEW_M = 22
FARTHEST_GROUND_DEG = 1.5  # Below the horizon: some ground is nearly always seen that far away.
MOST_PITCH_DEG = 35


@dataclass(frozen=True)
class Outlook:
    lens: Lens
    picture: np.ndarray
    kinds: np.ndarray  # (rows, columns, kinds) probabilities, over the whole photo.

    @property
    def height_m(self) -> float:
        return CAMERA_HEIGHTS_M[self.lens.panoramic]

    def look(self, layers: np.ndarray, azimuth: np.ndarray, elevation: np.ndarray) -> np.ndarray:
        """A picture of the photo's shape, in a grid of directions; zero where the photo does not look."""
        pixels = self.lens.pixels(azimuth, elevation) * size_of(layers) / self.lens.size - 0.5
        seen, (x, y) = np.isfinite(pixels[..., :1]), np.moveaxis(np.nan_to_num(pixels).astype(np.float32), -1, 0)
        count = layers.shape[2]
        parts = [np.ascontiguousarray(layers[..., first : first + 4]) for first in range(0, count, 4)]
        return np.dstack([cv2.remap(part, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for part in parts]) * seen

    def top_view(self, pixel_m: float) -> tuple[np.ndarray, np.ndarray]:
        """The ground around the camera from above, its heading up, and how far each pixel can be trusted."""
        side, finer, height_m = round((2 * TOP_VIEW_M + 1) / pixel_m), 2, self.height_m
        offsets = (pixel_centres((finer * side,) * 2) / finer - side / 2) * pixel_m
        ranges = np.linalg.norm(offsets, axis=-1)
        directions = bearing_of(offsets), -np.arctan2(height_m, ranges)
        ground = self.look(self.kinds[..., Kind.GROUND, None], *directions)[..., 0]
        # Right below is the car or the photographer, and far away a small slope moves things by metres.
        weights = ground**2 * np.clip(ranges - 1.5, 0, 1) * np.clip(2 - 2 * ranges / TOP_VIEW_M, 0, 1)
        return resize(self.look(self.picture, *directions), (side, side)), resize(
            weights.astype(np.float32), (side, side)
        )


def read_outlook(photo: Photo, lens: Lens, reader: Reader, device: torch.device) -> Outlook:
    picture = resize(photo.picture, whole_cells(photo.size, READ_SIDE, PATCH))
    kinds = reader.kinds(shared_dinov2(device)(picture[None]).float())[0].softmax(0).movedim(0, -1).cpu().numpy()
    if not lens.panoramic and lens.pitch_deg == 0:
        lens = replace(lens, pitch_deg=_pitch_deg(lens, kinds[..., Kind.GROUND]))
    return Outlook(lens, resize(photo.picture, photo.size * min(1, 1200 / photo.width)), kinds)


def _pitch_deg(lens: Lens, ground: np.ndarray) -> float:
    """Phones do not record their tilt, so the horizon is taken from where the ground ends."""
    share = np.percentile(ground.mean(0), 92)
    if not 0.03 < share < 0.97:
        return 0.0
    edge_deg = math.degrees(math.atan((0.5 - share) * lens.size[1] / lens.focal_length))
    return float(np.clip(edge_deg - FARTHEST_GROUND_DEG, -MOST_PITCH_DEG, MOST_PITCH_DEG))
