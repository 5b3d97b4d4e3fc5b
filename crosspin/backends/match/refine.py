"""Placing the click itself. Roofs and slopes are off the photo's one plane, so its surroundings are matched anew."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from crosspin.backends.match.correlation import Correlator, find_peaks
from crosspin.backends.match.frames import frame_around
from crosspin.backends.match.register import Registration
from crosspin.nets.refiner import SHARPNESS, STRIDE

SIDE = 80
REACH = 9
# Pixels across the photo in each round; the second is usually the map's full resolution.
ROUNDS = (260, 700)
NEIGHBOURHOOD_CELLS = 2.0
EVIDENCE_WEIGHT = 1.5
# How far things stand above or below the fitted plane, as a share of the view's width.
RELIEF = 0.03


@dataclass(frozen=True)
class Placement:
    point: np.ndarray
    spread: float  # In ground units; `radius` is calibrated from it.


def place_click(correlator: Correlator, registration: Registration, on_plane: np.ndarray) -> Placement:
    camera = registration.camera
    # Height moves a thing along the line from below the camera; far from all matches the plane itself is in doubt.
    parallax = RELIEF * camera.span * (on_plane - camera.position[:2]) / -camera.position[2]
    distances = np.linalg.norm(registration.matches[:, 1] - on_plane, axis=1)
    doubt = registration.misfit + 0.1 * (np.sort(distances)[:3].mean() if len(distances) else camera.span)
    covariance = np.outer(parallax, parallax) + doubt**2 * np.eye(2)

    coarse, fine = (max(camera.span / across, correlator.finest_pixel(camera)) for across in ROUNDS)
    placement = _match_locally(correlator, registration, on_plane, on_plane, covariance, coarse)
    if fine > 0.8 * coarse:
        return placement
    closer = _match_locally(
        correlator, registration, on_plane, placement.point, (placement.spread**2 / 2) * np.eye(2), fine
    )
    return Placement(closer.point, float(np.sqrt(closer.spread * placement.spread)))


def _match_locally(
    correlator: Correlator,
    registration: Registration,
    on_plane: np.ndarray,
    expected: np.ndarray,
    covariance: np.ndarray,
    pixel: float,
) -> Placement:
    """Weigh every shift by how well it matches and by a heavy-tailed belief around `expected`."""
    camera = registration.camera.moved(expected - on_plane)
    frame = frame_around(expected, camera.heading_deg, pixel, np.array([SIDE, SIDE]))
    cosines, usable = (values.numpy() for values in correlator.cosines(camera, frame, REACH))
    cells = np.arange(SIDE // STRIDE) + 0.5 - SIDE / STRIDE / 2
    weights = np.exp(-(cells**2 + cells[:, None] ** 2) / (2 * NEIGHBOURHOOD_CELLS**2))
    weights = weights * usable / max((weights * usable).sum(), weights.sum() / 2)
    odds = softmax(SHARPNESS * cosines, axis=(2, 3)) * cosines[0, 0].size
    evidence = np.tensordot(weights, np.log(0.5 * odds + 0.5))

    to_shift = STRIDE * frame.to_plane[:2, :2]
    shifts = np.dstack(np.meshgrid(*[np.arange(-REACH, REACH + 1)] * 2)) @ to_shift.T
    covariance = covariance + (STRIDE * pixel / 2) ** 2 * np.eye(2)
    belief = EVIDENCE_WEIGHT * evidence - 3 * np.log1p((shifts @ np.linalg.inv(covariance) * shifts).sum(-1) / 4)
    shift = to_shift @ find_peaks(np.tensordot(weights, cosines)[None], belief[None])[0]
    spread = np.sqrt((softmax(belief) * np.square(shifts - shift).sum(-1)).sum())
    # The shifts that were tried say nothing of those beyond them.
    unseen = max(0.0, np.sqrt(covariance.trace()) - REACH * STRIDE * pixel / 2)
    return Placement(expected + shift, float(np.hypot(spread, pixel) + unseen))
