"""Where the camera stands and which way it faces: every position and heading is scored, then weighed with the hints."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft
from scipy.special import softmax

from crosspin.backends.ground.outlook import Outlook
from crosspin.backends.ground.skyline import BEARINGS, foretold_skylines, seen_skyline, skyline_fit
from crosspin.backends.ground.terrain import CELL_M, Terrain, ground_features
from crosspin.backends.prior import Prior
from crosspin.geo.lens import wrap
from crosspin.geo.transforms import pixel_centres, resize, size_of

STEP_M = 1.0
# Standard deviations in metres along each axis, and in degrees. A position that the user gives may be either kind.
PHONE_ERRORS, CAREFUL_ERRORS = (7.0, 12.0), (1.5, 3.0)
NEAR_M = 25  # Searched around a given position.
KEPT_POSES = 150
# Of the skyline, the ground's three features, the ground being open, and the camera not being in a building.
WEIGHTS = np.asarray([6, 12, 12, 6, 10, 4], np.float32)


@dataclass(frozen=True)
class Poses:
    """The likeliest, best first."""

    positions: np.ndarray  # In the terrain's metres.
    headings: np.ndarray  # In radians.
    weights: np.ndarray  # They sum to one.
    share: float  # Of all belief, that these hold.
    heat: np.ndarray  # The belief over positions, in cells of STEP_M from `corner`.
    corner: np.ndarray

    def errors(self) -> tuple[float, float]:
        """The best pose's standard deviations: metres along each axis, and degrees."""
        cells = pixel_centres(self.heat.shape[::-1]) * STEP_M + self.corner
        apart = np.average(np.square(cells - self.positions[0]).mean(-1), weights=self.heat)
        turned = np.degrees(np.sqrt(self.weights @ wrap(self.headings - self.headings[0]) ** 2))
        return math.hypot(math.sqrt(apart), CAREFUL_ERRORS[0]), math.hypot(turned, CAREFUL_ERRORS[1])


def find_poses(terrain: Terrain, outlook: Outlook, prior: Prior) -> Poses:
    grid = np.maximum(np.round(size_of(terrain.cover) * CELL_M / STEP_M), 1).astype(int)
    given = None if prior.position is None else terrain.from_plane(prior.position)
    start, stop = np.zeros(2, int), grid
    if given is not None:
        start = np.clip((given - NEAR_M) // STEP_M, 0, grid - 1).astype(int)
        stop = np.clip((given + NEAR_M) // STEP_M, start + 1, grid).astype(int)
    part = np.s_[start[1] : stop[1], start[0] : stop[0]]
    places = (pixel_centres(tuple(stop - start)) + start) * STEP_M

    scores = _prior_scores(prior, given, places)
    for weight, term in zip(WEIGHTS, evidence_terms(terrain, outlook, grid, part), strict=True):
        scores = scores + weight * (1 if terrain.scale_known else 0.5) * term
    belief = softmax(scores)
    best = np.argpartition(-belief.ravel(), min(KEPT_POSES, belief.size - 1))[:KEPT_POSES]
    heading, row, column = np.unravel_index(best := best[np.argsort(-belief.flat[best])], belief.shape)
    share = float(belief.flat[best].sum())
    return Poses(
        places[row, column], BEARINGS[heading], belief.flat[best] / share, share, belief.sum(0), start * STEP_M
    )


def _prior_scores(prior: Prior, given: np.ndarray | None, places: np.ndarray) -> np.ndarray:
    scores = np.full((len(BEARINGS), *places.shape[:2]), -np.inf, np.float32)
    for metres, degrees in (PHONE_ERRORS, CAREFUL_ERRORS) if prior.by_hand else (PHONE_ERRORS,):
        score = np.zeros_like(scores)
        if given is not None:
            score -= np.square(places - given).sum(-1) / (2 * metres**2) + 2 * math.log(metres)
        if prior.heading_deg is not None:
            off = np.degrees(wrap(BEARINGS - math.radians(prior.heading_deg)))[:, None, None]
            score -= np.minimum(off**2 / (2 * degrees**2), 8) + math.log(degrees)  # A compass can be wholly wrong.
        scores = np.logaddexp(scores, score)
    return scores


def evidence_terms(terrain: Terrain, outlook: Outlook, grid: np.ndarray, part: tuple[slice, slice]) -> list[np.ndarray]:
    """What `WEIGHTS` weigh, each for (headings, rows, columns) of `part` of the grid."""
    cover = resize(terrain.cover, grid)
    seen, in_view, top = seen_skyline(outlook)
    skyline = skyline_fit(foretold_skylines(cover, STEP_M, part, top), seen, in_view)
    outdoors = np.log(
        1.02 - np.where(resize(np.asarray(terrain.valid, np.uint8), grid) > 0, cover[..., 1].clip(0, 1), 1)
    )
    return [skyline, *_ground_fit(terrain, outlook, grid, part), outdoors[part][None] / 4]


def _ground_fit(terrain: Terrain, outlook: Outlook, grid: np.ndarray, part: tuple[slice, slice]) -> np.ndarray:
    """(4, headings, rows, columns): the top view's agreement with the map, as a mean over a full disc."""
    picture, trust = outlook.top_view(outlook.height_m)
    seen = np.dstack([ground_features(picture, trust), trust])
    seen[..., :3] -= (
        trust[..., None] * seen[..., :3].sum((0, 1)) / (trust.sum() + 1e-6) * np.asarray([0.5, 1, 1], np.float32)
    )
    open_ground = np.clip(1 - terrain.cover.sum(-1), 0, 1) * terrain.valid
    mapped = np.dstack(
        [
            ground_features(terrain.picture, open_ground.astype(np.float32)),
            -terrain.cover @ np.asarray([0.3, 1], np.float32),
        ]
    )

    side = len(seen) * CELL_M / STEP_M // 2 * 2 + 1
    reach, centre = int(side) // 2, ((len(seen) - 1) / 2,) * 2
    mapped = np.pad(resize(mapped, grid), ((reach, reach), (reach, reach), (0, 0)))
    mapped = mapped[part[0].start : part[0].stop + 2 * reach, part[1].start : part[1].stop + 2 * reach]
    turns = (cv2.getRotationMatrix2D(centre, -angle, 1) for angle in np.degrees(BEARINGS))
    turned = np.stack([resize(cv2.warpAffine(seen, turn, seen.shape[:2]), (side, side)) for turn in turns])
    shape = [fft.next_fast_len(length, real=True) for length in mapped.shape[:2]]
    spectra = (
        fft.rfft2(np.moveaxis(mapped, -1, 0), shape)[:, None] * fft.rfft2(np.moveaxis(turned, -1, 0), shape).conj()
    )
    rows, columns = (span.stop - span.start for span in part)
    return fft.irfft2(spectra, shape)[..., :rows, :columns] / (0.45 * side**2)
