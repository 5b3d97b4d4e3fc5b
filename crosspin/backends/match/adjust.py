"""Fitting a pose to matches, each of which lies on the ground, or along its ray as a roof does, or is false."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.ground import HILLS
from crosspin.backends.match.pose import (
    BEND,
    CAMERA_TERMS,
    LOG_FOV,
    ROLL,
    TILT,
    USUAL_STEPS,
    ZOOM,
    Matches,
    Pose,
    Unknowns,
    X,
    Y,
    misses,
)
from crosspin.backends.prior import Prior
from crosspin.geo.camera import Camera
from crosspin.geo.surface import HeightGrid

LOOSENESS = (4, 2.5, 1.5, 1, 1, 1, 1, 1, 1, 1)  # Of the tolerance, round by round.
TRUSTED_ROUNDS, MEASURED_ROUNDS = 2, 4
SETTLED = 0.05  # A round that gains less log-likelihood is the last.
DAMPINGS = (0.01, 1, 30, 1000)
MOST_SHIFT_SPANS, MOST_ZOOM, MOST_BEND = 2, 0.7, 0.45
HELD = 1e-5  # The doubt of a term that is not fitted.


@dataclass(frozen=True)
class Known:
    """What a fit may use besides its matches."""

    config: MatchConfig
    prior: Prior = field(default_factory=Prior)
    scaled: bool = False  # The plane's unit is the metre.
    terrain: HeightGrid | None = None

    def fov_deg(self, width: float) -> float | None:
        return self.prior.focal_length and math.degrees(2 * math.atan(width / 2 / self.prior.focal_length))


@dataclass(frozen=True)
class Noise:
    """Of matches, in ground units."""

    tolerance: float
    window: float  # The side of the square in which a false one falls.


@dataclass(frozen=True)
class Adjusted:
    pose: Pose
    on_ground: np.ndarray  # For each match, its chance of being so.
    raised: np.ndarray
    log_odds: np.ndarray  # How much likelier each is under this pose than by chance.
    misses: np.ndarray
    gps_deviations: float | None  # Of the GPS from the camera that the picture alone gives.
    gps_density: float | None  # The same as a probability for each unit of area.
    unknowns: Unknowns
    values: np.ndarray
    covariance: np.ndarray

    @cached_property
    def _nudged(self) -> list[Camera]:
        return self.unknowns.nudged(self.values)

    @property
    def position_error(self) -> float:
        """The standard deviation of the camera's position, along each axis of the ground."""
        slopes = self.unknowns.position_slopes(self.values, self._nudged)[:2]
        return float(np.sqrt((slopes @ self.covariance @ slopes.T).trace() / 2))

    def doubt(self, pixel: np.ndarray, place: np.ndarray) -> np.ndarray:
        """The standard deviations, sideways and outwards, of where a pixel's ray meets the ground."""
        slopes = self.unknowns.linearise(self.values, self._nudged, Matches(pixel[None], place[None], np.ones(1)))[2][0]
        return np.sqrt(np.diag(slopes @ self.covariance @ slopes.T))


def adjust(
    start: Pose, matches: Matches, noise: Noise, known: Known, trusted: np.ndarray | None = None, fine: bool = False
) -> Adjusted:
    """The first rounds use only the `trusted` matches. A `fine` fit also frees the ground and the lens."""
    problem = _Problem(start, matches, noise, known, fine)
    values = np.clip(problem.unknowns.first, problem.lower, problem.upper)
    for number, looseness in enumerate(LOOSENESS):
        heeded = trusted if trusted is not None and number < TRUSTED_ROUNDS else 1
        values, gain, information = problem.improve(values, looseness, heeded)
        if gain < SETTLED and looseness == 1:
            break
    deviations, density = problem.compare_gps(values, np.linalg.inv(information))
    if problem.take_measurements(values, np.linalg.inv(information), deviations):
        for _ in range(MEASURED_ROUNDS):
            values, gain, information = problem.improve(values, 1, 1)
            if gain < SETTLED:
                break
    pose = problem.unknowns.pose(values)
    missed, slants = misses(pose.camera, matches, pose.ground.heights(matches.places))
    (on_ground, raised), log_odds, _ = problem.explain(missed, slants, 1)
    covariance = np.linalg.inv(information)
    return Adjusted(pose, on_ground, raised, log_odds, missed, deviations, density, problem.unknowns, values, covariance)


def student(squares: np.ndarray, freedom: float) -> np.ndarray:
    """The density of a plane's Student's t, times 2π, at squared distances in scales."""
    return (1 + squares / freedom) ** (-(freedom + 2) / 2)


class _Problem:
    """Each round weighs the matches anew, and takes one damped Gauss-Newton step."""

    def __init__(self, start: Pose, matches: Matches, noise: Noise, known: Known, fine: bool) -> None:
        self.matches, self.noise, self.known, self.span, config = matches, noise, known, start.span, known.config
        terrain, self.independent = known.terrain if fine else None, config.independent_matches[fine]
        self.unknowns = Unknowns(start, terrain, config.useful_heights, known.prior.distortion)
        count, fov_deg = len(self.unknowns.first), known.fov_deg(start.camera.size[0])

        self.lower, self.upper = np.full(count, -np.inf), np.full(count, np.inf)
        limits = {
            X: (-MOST_SHIFT_SPANS, MOST_SHIFT_SPANS),
            Y: (-MOST_SHIFT_SPANS, MOST_SHIFT_SPANS),
            ZOOM: (-MOST_ZOOM, MOST_ZOOM),
            TILT: config.tilt_limits_deg,
            ROLL: (-config.roll_limit_deg, config.roll_limit_deg),
            LOG_FOV: np.log([config.fov_limits_deg[0], max(config.fov_limits_deg[1], fov_deg or 0)]),
            BEND: (-MOST_BEND, MOST_BEND / 4),
        }
        for term, limit in limits.items():
            self.lower[term], self.upper[term] = limit

        self.expected, self.doubts = np.zeros(count), np.full(count, 1e3)
        self.expected[LOG_FOV] = math.log(fov_deg or config.usual_fov_deg)
        self.doubts[LOG_FOV] = config.known_fov_doubt if fov_deg else config.unknown_fov_doubt
        self.doubts[TILT], self.doubts[ROLL] = config.tilt_doubt_deg, config.roll_doubts_deg[fine]
        self.doubts[BEND] = config.bend_doubt if fine and not known.prior.distortion else HELD
        relief = np.repeat([config.slope_doubt, config.hill_doubt], [2, HILLS**2])
        self.doubts[CAMERA_TERMS:] = relief * (config.terrain_doubt_share if terrain else 1) if fine else HELD
        self.measured, self.measured_doubts = np.zeros(3), np.full(3, np.inf)  # Of the camera's position.

    def explain(self, missed: np.ndarray, slants: np.ndarray, looseness: float) -> tuple[np.ndarray, ...]:
        """Each match's (2, count) chances of being on the ground and raised, its log-odds, and (count, 2) weights."""
        config, tolerance = self.known.config, looseness * self.noise.tolerance
        heights = self.span * np.array([config.roughness_spans, config.relief_spans])[:, None]
        outwards = np.hypot(tolerance, heights * slants)  # (2, count)
        sideways = np.hypot(tolerance, config.lean * heights) * np.ones_like(slants)
        squares = (missed[:, 0] / sideways) ** 2 + (missed[:, 1] / outwards) ** 2
        shares = np.array(config.ground_and_raised_shares)[:, None]
        odds = shares * student(squares, config.freedom) * self.noise.window**2 / (2 * np.pi * sideways * outwards)
        total = odds.sum(0) + 1 - shares.sum()
        pull = odds / total * (config.freedom + 2) / (config.freedom + squares)
        return odds / total, np.log(total), np.stack([(pull / sideways**2).sum(0), (pull / outwards**2).sum(0)], 1)

    def improve(
        self, values: np.ndarray, looseness: float, heeded: np.ndarray | float
    ) -> tuple[np.ndarray, float, np.ndarray]:
        """Better values, the log-likelihood gained, and the information matrix."""
        unknowns, matches, config = self.unknowns, self.matches, self.known.config
        nudged = unknowns.nudged(values)
        missed, slants, slopes = unknowns.linearise(values, nudged, matches)
        chances, _, weights = self.explain(missed, slants, looseness)
        counted = matches.weights * heeded
        weights *= counted[:, None] * min(1, self.independent / (chances.sum(0) @ counted + 1e-9))

        # Beliefs and measurements have heavy tails too, so that they yield to enough matches.
        beliefs = self._beliefs(values, unknowns.camera(values))
        pulls = (config.belief_freedom + 1) / (config.belief_freedom + beliefs**2)
        pulls[CAMERA_TERMS:-3] = 1
        belief_slopes = np.vstack([np.eye(len(values)), unknowns.position_slopes(values, nudged)])
        belief_slopes /= np.r_[self.doubts, self.measured_doubts][:, None]
        design, scales = np.vstack([slopes.reshape(-1, len(values)), belief_slopes]), np.r_[weights.ravel(), pulls]
        residuals = np.r_[missed.ravel(), beliefs]
        information, descent = design.T * scales @ design, -design.T * scales @ residuals

        steps, cost = np.r_[USUAL_STEPS, self.doubts[CAMERA_TERMS:]], scales @ residuals**2 / 2
        for damping in DAMPINGS:
            tried = np.clip(values + np.linalg.solve(information + np.diag(damping / steps**2), descent), self.lower, self.upper)
            pose = unknowns.pose(tried)
            missed = misses(pose.camera, matches, pose.ground.heights(matches.places))[0]
            gain = cost - scales @ np.r_[missed.ravel(), self._beliefs(tried, pose.camera)] ** 2 / 2
            if gain > 0 and pose.camera.position[2] > 0:
                return tried, float(gain), information
        return values, 0.0, information

    def _beliefs(self, values: np.ndarray, camera: Camera) -> np.ndarray:
        return np.r_[(values - self.expected) / self.doubts, (camera.position - self.measured) / self.measured_doubts]

    def _position_covariance(self, values: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        slopes = self.unknowns.position_slopes(values, self.unknowns.nudged(values))
        return slopes @ covariance @ slopes.T

    @property
    def _gps_error(self) -> float:
        config = self.known.config
        return config.gps_error_m if self.known.scaled else config.gps_error_spans * self.span

    def compare_gps(self, values: np.ndarray, covariance: np.ndarray) -> tuple[float, float] | tuple[None, None]:
        if self.known.prior.position is None:
            return None, None
        spread = self._position_covariance(values, covariance)[:2, :2] + self._gps_error**2 * np.eye(2)
        apart = np.subtract(self.known.prior.position, self.unknowns.camera(values).position[:2])
        square = apart @ np.linalg.solve(spread, apart)
        density = student(square, self.known.config.freedom) / (2 * np.pi * np.sqrt(np.linalg.det(spread)))
        return float(np.sqrt(square)), float(density)

    def take_measurements(self, values: np.ndarray, covariance: np.ndarray, gps_deviations: float | None) -> bool:
        """From now on, heed the position, height and tilt that were recorded, each if the picture agrees with it."""
        prior, config, taken = self.known.prior, self.known.config, False
        if prior.position is not None and (gps_deviations or 0) < config.agrees_within:
            self.measured[:2], self.measured_doubts[:2], taken = prior.position, self._gps_error, True
        if prior.height:
            doubt = config.height_doubt * prior.height
            spread = math.hypot(doubt, math.sqrt(self._position_covariance(values, covariance)[2, 2]))
            if abs(self.unknowns.camera(values).position[2] - prior.height) < config.agrees_within * spread:
                self.measured[2], self.measured_doubts[2], taken = prior.height, doubt, True
        if prior.pitch_deg is not None:
            spread = math.hypot(config.gimbal_doubt_deg, math.sqrt(covariance[TILT, TILT]))
            if abs(values[TILT] - 90 - prior.pitch_deg) < config.agrees_within * spread:
                self.expected[TILT], self.doubts[TILT], taken = prior.pitch_deg + 90, config.gimbal_doubt_deg, True
        return taken
