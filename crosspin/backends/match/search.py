"""Where on a map a photo could lie, from the descriptors of both. Positions are in cells."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from crosspin.backends.match.config import MatchConfig
from crosspin.nets.descriptor import SHARPNESS
from crosspin.nets.odds import robust_log_odds_

NO_DATA_LOGIT = -30
ANCHOR_ERROR_CELLS = 2
PHANTOM_CELLS = 5  # Counted as having no preference, so that a few cells cannot make a strong one.
_STEPS = np.mgrid[-2:3, -2:3].reshape(2, -1).T


@dataclass(frozen=True)
class Proposal:
    score: float  # The mean log-likelihood ratio of the photo's cells.
    photo_points: np.ndarray
    map_points: np.ndarray
    weights: np.ndarray
    anchored: bool


@dataclass(frozen=True)
class Anchor:
    """A point of the photo's grid that is believed to lie near a point of the map's, as by GPS."""

    photo_point: np.ndarray
    map_point: np.ndarray
    leeway: float  # In the photo's cells.


class Likelihood:
    """For a spread of photo cells, how much likelier than chance each map cell is, as a logarithm."""

    def __init__(self, photo: Tensor, shown: np.ndarray, reference: Tensor, valid: Tensor, config: MatchConfig) -> None:
        """Descriptors are (width, rows, columns). Only the photo's `shown` cells count."""
        self._config = config
        y, x = np.nonzero(shown)
        if len(x) > config.most_points:
            x, y = (values[(x + y) % 2 == 0] for values in (x, y))
        self.points = np.stack([x, y], 1) + 0.5
        self._size, self._valid = np.array(valid.shape[::-1]), valid.cpu().numpy()
        logits = (config.tempering * SHARPNESS * F.normalize(photo[:, y, x], dim=0)).T @ reference.flatten(1)
        logits.masked_fill_(~valid.flatten(), NO_DATA_LOGIT)
        self._best = logits.topk(min(config.matches_per_point, logits.shape[1])).indices.cpu().numpy()
        odds = logits.sub_(logits.amax(1, keepdim=True)).exp_()
        odds *= valid.sum() / odds.sum(1, keepdim=True)
        self._values = robust_log_odds_(odds).cpu().numpy()

    def heat_map(self) -> np.ndarray:
        """Where the photo's cells point, from 0 to 1."""
        votes = torch.from_numpy(self._values).mean(0).numpy().reshape(self._size[::-1])
        return (votes - votes.min()) / max(float(np.ptp(votes)), 1e-6)

    def preference(self, places: np.ndarray) -> float:
        """How much likelier than anywhere else on the map the cells find these (points, 2) places, as a mean logarithm.

        One road junction is very like another, so likeness alone says little on a map that has many.
        """
        on_map = np.minimum(places, self._size - places).min(1) > 0  # Not so where it is NaN.
        places = np.where(on_map[:, None], places, 0)
        on_map &= self._valid[tuple(places.astype(int).T[::-1])]
        nearby = np.exp(self._at(places + _STEPS[np.abs(_STEPS).max(1) <= 1, None])).mean(0)
        return float(np.log(nearby)[on_map].sum() / (on_map.sum() + PHANTOM_CELLS))

    def _at(self, places: np.ndarray) -> np.ndarray:
        """(..., points, 2) places to (..., points) values."""
        x, y = np.floor(places).astype(int).T
        inside = (x >= 0) & (x < self._size[0]) & (y >= 0) & (y < self._size[1])
        return np.where(
            inside.T,
            self._values[np.arange(len(self.points)), (inside * (y * self._size[0] + x)).T],
            self._config.off_map_log_odds,
        )

    def propose(self, anchor: Anchor | None = None) -> list[Proposal]:
        """Distinct poses, best first. Any two likely matches give a pose, which all the cells then score.

        With an `anchor`, half are poses that suit it, however much better others look.
        """
        config, points = self._config, (self.points @ (1, 1j)).astype(np.complex64)
        turns, shifts = self._hypotheses(self._best.ravel(), config.hypotheses)
        if anchor is not None:
            turns, shifts = map(np.concatenate, zip((turns, shifts), self._anchored_hypotheses(anchor), strict=True))
        anchored = np.zeros(len(turns), bool) if anchor is None else _suit(turns, shifts, anchor)
        places = (shifts[:, None] + turns[:, None] * points).view(np.float32).reshape(len(turns), len(points), 2)
        proposals: list[Proposal] = []
        scores = self._at(places).mean(1)
        while len(proposals) < config.polished and np.isfinite(scores).any():
            suited = np.where(anchored, scores, -np.inf)
            index = (suited if len(proposals) % 2 and np.isfinite(suited).any() else scores).argmax()
            best = places[index]
            proposals.append(self._polish(best, bool(anchored[index])))
            apart = np.abs(places[:, :: len(best) // 5 + 1] - best[:: len(best) // 5 + 1]).mean((1, 2))
            scores[apart < max(1.0, config.distinct_proposal_share * best.std(0).mean())] = -np.inf
        return sorted(proposals, key=lambda proposal: -proposal.score)

    def _anchored_hypotheses(self, anchor: Anchor) -> tuple[np.ndarray, np.ndarray]:
        """From each cell's likeliest matches near the anchor, which on a large map are seldom its likeliest of all."""
        rows, columns = np.divmod(np.arange(self._values.shape[1]), self._size[0])
        distances = np.hypot(columns + 0.5 - anchor.map_point[0], rows + 0.5 - anchor.map_point[1])
        near = np.flatnonzero(distances < self._config.anchor_reach_cells)
        if len(near) <= self._best.shape[1]:
            return np.empty(0, np.complex64), np.empty(0, np.complex64)
        best = near[np.argpartition(-self._values[:, near], self._best.shape[1], axis=1)[:, : self._best.shape[1]]]
        return self._hypotheses(best.ravel(), self._config.hypotheses // 2, anchor)

    def _hypotheses(self, cells: np.ndarray, count: int, anchor: Anchor | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Turns and shifts, as complex numbers, from so many map `cells` for each point."""
        each = len(cells) // len(self.points)
        strength = self._values[np.arange(len(self.points)).repeat(each), cells]
        row, column = np.divmod(cells, self._size[0])
        source = (self.points @ (1, 1j)).astype(np.complex64).repeat(each)
        target = (column + 0.5 + 1j * (row + 0.5)).astype(np.complex64)
        first, second = np.triu_indices(len(source), 1)
        apart, spread = np.abs(source[first] - source[second]), np.abs(target[first] - target[second])
        least, most = self._config.scales
        usable = (apart >= self._config.least_baseline_cells) & (spread >= least * apart) & (spread <= most * apart)
        first, second = first[usable], second[usable]
        turns = (target[second] - target[first]) / (source[second] - source[first])
        shifts = target[first] - turns * source[first]
        promise = strength[first] + strength[second] + np.random.default_rng(0).gumbel(size=len(turns))
        suited = np.arange(len(turns)) if anchor is None else np.flatnonzero(_suit(turns, shifts, anchor))
        chosen = suited[np.argsort(-promise[suited])[:count]]
        return turns[chosen], shifts[chosen]

    def _polish(self, places: np.ndarray, anchored: bool) -> Proposal:
        """Move each point to its likeliest neighbours and fit an affine map, which allows for tilt; repeat."""
        design = np.column_stack([self.points, np.ones(len(self.points))])
        for reach in self._config.polish_reaches_cells:
            nearby = np.floor(places) + 0.5 + _STEPS[:, None]
            nearness = np.exp(-np.square(nearby - places).sum(-1) / (2 * reach**2))
            odds = np.exp(self._at(nearby)) * nearness / nearness.sum(0)
            support = odds.sum(0)
            found, weights = (
                (odds[..., None] * nearby).sum(0) / support[:, None],
                support / (support + self._config.half_weight_odds),
            )
            places = design @ np.linalg.lstsq(design * weights[:, None], found * weights[:, None], rcond=None)[0]
        return Proposal(float(np.log(support).mean()), self.points, found, weights, anchored)


def _suit(turns: np.ndarray, shifts: np.ndarray, anchor: Anchor) -> np.ndarray:
    apart = shifts + turns * complex(*anchor.photo_point) - complex(*anchor.map_point)
    return np.abs(apart) < anchor.leeway * np.abs(turns) + ANCHOR_ERROR_CELLS
