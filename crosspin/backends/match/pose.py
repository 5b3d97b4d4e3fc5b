"""Fitting a camera to matches between a photo and the ground."""

import numpy as np
from scipy.optimize import least_squares

from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply

USUAL_FOV_DEG = 55
# Tilt, lean and the logarithm of the field of view. Within these a camera stays well above the ground.
LOWER, UPPER = np.array([-70, -55, np.log(3)]), np.array([75, 55, np.log(130)])


def first_camera(photo_points: np.ndarray, ground: np.ndarray, weights: np.ndarray, size: tuple[int, int]) -> Camera:
    """A start for `fit_camera`, from the best turn, scale and shift."""
    source, target = (photo_points - np.divide(size, 2)) @ (1, 1j), ground @ (1, 1j)
    turn, centre = np.linalg.lstsq(np.stack([source * weights, weights], 1), target * weights, rcond=None)[0]
    # Looking straight down is a saddle point of the fit, and drones tilt forwards.
    return Camera(
        (centre.real, centre.imag), max(abs(turn), 1e-6) * size[0], np.angle(turn, deg=True), 15, USUAL_FOV_DEG, size
    )


def fit_camera(
    start: Camera,
    photo_points: np.ndarray,
    ground: np.ndarray,
    weights: np.ndarray,
    tolerance: float,
    fov_deg: float | None,
) -> Camera:
    """Robust least squares, with `tolerance` in ground units. Beliefs about the lens yield to enough matches."""
    expected = np.array([0, 0, np.log(fov_deg or USUAL_FOV_DEG)])
    doubt = np.array([60, 12, 0.1 if fov_deg else 1.2])
    scale = weights[:, None] * start.span / start.size[0] / tolerance

    def camera(values: np.ndarray) -> Camera:
        x, y, zoom, heading, tilt, lean, log_fov = values
        target = start.target[0] + x * start.span, start.target[1] + y * start.span
        return Camera(target, start.span * np.exp(zoom), heading, tilt, np.exp(log_fov), start.size, lean)

    def residuals(values: np.ndarray) -> np.ndarray:
        misses = (apply(camera(values).homography(), ground) - photo_points) * scale
        return np.concatenate([misses.ravel(), (values[4:] - expected) / doubt])

    angles = np.clip([start.tilt_deg, start.lean_deg, np.log(start.fov_deg)], LOWER + 1e-6, UPPER - 1e-6)
    limits = np.r_[-2, -2, -0.7, -np.inf, LOWER], np.r_[2, 2, 0.7, np.inf, UPPER]
    steps = (0.05, 0.05, 0.05, 3, 10, 10, 0.5)
    first = np.r_[0, 0, 0, start.heading_deg, angles]
    return camera(
        least_squares(residuals, first, bounds=limits, x_scale=steps, loss="cauchy", ftol=2e-3, max_nfev=15).x
    )
