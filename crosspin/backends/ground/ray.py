"""Where along its bearing the clicked thing is."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from crosspin.backends.ground.config import GroundConfig
from crosspin.backends.ground.land_cover import LandCover
from crosspin.backends.ground.outlook import Outlook
from crosspin.backends.ground.pose import Poses
from crosspin.geo.bearings import towards
from crosspin.nets.kinds import Kind
from crosspin.nets.semantic_head import COVERS

STEEPEST = 1.5  # Radians.
ELEVATIONS = np.radians(np.arange(-60, 75, 0.25))


@dataclass(frozen=True)
class Sighting:
    """The clicked thing as the photo shows it. Angles are in radians."""

    kinds: np.ndarray
    azimuth: float
    elevation: float
    foot: float | None  # The elevation at which it meets the ground, if that is seen.
    top: float | None
    sides: tuple[float, float]  # How far its kind goes on to the left and to the right; infinite if out of the photo.

    @property
    def kind(self) -> Kind:
        return Kind(int(self.kinds.argmax()))


def sight(outlook: Outlook, click: np.ndarray) -> Sighting:
    azimuth, elevation = map(float, outlook.camera.directions(click))
    nudges = np.radians([-0.5, 0, 0.5]) * outlook.camera.fov_deg / 180
    kinds = outlook.look(outlook.kinds, azimuth + nudges[None], elevation + nudges[:, None]).mean((0, 1))
    lowest_sky, highest_ground = outlook.config.horizon_radians
    if not lowest_sky <= elevation <= highest_ground:
        kinds[Kind.GROUND if elevation > 0 else Kind.SKY] *= outlook.config.misplaced_kind
    kinds = (kinds + 1e-6) / (kinds + 1e-6).sum()
    kind = int(kinds.argmax())

    column = outlook.look(outlook.kinds, azimuth + 2 * nudges[None], ELEVATIONS[:, None]).mean(1)
    labels = np.where(column.sum(1) > 0.5, column.argmax(1), -1)
    at = min(int(np.searchsorted(ELEVATIONS, elevation)), len(labels) - 1)
    below, above = (_run(part, kind) for part in (labels[at::-1], labels[at:]))
    foot = float(ELEVATIONS[at - below]) if below <= at and labels[at - below] == Kind.GROUND else None
    top = float(ELEVATIONS[at + above]) if at + above < len(labels) and labels[at + above] == Kind.SKY else None

    turns = np.radians(np.arange(0, 90, 0.5))
    sides = []
    for sign in (-1, 1):
        row = outlook.look(outlook.kinds, azimuth + sign * turns[None], np.array([[elevation]]))[0]
        length = _run(np.where(row.sum(1) > 0.5, row.argmax(1), -1), kind)
        sides.append(float(turns[length]) if length < len(turns) and row[length].sum() > 0.5 else math.inf)
    return Sighting(kinds, azimuth, elevation, elevation if kind == Kind.GROUND else foot, top, (sides[0], sides[1]))


def _run(labels: np.ndarray, kind: int) -> int:
    """How many of the first labels are of this kind; the very first may differ, on an edge."""
    others = np.flatnonzero(labels[2:] != kind)
    return int(others[0]) + 2 if len(others) else len(labels)


def follow(land: LandCover, poses: Poses, seen: Sighting, config: GroundConfig) -> tuple[np.ndarray, np.ndarray]:
    """(poses, ranges, 2) places along each pose's ray, and the probability that the clicked point is at each."""
    ranges_m, usual_heights_m = np.arange(*config.ranges_m), np.asarray(config.usual_heights_m, np.float32)
    places = poses.positions[:, None] + towards(poses.headings + seen.azimuth)[:, None] * ranges_m[:, None]
    cover, height_m = land.cover_at(places) ** 2, poses.height_m
    loose = 0 if land.scale_known else config.unscaled_spread
    ray_heights = np.maximum(height_m + ranges_m * math.tan(min(seen.elevation, STEEPEST)), 0.3)[:, None]
    tall_enough = ndtr(np.log(config.height_allowance * usual_heights_m / ray_heights) / (config.height_spread + loose))
    stops = cover * tall_enough * np.asarray(config.opacity_per_step, np.float32)
    clear = np.cumprod(1 - config.most_blocking * stops.sum(-1), 1)
    clear = np.pad(clear[:, :-1], ((0, 0), (1, 0)), constant_values=1)
    if seen.kind in COVERS:
        odds = (clear + config.seen_through[0]) * (
            stops @ seen.kinds[list(COVERS)] + config.surprise * tall_enough.mean(-1)
        )
    else:
        odds = (clear + config.seen_through[1]) * (1.02 - cover[..., 1])
    if seen.foot is not None:
        expected = np.arctan(height_m / ranges_m)
        spread = np.radians(config.foot_error_deg) + (config.foot_error_share + loose) * expected
        beyond, before, on_road = config.foot_doubts
        doubt = np.where(expected < -seen.foot, beyond, before) if seen.kind in COVERS else on_road
        odds = odds * (np.exp(-(((-seen.foot - expected) / spread) ** 2) / 2) + doubt)
    if seen.top is not None and seen.kind in COVERS:
        tall = np.maximum(height_m + ranges_m * math.tan(min(seen.top, STEEPEST)), 0.5)
        odds = odds * (
            np.exp(-((np.log(tall / usual_heights_m.mean()) / (config.height_spread + loose)) ** 2) / 2)
            + config.top_doubt
        )
    odds = odds * poses.weights[:, None]
    return places, odds / odds.sum()
