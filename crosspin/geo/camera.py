"""A pinhole camera over level ground. Unlike a free homography, it cannot fold or collapse a picture."""

from dataclasses import dataclass, replace

import cv2
import numpy as np


@dataclass(frozen=True)
class Camera:
    """Aimed at `target`. Ground lengths are in any one unit, x to the right and y down, as on a map."""

    target: tuple[float, float]
    span: float  # Width of the view at the target.
    heading_deg: float
    tilt_deg: float  # Forwards; 0 looks straight down.
    fov_deg: float
    size: tuple[int, int]
    lean_deg: float = 0.0  # Tilt to the side.

    @property
    def focal_length(self) -> float:
        return self.size[0] / 2 / np.tan(np.radians(self.fov_deg) / 2)

    @property
    def rotation(self) -> np.ndarray:
        """Rows are the picture's right, its down, and the line of sight; the world's third axis points down."""
        tilt = cv2.Rodrigues(np.radians([-self.tilt_deg, -self.lean_deg, 0]))[0]
        return tilt @ cv2.Rodrigues(np.radians([0, 0, -self.heading_deg]))[0]

    @property
    def position(self) -> np.ndarray:
        """x, y, and minus the height."""
        return np.array([*self.target, 0]) - self.rotation[2] * self.focal_length * self.span / self.size[0]

    def moved(self, shift: np.ndarray) -> "Camera":
        return replace(self, target=(self.target[0] + shift[0], self.target[1] + shift[1]))

    def homography(self, height: float = 0.0) -> np.ndarray:
        """From the ground to the picture, for points at this height."""
        focal = self.focal_length
        lens = np.array([[focal, 0, self.size[0] / 2], [0, focal, self.size[1] / 2], [0, 0, 1]])
        return lens @ self.rotation @ np.column_stack([np.eye(3)[:, :2], -self.position - (0, 0, height)])
