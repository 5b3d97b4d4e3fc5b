"""Placing the click itself. Roofs and slopes are off the photo's one plane, so its surroundings are matched anew."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from crosspin.backends.match.align import Alignment
from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.correlation import Correlator, find_peaks, shift_log_odds
from crosspin.backends.match.frames import frame_around, to_photo
from crosspin.geo.transforms import sample
from crosspin.nets.refiner import STRIDE

NEAREST_MATCHES = 3
# For the way back: where along the line of parallax to start, in deviations, and how many steps to take from each.
PARALLAX_STARTS, STEPS_BACK = (0, 1.5, 3, -1.5, 5), 3
EDGE_SHARE = 0.005  # Of the photo's width: a pixel that falls this little outside it is on its edge.


@dataclass(frozen=True)
class PlacedClick:
    point: np.ndarray
    spread: float  # In ground units; `radius` is calibrated from it.


def place_click(correlator: Correlator, alignment: Alignment, on_plane: np.ndarray) -> PlacedClick:
    camera, config = alignment.camera, correlator.config
    covariance = plane_covariance(alignment, on_plane, config)
    coarse, fine = (max(camera.span / across, correlator.finest_pixel(camera)) for across in config.click_rounds)
    first = _match_locally(correlator, alignment, on_plane, on_plane, coarse)
    belief = first.belief(on_plane, covariance)
    placed = first.place(belief, belief, covariance)
    if fine > config.finer_round_below * coarse:
        return placed

    # The closer look also settles near ties of the first, which the least change to the map would otherwise flip.
    second = _match_locally(correlator, alignment, on_plane, placed.point, fine)
    cells = (second.places - first.centre) @ np.linalg.inv(first.to_shift).T + config.click_reach_cells + 0.5
    both = config.evidence_weight * second.evidence + config.coarse_share * sample(belief.astype(np.float32), cells)
    covariance = (placed.spread**2 / 2) * np.eye(2)
    closer = second.place(both, second.belief(second.peak(both), covariance), covariance)
    return PlacedClick(closer.point, float(np.sqrt(closer.spread * placed.spread)))


def find_pixel(correlator: Correlator, alignment: Alignment, place: np.ndarray) -> np.ndarray | None:
    """The inverse of `place_click`: the pixel that it puts nearest to `place`, if that is in the photo."""
    camera = alignment.camera
    misses = {}  # By the point on the plane that was tried.
    for deviations in PARALLAX_STARTS if correlator.reference.contains(place) else ():
        on_plane = place + deviations * _parallax(alignment, place, correlator.config)
        for _ in range(STEPS_BACK):
            pixel = to_photo(camera, on_plane)
            if not camera.shows(pixel, EDGE_SHARE * camera.size[0]):
                break
            miss = place - place_click(correlator, alignment, on_plane).point
            if np.hypot(*miss) < correlator.finest_pixel(camera) / 2:
                return np.clip(to_photo(camera, on_plane + miss), 0, camera.size)
            misses[tuple(pixel)], on_plane = np.hypot(*miss), on_plane + miss
    # A place that no pixel leads to, being hidden or off the map, is where the camera alone puts it.
    pixel = to_photo(camera, place)
    if misses and min(misses.values()) < STRIDE * correlator.finest_pixel(camera):
        pixel = np.array(min(misses, key=misses.__getitem__))
    return np.clip(pixel, 0, camera.size) if camera.shows(pixel, EDGE_SHARE * camera.size[0]) else None


def plane_covariance(alignment: Alignment, on_plane: np.ndarray, config: MatchConfig) -> np.ndarray:
    """Of a thing's true place about its place on the plane. Far from all matches, the plane itself is in doubt."""
    parallax, distances = (
        _parallax(alignment, on_plane, config),
        np.linalg.norm(alignment.matches[:, 1] - on_plane, axis=1),
    )
    distance = np.sort(distances)[:NEAREST_MATCHES].mean() if len(distances) else alignment.camera.span
    return np.outer(parallax, parallax) + (alignment.misfit + config.doubt_per_distance * distance) ** 2 * np.eye(2)


def _parallax(alignment: Alignment, on_plane: np.ndarray, config: MatchConfig) -> np.ndarray:
    """How far a usual height moves a thing, along the line from below the camera."""
    camera = alignment.camera
    return config.relief_spans * camera.span * (on_plane - camera.position[:2]) / camera.position[2]


def log_prior(shifts: np.ndarray, covariance: np.ndarray, config: MatchConfig) -> np.ndarray:
    """Of (..., 2) shifts, by a heavy-tailed Student's t."""
    distances = (shifts @ np.linalg.inv(covariance) * shifts).sum(-1)
    return -(config.prior_freedom + 2) / 2 * np.log1p(distances / config.prior_freedom)


@dataclass(frozen=True)
class _LocalMatch:
    """How well the click's surroundings match at every shift from `centre`."""

    centre: np.ndarray
    pixel: float
    to_shift: np.ndarray  # From cells.
    likeness: np.ndarray  # (shifts down, shifts across), as is `evidence`.
    evidence: np.ndarray
    config: MatchConfig

    @property
    def places(self) -> np.ndarray:
        steps = np.arange(-self.config.click_reach_cells, self.config.click_reach_cells + 1)
        return self.centre + np.dstack(np.meshgrid(steps, steps)) @ self.to_shift.T

    def _widened(self, covariance: np.ndarray) -> np.ndarray:
        return covariance + (STRIDE * self.pixel / 2) ** 2 * np.eye(2)

    def belief(self, expected: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The evidence, with a prior around `expected`; as logarithms."""
        prior = log_prior(self.places - expected, self._widened(covariance), self.config)
        return self.config.evidence_weight * self.evidence + prior

    def peak(self, chosen_by: np.ndarray) -> np.ndarray:
        return self.centre + self.to_shift @ find_peaks(self.likeness[None], chosen_by[None])[0]

    def place(self, chosen_by: np.ndarray, belief: np.ndarray, covariance: np.ndarray) -> PlacedClick:
        point = self.peak(chosen_by)
        spread = np.sqrt((softmax(belief) * np.square(self.places - point).sum(-1)).sum())
        # The shifts that were tried say nothing of those beyond them.
        tried = self.config.click_reach_cells * STRIDE * self.pixel / 2
        unseen = max(0.0, np.sqrt(self._widened(covariance).trace()) - tried)
        return PlacedClick(point, float(np.hypot(spread, self.pixel) + unseen))


def _match_locally(
    correlator: Correlator, alignment: Alignment, on_plane: np.ndarray, centre: np.ndarray, pixel: float
) -> _LocalMatch:
    camera, config = alignment.camera.moved(centre - on_plane), correlator.config
    frame = frame_around(centre, camera.heading_deg, pixel, np.full(2, config.click_side))
    cosines, usable = correlator.cosines(camera, frame, config.click_reach_cells)
    cells = np.arange(len(usable)) + 0.5 - len(usable) / 2
    nearness = np.exp(-(cells**2 + cells[:, None] ** 2) / (2 * config.neighbourhood_cells**2))
    weights = nearness * usable.numpy() / max((nearness * usable.numpy()).sum(), nearness.sum() / 2)
    likeness, evidence = (np.tensordot(weights, values.numpy()) for values in (cosines, shift_log_odds(cosines)))
    return _LocalMatch(centre, pixel, STRIDE * frame.to_plane[:2, :2], likeness, evidence, config)
