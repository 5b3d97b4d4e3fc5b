"""Fitting a camera to matches between a photo and the ground."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import approx_fprime, least_squares

from crosspin.backends.match.config import MatchConfig
from crosspin.geo.camera import Camera
from crosspin.geo.surface import GROUND, lift

# The unknowns are the target's x and y in spans, the log of the span, heading, tilt, roll and the log of the field of
# view. Unlike a position and a height, they hardly depend on one another.
MOST_SHIFT_SPANS, MOST_ZOOM = 2, 0.7
USUAL_STEPS = np.array([0.05, 0.05, 0.05, 3, 10, 10, 0.5])
GOOD_ENOUGH, MOST_EVALUATIONS = 2e-3, 15
BEHIND_CAMERA_MISS = 1e3  # Tolerances.


@dataclass(frozen=True)
class Matches:
    pixels: np.ndarray
    places: np.ndarray
    weights: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Matches":
        return Matches(self.pixels[chosen], self.places[chosen], self.weights[chosen])


def first_camera(matches: Matches, size: tuple[int, int], config: MatchConfig) -> Camera:
    """A start for `fit_camera`, from the best turn, scale and shift."""
    source, target = (matches.pixels - np.divide(size, 2)) @ (1, 1j), matches.places @ (1, 1j)
    weights = matches.weights
    turn, centre = np.linalg.lstsq(np.stack([source * weights, weights], 1), target * weights, rcond=None)[0]
    span, heading_deg = max(abs(turn), 1e-6) * size[0], float(np.angle(turn, deg=True))
    return Camera.aimed(
        (centre.real, centre.imag), span, heading_deg, config.first_tilt_deg, config.usual_fov_deg, size
    )


def fit_camera(start: Camera, matches: Matches, tolerance: float, fov_deg: float | None, config: MatchConfig) -> Camera:
    """Robust least squares, with `tolerance` in ground units. Beliefs about the lens yield to enough matches."""
    lower, upper = np.array(
        [config.tilt_limits_deg, np.multiply((-1, 1), config.roll_limit_deg), np.log(config.fov_limits_deg)]
    ).T
    first = _unknowns(start)
    first[4:] = np.clip(first[4:], lower + 1e-6, upper - 1e-6)
    reach = np.array([MOST_SHIFT_SPANS, MOST_SHIFT_SPANS, MOST_ZOOM, np.inf])
    found = least_squares(
        _residuals(start, matches, tolerance, fov_deg, config),
        first,
        bounds=(np.r_[-reach, lower], np.r_[reach, upper]),
        x_scale=USUAL_STEPS,
        loss="cauchy",
        ftol=GOOD_ENOUGH,
        max_nfev=MOST_EVALUATIONS,
    )
    return _camera(start, found.x)


def position_error(
    camera: Camera, matches: Matches, misfit: float, fov_deg: float | None, config: MatchConfig
) -> float:
    """The standard deviation of a fitted camera's position, along each axis of the ground."""
    tolerance = misfit * np.sqrt(max(len(matches.pixels) / config.independent_matches, 1))
    at, steps = _unknowns(camera), 1e-4 * USUAL_STEPS
    slopes = approx_fprime(at, _residuals(camera, matches, tolerance, fov_deg, config), steps)  # (residuals, 7)
    moves = approx_fprime(at, lambda values: np.array(_camera(camera, values).position[:2]), steps)  # (2, 7)
    return float(np.sqrt((moves @ np.linalg.pinv(slopes.T @ slopes) @ moves.T).trace() / 2))


def _unknowns(camera: Camera) -> np.ndarray:
    return np.array([0, 0, 0, camera.heading_deg, camera.tilt_deg, camera.roll_deg, np.log(camera.fov_deg)])


def _camera(start: Camera, unknowns: np.ndarray) -> Camera:
    x, y, zoom, heading, tilt, roll, log_fov = unknowns.tolist()
    target, span = start.target + np.multiply((x, y), start.span), start.span * np.exp(zoom)
    return Camera.aimed(target, span, heading, tilt, np.exp(log_fov), start.size, roll, start.distortion)


def _residuals(
    start: Camera, matches: Matches, tolerance: float, fov_deg: float | None, config: MatchConfig
) -> Callable[[np.ndarray], np.ndarray]:
    expected = np.array([0, 0, np.log(fov_deg or config.usual_fov_deg)])
    fov_doubt = config.known_fov_doubt if fov_deg else config.unknown_fov_doubt
    doubt = np.array([config.tilt_doubt_deg, config.roll_doubt_deg, fov_doubt])
    scale, points = matches.weights[:, None] * start.span / start.size[0] / tolerance, lift(matches.places, GROUND)

    def residuals(unknowns: np.ndarray) -> np.ndarray:
        misses = ((_camera(start, unknowns).to_pixels(points) - matches.pixels) * scale).ravel()
        misses[np.isnan(misses)] = BEHIND_CAMERA_MISS
        return np.concatenate([misses, (unknowns[4:] - expected) / doubt])

    return residuals
