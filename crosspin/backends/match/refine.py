"""Placing the click itself. Roofs and slopes are off the photo's one plane, so its surroundings are matched anew."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from crosspin.backends.match.correlation import Correlator, find_peaks
from crosspin.backends.match.frames import frame_around
from crosspin.backends.match.register import Registration
from crosspin.geo.transforms import sample
from crosspin.nets.refiner import SHARPNESS, STRIDE

SIDE = 80
REACH = 9
# Pixels across the photo in each round; the second is usually the map's full resolution.
ROUNDS = (260, 700)
NEIGHBOURHOOD_CELLS = 2.0
EVIDENCE_WEIGHT = 1.5
COARSE_SHARE = 0.6  # The two looks are far from independent.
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
    first = _match_locally(correlator, registration, on_plane, on_plane, coarse)
    belief = first.belief(on_plane, covariance)
    placement = first.place(belief, belief, covariance)
    if fine > 0.8 * coarse:
        return placement

    # The closer look also settles near ties of the first, which the least change to the map would otherwise flip.
    second = _match_locally(correlator, registration, on_plane, placement.point, fine)
    cells = (second.places - first.centre) @ np.linalg.inv(first.to_shift).T + REACH + 0.5
    both = EVIDENCE_WEIGHT * second.evidence + COARSE_SHARE * sample(belief.astype(np.float32), cells)
    covariance = (placement.spread**2 / 2) * np.eye(2)
    closer = second.place(both, second.belief(second.peak(both), covariance), covariance)
    return Placement(closer.point, float(np.sqrt(closer.spread * placement.spread)))


@dataclass(frozen=True)
class _LocalMatch:
    """How well the click's surroundings match at every shift from `centre`."""

    centre: np.ndarray
    pixel: float
    to_shift: np.ndarray  # From cells.
    likeness: np.ndarray
    evidence: np.ndarray

    @property
    def places(self) -> np.ndarray:
        return self.centre + np.dstack(np.meshgrid(*[np.arange(-REACH, REACH + 1)] * 2)) @ self.to_shift.T

    def _widened(self, covariance: np.ndarray) -> np.ndarray:
        return covariance + (STRIDE * self.pixel / 2) ** 2 * np.eye(2)

    def belief(self, expected: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The evidence, with a heavy-tailed prior around `expected`; as logarithms."""
        shifts = self.places - expected
        distances = (shifts @ np.linalg.inv(self._widened(covariance)) * shifts).sum(-1)
        return EVIDENCE_WEIGHT * self.evidence - 3 * np.log1p(distances / 4)

    def peak(self, chosen_by: np.ndarray) -> np.ndarray:
        return self.centre + self.to_shift @ find_peaks(self.likeness[None], chosen_by[None])[0]

    def place(self, chosen_by: np.ndarray, belief: np.ndarray, covariance: np.ndarray) -> Placement:
        point = self.peak(chosen_by)
        spread = np.sqrt((softmax(belief) * np.square(self.places - point).sum(-1)).sum())
        # The shifts that were tried say nothing of those beyond them.
        unseen = max(0.0, np.sqrt(self._widened(covariance).trace()) - REACH * STRIDE * self.pixel / 2)
        return Placement(point, float(np.hypot(spread, self.pixel) + unseen))


def _match_locally(
    correlator: Correlator, registration: Registration, on_plane: np.ndarray, centre: np.ndarray, pixel: float
) -> _LocalMatch:
    camera = registration.camera.moved(centre - on_plane)
    frame = frame_around(centre, camera.heading_deg, pixel, np.array([SIDE, SIDE]))
    cosines, usable = (values.numpy() for values in correlator.cosines(camera, frame, REACH))
    cells = np.arange(SIDE // STRIDE) + 0.5 - SIDE / STRIDE / 2
    weights = np.exp(-(cells**2 + cells[:, None] ** 2) / (2 * NEIGHBOURHOOD_CELLS**2))
    weights = weights * usable / max((weights * usable).sum(), weights.sum() / 2)
    odds = softmax(SHARPNESS * cosines, axis=(2, 3)) * cosines[0, 0].size
    evidence = np.tensordot(weights, np.log(0.5 * odds + 0.5))
    return _LocalMatch(centre, pixel, STRIDE * frame.to_plane[:2, :2], np.tensordot(weights, cosines), evidence)
