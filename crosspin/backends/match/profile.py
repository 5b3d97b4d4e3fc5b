"""How high the clicked thing is, from the whole profile of the scene along its ray: a hidden Markov model.

Going outwards from the camera, a surface keeps its height, or a wall climbs while its place stays the same, or the
view drops from an edge to something lower. So a wall, which no map shows, takes its place from its foot and its roof.
A small trained head then corrects the model's chances.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.sweep import Sweep
from crosspin.nets.profile_head import LOG_CHANCE_SCALE, ProfileHead

LEAST_CHANCE = 1e-5
DESCRIPTOR_GAIN = 4  # They are unit vectors, so each term is small.


@dataclass(frozen=True)
class Belief:
    """About the click. The chances sum to 1."""

    on_surface: np.ndarray  # (rises,)
    on_wall: np.ndarray
    sideways: np.ndarray  # (rises, shifts): the chance of each, at that rise.
    evidence: np.ndarray  # (rises,): of the click's own surroundings, whatever the rest of the profile says.


class Cues(NamedTuple):
    grid: Tensor
    seen: Tensor
    mapped: Tensor
    sideways: np.ndarray  # (rows, rises, shifts): the chance of each.
    evidence: np.ndarray  # (rows, rises)


def believe(head: ProfileHead, sweep: Sweep, doubt: np.ndarray, config: MatchConfig) -> Belief:
    """`doubt` is that of the ray and of the ground, sideways and outwards."""
    cues, device = cues_of(sweep, doubt, config), sweep.seen.device
    inside = torch.ones(cues.grid.shape[1:], dtype=torch.bool)
    corrected = head(*(values[None].to(device) for values in (*cues[:3], inside)))[0, sweep.click_row].cpu().numpy()
    modelled = LOG_CHANCE_SCALE * cues.grid[:2, sweep.click_row].numpy()
    chances = softmax(corrected + config.model_share * (modelled - corrected)).astype(float)
    near = np.exp(-((np.arange(len(cues.evidence)) - sweep.click_row) ** 2) / (2 * config.sweep_neighbourhood_cells**2))
    near /= near.sum()
    shifts = np.exp(np.tensordot(near, np.log(cues.sideways), 1))
    return Belief(chances[0], chances[1], shifts / shifts.sum(1, keepdims=True), near @ cues.evidence)


def cues_of(sweep: Sweep, doubt: np.ndarray, config: MatchConfig) -> Cues:
    """What `ProfileHead` reads."""
    rises, (aside, outwards) = sweep.rises, config.doubt_factor * doubt / sweep.cell
    # The further a thing is raised, the more an error in the ray's direction, or the map's own lean, moves it aside.
    spreads = np.hypot(np.hypot(aside, config.ray_sideways_cells), config.ray_sideways_per_rise * rises)
    expected = _student(sweep.sideways / spreads[:, None], config.freedom)
    odds = expected / expected.sum(1, keepdims=True) * np.exp(config.row_sharpness * sweep.evidence)
    evidence, sideways = np.log(odds.sum(2)) / config.row_sharpness, odds / odds.sum(2, keepdims=True)

    ground = _student(rises / np.hypot(outwards, config.ray_ground_cells), config.freedom)
    raised = _student(rises / (sweep.usual_rise + 1), config.rise_freedom) * np.where(rises < 0, config.sunk_odds, 1)
    prior = config.ray_ground_share * ground / ground.sum() + (1 - config.ray_ground_share) * raised / raised.sum()
    walls = sweep.walls - config.usual_wall_log_odds
    layers = (
        *np.log(_marginals(evidence, walls, rises, prior, config) + LEAST_CHANCE) / LOG_CHANCE_SCALE,
        np.log(prior) / LOG_CHANCE_SCALE,
        evidence,
        *(sweep.parts * sideways).sum(3),
        walls[:, None] / 2,
        sweep.shown[:, None],
        sweep.on_map,
        np.arcsinh(rises / (sweep.usual_rise + 1)),
        np.log1p(sweep.usual_rise),
        np.log1p(outwards),
        np.abs(sideways @ sweep.sideways),
    )
    grid = torch.from_numpy(np.stack(np.broadcast_arrays(*layers), dtype=np.float32))
    return Cues(grid, sweep.seen * DESCRIPTOR_GAIN, sweep.mapped * DESCRIPTOR_GAIN, sideways, evidence)


def _marginals(
    evidence: np.ndarray, walls: np.ndarray, rises: np.ndarray, prior: np.ndarray, config: MatchConfig
) -> np.ndarray:
    """(2, rows, rises): the chances of a surface and of a wall, by the forward-backward algorithm."""
    walls = config.wall_weight * np.clip(walls, config.least_wall_log_odds, config.most_wall_log_odds)
    held = config.prior_per_row * np.log(prior / prior.max())
    emissions = np.exp(np.hstack([config.row_weight * evidence + held, walls[:, None] + held]))  # (rows, states)
    steps = _steps(rises, prior, config)
    forwards, backwards = [np.r_[prior, config.wall_starts * prior] * emissions[0]], [np.ones(len(steps))]
    for ahead, behind in zip(emissions[1:], emissions[:0:-1], strict=True):
        forwards.append((forwards[-1] / forwards[-1].sum()) @ steps * ahead)
        backwards.append(steps @ (behind * backwards[-1] / backwards[-1].sum()))
    chances = np.multiply(forwards, backwards[::-1])
    return (chances / chances.sum(1, keepdims=True)).reshape(len(chances), 2, -1).swapaxes(0, 1)


def _student(deviations: np.ndarray, freedom: float) -> np.ndarray:
    return (1 + deviations**2 / freedom) ** (-(freedom + 1) / 2)


def _steps(rises: np.ndarray, prior: np.ndarray, config: MatchConfig) -> np.ndarray:
    """(states, states): the chance of each state in the next row out. Surfaces come first, and then walls."""
    change = rises - rises[:, None]
    keep = (change == 0) + config.slope_odds * (np.abs(change) == 1)
    # A step up without a wall is a tree, or a wall too low to see.
    jumps = prior * np.where(change < 0, config.drop_odds, config.jump_odds * (change > 0))
    climb = (change == 1) + config.slope_odds * ((change == 0) | (change == 2))
    on_surface = keep / keep.sum(1, keepdims=True) + jumps
    return np.block(
        [[on_surface, config.wall_starts * climb], [config.wall_ends * on_surface, (1 - config.wall_ends) * climb]]
    )
