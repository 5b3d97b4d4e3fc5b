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
_STEPS = np.mgrid[-2:3, -2:3].reshape(2, -1).T


@dataclass(frozen=True)
class Proposal:
    score: float  # The mean log-likelihood ratio of the photo's cells.
    photo_points: np.ndarray
    map_points: np.ndarray
    weights: np.ndarray


class Likelihood:
    """For a spread of photo cells, how much likelier than chance each map cell is, as a logarithm."""

    def __init__(self, photo: Tensor, reference: Tensor, valid: Tensor, config: MatchConfig) -> None:
        """Descriptors are (width, rows, columns)."""
        self._config = config
        rows, columns = photo.shape[1:]
        y, x = np.mgrid[:rows, :columns].reshape(2, -1)
        if len(x) > config.most_points:
            x, y = (values[(x + y) % 2 == 0] for values in (x, y))
        self.points = np.stack([x, y], 1) + 0.5
        self._size = np.array(valid.shape[::-1])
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

    def _at(self, places: np.ndarray) -> np.ndarray:
        """(..., points, 2) places to (..., points) values."""
        x, y = np.floor(places).astype(int).T
        inside = (x >= 0) & (x < self._size[0]) & (y >= 0) & (y < self._size[1])
        return np.where(
            inside.T,
            self._values[np.arange(len(self.points)), (inside * (y * self._size[0] + x)).T],
            self._config.off_map_log_odds,
        )

    def propose(self) -> list[Proposal]:
        """Distinct poses, best first. Any two likely matches give a pose, which all the cells then score."""
        places = self._hypotheses()
        proposals: list[Proposal] = []
        scores = self._at(places).mean(1)
        while len(proposals) < self._config.polished and np.isfinite(scores).any():
            best = places[scores.argmax()]
            proposals.append(self._polish(best))
            apart = np.abs(places[:, :: len(best) // 5 + 1] - best[:: len(best) // 5 + 1]).mean((1, 2))
            scores[apart < max(1.0, self._config.distinct_proposal_share * best.std(0).mean())] = -np.inf
        return sorted(proposals, key=lambda proposal: -proposal.score)

    def _hypotheses(self) -> np.ndarray:
        """(hypotheses, points, 2): where each puts each photo point. Complex numbers hold turn and scale."""
        strength = np.take_along_axis(self._values, self._best, 1).ravel()
        row, column = np.divmod(self._best.ravel(), self._size[0])
        points = (self.points @ (1, 1j)).astype(np.complex64)
        source, target = points.repeat(self._best.shape[1]), (column + 0.5 + 1j * (row + 0.5)).astype(np.complex64)
        first, second = np.triu_indices(len(source), 1)
        apart, spread = np.abs(source[first] - source[second]), np.abs(target[first] - target[second])
        least, most = self._config.scales
        far_enough = apart >= self._config.least_baseline_cells
        usable = np.flatnonzero(far_enough & (spread >= least * apart) & (spread <= most * apart))
        luck = np.random.default_rng(0).gumbel(size=len(usable))
        chosen = usable[
            np.argsort(-strength[first[usable]] - strength[second[usable]] - luck)[: self._config.hypotheses]
        ]
        first, second = first[chosen, None], second[chosen, None]
        places = target[first] + (points - source[first]) * (target[second] - target[first]) / (
            source[second] - source[first]
        )
        return np.stack([places.real, places.imag], -1)

    def _polish(self, places: np.ndarray) -> Proposal:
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
        return Proposal(float(np.log(support).mean()), self.points, found, weights)
