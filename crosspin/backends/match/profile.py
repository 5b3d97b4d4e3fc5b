"""How high the clicked thing is, from the whole profile of the scene along its ray: a hidden Markov model.

Going outwards from the camera, a surface keeps its height, or a wall climbs while its place stays the same, or the
view drops from an edge to something lower. So a wall, which no map shows, takes its place from its foot and its roof.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.sweep import Sweep


@dataclass(frozen=True)
class Belief:
    """About the click. The chances sum to 1."""

    on_surface: np.ndarray  # (rises,)
    on_wall: np.ndarray
    sideways: np.ndarray  # (rises, shifts): the chance of each, at that rise.
    evidence: np.ndarray  # (rises,): of the click's own surroundings, whatever the rest of the profile says.


def believe(sweep: Sweep, doubt: np.ndarray, config: MatchConfig) -> Belief:
    """`doubt` is that of the ray and of the ground, sideways and outwards, in cells."""
    rises, count = sweep.rises, len(sweep.rises)
    # The further a thing is raised, the more an error in the ray's direction, or the map's own lean, moves it aside.
    aside = np.hypot(np.hypot(doubt[0], config.ray_sideways_cells), config.ray_sideways_per_rise * rises)
    sideways = _student(sweep.sideways / aside[:, None], config.freedom)
    sideways = np.log(sideways / sideways.sum(1, keepdims=True)) + config.row_sharpness * sweep.evidence
    evidence = logsumexp(sideways, axis=2) / config.row_sharpness  # (rows, rises)

    ground = _student(rises / np.hypot(doubt[1], config.ray_ground_cells), config.freedom)
    raised = _student(rises / (sweep.usual_rise + 1), config.rise_freedom) * np.where(rises < 0, config.sunk_odds, 1)
    prior = config.ray_ground_share * ground / ground.sum() + (1 - config.ray_ground_share) * raised / raised.sum()
    walls = config.wall_weight * np.clip(
        sweep.walls - config.usual_wall_log_odds, config.least_wall_log_odds, config.most_wall_log_odds
    )
    held = config.prior_per_row * np.log(prior / prior.max())
    emissions = np.exp(np.hstack([config.row_weight * evidence + held, walls[:, None] + held]))  # (rows, states)

    steps, row = _steps(rises, prior, config), sweep.click_row
    forwards, backwards = np.r_[prior, config.wall_starts * prior] * emissions[0], np.ones(2 * count)
    for emission in emissions[1 : row + 1]:
        forwards = (forwards / forwards.sum()) @ steps * emission
    for emission in emissions[:row:-1]:
        backwards = steps @ (emission * backwards / backwards.sum())
    chances = forwards * backwards / (forwards @ backwards)

    near = np.exp(-((np.arange(len(evidence)) - row) ** 2) / (2 * config.sweep_neighbourhood_cells**2))
    near /= near.sum()
    shifts = np.exp(np.tensordot(near, sideways - logsumexp(sideways, axis=2, keepdims=True), 1))
    return Belief(chances[:count], chances[count:], shifts / shifts.sum(1, keepdims=True), near @ evidence)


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
