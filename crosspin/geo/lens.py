"""Directions seen from the ground: by an ordinary lens, or in an equirectangular panorama."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Lens:
    """Azimuth is clockwise from the photo's middle, and elevation is up from the horizon; both are in radians."""

    size: tuple[float, float]
    fov_deg: float
    panoramic: bool = False
    pitch_deg: float = 0.0  # Upwards.

    @property
    def wraps(self) -> bool:
        return self.panoramic and self.fov_deg > 359

    @property
    def focal_length(self) -> float:
        half = math.radians(self.fov_deg) / 2
        return self.size[0] / 2 / (half if self.panoramic else math.tan(half))

    def directions(self, pixels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        offsets = (np.asarray(pixels, np.float32) - np.divide(self.size, 2, dtype=np.float32)) / self.focal_length
        right, up, pitch = offsets[..., 0], -offsets[..., 1], math.radians(self.pitch_deg)
        if self.panoramic:
            return right, up + pitch
        ahead, rise = math.cos(pitch) - up * math.sin(pitch), math.sin(pitch) + up * math.cos(pitch)
        return np.arctan2(right, ahead), np.arctan2(rise, np.hypot(right, ahead))

    def pixels(self, azimuth: np.ndarray, elevation: np.ndarray) -> np.ndarray:
        """(..., 2), and NaN where the direction is outside the photo."""
        azimuth, elevation = np.broadcast_arrays(wrap(azimuth), elevation)
        pitch = math.radians(self.pitch_deg)
        if self.panoramic:
            right, up = azimuth, elevation - pitch
        else:
            ahead, rise = np.cos(azimuth), np.tan(elevation)
            depth = np.maximum(ahead * math.cos(pitch) + rise * math.sin(pitch), 1e-9)
            right, up = np.sin(azimuth) / depth, (rise * math.cos(pitch) - ahead * math.sin(pitch)) / depth
        offsets = np.stack([right, -up], -1) * self.focal_length
        inside = (np.abs(offsets) <= np.divide(self.size, 2) + 1e-3).all(-1, keepdims=True)
        return np.where(inside, offsets + np.divide(self.size, 2), np.nan)


def wrap(angle: ArrayLike) -> np.ndarray:
    """To between -pi and pi."""
    return (np.asarray(angle) + np.pi) % (2 * np.pi) - np.pi


def towards(bearing: ArrayLike) -> np.ndarray:
    """Unit (x, y) steps on a map whose y runs down, for bearings in radians clockwise from up."""
    return np.stack([np.sin(bearing), -np.cos(bearing)], -1)


def bearing_of(offset: np.ndarray) -> np.ndarray:
    return np.arctan2(offset[..., 0], -offset[..., 1])
