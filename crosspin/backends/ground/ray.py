"""Where along its bearing the clicked thing is."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from crosspin.backends.ground.outlook import Outlook
from crosspin.backends.ground.pose import Poses
from crosspin.backends.ground.skyline import USUAL_HEIGHTS_M
from crosspin.backends.ground.terrain import Terrain
from crosspin.geo.lens import towards
from crosspin.nets.kinds import Kind
from crosspin.nets.reader import COVERS

RANGES_M = np.arange(1.5, 110, 0.75)
HEIGHT_SPREAD = 0.55  # Of the logarithm of a thing's height.
OPACITY_PER_STEP = np.asarray([0.3, 0.55], np.float32)  # Of a tree and of a building.
SURPRISE = 0.002  # For each step: the map may lack the thing.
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
    azimuth, elevation = map(float, outlook.lens.directions(click))
    nudges = np.radians([-0.5, 0, 0.5]) * outlook.lens.fov_deg / 180
    kinds = outlook.look(outlook.kinds, azimuth + nudges[None], elevation + nudges[:, None]).mean((0, 1))
    if elevation > 0.02:
        kinds[Kind.GROUND] *= 0.2
    if elevation < -0.05:
        kinds[Kind.SKY] *= 0.2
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


def follow(terrain: Terrain, poses: Poses, seen: Sighting) -> tuple[np.ndarray, np.ndarray]:
    """(poses, ranges, 2) places along each pose's ray, and the probability that the clicked point is at each."""
    places = poses.positions[:, None] + towards(poses.headings + seen.azimuth)[:, None] * RANGES_M[:, None]
    cover, height_m = terrain.cover_at(places) ** 2, poses.weights @ poses.heights_m
    loose = 0 if terrain.scale_known else 0.5
    ray_heights = np.maximum(height_m + RANGES_M * math.tan(min(seen.elevation, 1.5)), 0.3)[:, None]
    tall_enough = ndtr(np.log(1.2 * USUAL_HEIGHTS_M / ray_heights) / (HEIGHT_SPREAD + loose))
    stops = cover * tall_enough * OPACITY_PER_STEP
    clear = np.cumprod(1 - 0.9 * stops.sum(-1), 1)
    clear = np.pad(clear[:, :-1], ((0, 0), (1, 0)), constant_values=1)
    if seen.kind in COVERS:
        odds = (clear + 0.01) * (stops @ seen.kinds[list(COVERS)] + SURPRISE * tall_enough.mean(-1))
    else:
        odds = (clear + 0.05) * (1.02 - cover[..., 1])
    if seen.foot is not None:
        expected = np.arctan(height_m / RANGES_M)
        spread = np.radians(1.2) + (0.25 + loose) * expected
        # A hedge or a bank in front of a thing hides its foot, so it can be farther than it seems.
        doubt = np.where(expected < -seen.foot, 0.25, 0.08) if seen.kind in COVERS else 1e-4
        odds = odds * (np.exp(-(((-seen.foot - expected) / spread) ** 2) / 2) + doubt)
    if seen.top is not None and seen.kind in COVERS:
        tall = np.maximum(height_m + RANGES_M * math.tan(min(seen.top, 1.5)), 0.5)
        odds = odds * (np.exp(-((np.log(tall / USUAL_HEIGHTS_M.mean()) / (HEIGHT_SPREAD + loose)) ** 2) / 2) + 0.05)
    odds = odds * poses.weights[:, None]
    return places, odds / odds.sum()
