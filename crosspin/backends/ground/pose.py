"""Where the camera stands and which way it faces: every position and heading is scored, then weighed with the hints."""

import math
from dataclasses import dataclass

import numpy as np

from crosspin.backends.ground.outlook import Outlook
from crosspin.backends.ground.skyline import BEARINGS, foretold_skylines, seen_skyline, skyline_fit
from crosspin.backends.ground.terrain import Terrain
from crosspin.backends.ground.top_view import top_view_fit
from crosspin.backends.prior import Prior
from crosspin.geo.lens import wrap
from crosspin.geo.transforms import pixel_centres, resize, size_of
from crosspin.nets.refiner import Refiner

# Standard deviations in metres along each axis, and in degrees. A position that the user gives may be either kind.
PHONE_ERRORS, CAREFUL_ERRORS = (7.0, 12.0), (1.5, 3.0)
NEAR_M = 25  # Searched around a given position.
DRAWN_POSES = 400
SKYLINE_WEIGHT, OUTDOORS_WEIGHT = 4.0, 0.6
MOST_SKYLINE_CELLS = 150  # Each way; a skyline changes slowly, so a large map is sampled more thinly.
UNSCALED_TRUST = 0.4


@dataclass(frozen=True)
class Poses:
    """Drawn from the belief, so that rival places are all there for a click to choose between."""

    positions: np.ndarray  # In the terrain's metres.
    headings: np.ndarray  # In radians.
    heights_m: np.ndarray
    weights: np.ndarray  # They sum to one.
    heat: np.ndarray  # The belief over positions, for each metre from `corner`.
    corner: np.ndarray

    def likeliest(self, weights: np.ndarray) -> tuple[np.ndarray, float, float, float]:
        """The position and heading that `weights` favour, and how far all poses stray: metres an axis, and degrees."""
        offsets = self.positions - self.positions[:, None]
        turns = wrap(self.headings - self.headings[:, None])
        nearness = np.exp(-np.square(offsets).sum(-1) / 8 - np.square(turns / 0.1) / 2) * weights
        best = int(nearness.sum(1).argmax())
        shift, turn = (nearness[best] @ values[best] / nearness[best].sum() for values in (offsets, turns))
        apart = math.sqrt(self.weights @ np.square(offsets[best] - shift).mean(-1))
        turned = math.degrees(math.sqrt(self.weights @ np.square(turns[best] - turn)))
        errors = math.hypot(apart, CAREFUL_ERRORS[0]), math.hypot(turned, CAREFUL_ERRORS[1])
        return self.positions[best] + shift, float(self.headings[best] + turn), *errors


def find_poses(terrain: Terrain, outlook: Outlook, prior: Prior, refiner: Refiner) -> Poses:
    grid = size_of(terrain.features)
    given = None if prior.position is None else terrain.from_plane(prior.position)
    start, stop = np.zeros(2, int), grid
    if given is not None:
        start = np.clip(given - NEAR_M, 0, grid - 1).astype(int)
        stop = np.clip(given + NEAR_M, start + 1, grid).astype(int)
    part, places = np.s_[start[1] : stop[1], start[0] : stop[0]], pixel_centres(tuple(stop - start)) + start

    scores, heights = top_view_fit(terrain.features, terrain.texture_directions, outlook, refiner, part)
    scores += SKYLINE_WEIGHT * _skyline_scores(terrain, outlook, start, stop)
    indoors = np.where(terrain.valid, terrain.cover[..., 1], 1).astype(np.float32)
    scores += OUTDOORS_WEIGHT * np.log(1.02 - np.clip(resize(indoors, grid), 0, 1))[part]
    scores *= 1 if terrain.scale_known else UNSCALED_TRUST
    scores += _prior_scores(prior, given, places)
    belief = np.exp(scores - scores.max())
    total = belief.ravel().cumsum(dtype=np.float64)
    drawn, counts = np.unique(
        total.searchsorted((np.arange(DRAWN_POSES) + 0.5) / DRAWN_POSES * total[-1]), return_counts=True
    )
    heading, row, column = np.unravel_index(drawn, belief.shape)
    return Poses(
        places[row, column], BEARINGS[heading], heights.flat[drawn], counts / DRAWN_POSES, belief.sum(0), start
    )


def _skyline_scores(terrain: Terrain, outlook: Outlook, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    cell_m = int(-(-(stop - start).max() // MOST_SKYLINE_CELLS))
    cover = resize(terrain.cover, -(-size_of(terrain.features) // cell_m))
    (left, top), (right, bottom) = start // cell_m, -(-stop // cell_m)
    seen, in_view, highest = seen_skyline(outlook)
    fit = skyline_fit(foretold_skylines(cover, cell_m, np.s_[top:bottom, left:right], highest), seen, in_view)
    return np.stack([resize(layer, stop - start) for layer in fit])


def _prior_scores(prior: Prior, given: np.ndarray | None, places: np.ndarray) -> np.ndarray:
    scores = np.array(-np.inf)
    for metres, degrees in (PHONE_ERRORS, CAREFUL_ERRORS) if prior.by_hand else (PHONE_ERRORS,):
        score = np.zeros((1, 1, 1))
        if given is not None:
            score = score - np.square(places - given).sum(-1) / (2 * metres**2) - 2 * math.log(metres)
        if prior.heading_deg is not None:
            off = np.degrees(wrap(BEARINGS - math.radians(prior.heading_deg)))[:, None, None]
            score = (
                score - np.minimum(off**2 / (2 * degrees**2), 8) - math.log(degrees)
            )  # A compass can be wholly wrong.
        scores = np.logaddexp(scores, score)
    return scores
