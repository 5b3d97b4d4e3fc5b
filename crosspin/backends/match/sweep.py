"""Comparing the photo with the map all along a click's ray.

Raising a thing moves its place towards the point below the camera, and shrinks it in proportion. In log-polar
coordinates about that point, both are one shift along the rows, so one look at each picture serves for every height.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from crosspin.backends.match.correlation import Correlator, whole_cells_of
from crosspin.backends.match.frames import frame_around, smooth_lookup, span_at
from crosspin.backends.match.pose import Pose
from crosspin.geo.bearings import bearing_of
from crosspin.geo.transforms import apply, sample
from crosspin.nets.odds import robust_log_odds_
from crosspin.nets.refiner import SHARPNESS, STRIDE

# Near that point the coordinates fail, and heights hardly matter, so their pole is kept this many pixels away.
LEAST_RADIUS_PX = 110
MOST_READ_ZOOM = 1.4  # The strip's pixels differ in size, and the map is read at most this much finer than the click's.


@dataclass(frozen=True)
class Strip:
    """Rows run towards the pole, so walls stand upright. Positions are complex numbers."""

    pole: complex
    arm: complex  # From the pole to the pixel `origin`.
    pixel_size: float  # There.
    origin: np.ndarray
    size: np.ndarray

    def places(self, pixels: np.ndarray) -> np.ndarray:
        across, down = np.moveaxis(pixels - self.origin, -1, 0)
        places = self.pole + self.arm * np.exp((1j * across - down) * self.pixel_size / abs(self.arm))
        return np.stack([places.real, places.imag], -1)


@dataclass(frozen=True)
class Sweep:
    """Of each row of cells along the ray, nearest first. A *rise* is a shift towards the camera, in cells."""

    strip: Strip
    evidence: np.ndarray  # (rows, rises, shifts sideways): log-odds that the row's cells lie there.
    parts: (
        np.ndarray
    )  # (3, rows, rises, shifts sideways): the same of the cells left of the ray, on it and right of it.
    walls: np.ndarray  # (rows,): log-odds.
    shown: np.ndarray  # (rows,): whether the photo reaches there.
    on_map: np.ndarray  # (rows, rises)
    seen: Tensor  # (width, rows) descriptors.
    mapped: Tensor  # (width, rows + rises - 1)
    rises: np.ndarray
    click_row: int
    usual_rise: float  # Of a roof or a tree.

    @property
    def cell(self) -> float:
        return STRIDE * self.strip.pixel_size

    @property
    def sideways(self) -> np.ndarray:
        return np.arange(self.evidence.shape[2]) - self.evidence.shape[2] // 2

    def places(self, rises: np.ndarray | float, sideways: np.ndarray | float) -> np.ndarray:
        """Of the click."""
        return self.strip.places(self.strip.origin + STRIDE * np.stack(np.broadcast_arrays(sideways, rises), -1))


def sweep_ray(correlator: Correlator, pose: Pose, on_ground: np.ndarray) -> Sweep:
    """`on_ground` is the (x, y, height) where the ray meets the fitted ground."""
    config, camera = correlator.config, pose.camera
    span, height = span_at(camera, on_ground), camera.position[2] - on_ground[2]
    arm, place = complex(*(on_ground[:2] - camera.position[:2])) + 1e-9, complex(*on_ground[:2])
    # The arm is `scales` times as long for the lowest and the highest that a thing may be.
    highest = min(config.highest_spans * span / height, config.highest_share)
    scales = np.array([1 + min(config.lowest_spans * span / height, config.lowest_share), 1 - highest])
    swept = abs(arm) * math.log(scales[0] / scales[1])
    pixel = max(span / config.sweep_across, correlator.finest_pixel(span), swept / config.most_rises / STRIDE)
    radius = max(abs(arm), LEAST_RADIUS_PX * pixel)

    def rise_for(scale: np.ndarray | float) -> np.ndarray:
        return -np.log1p((np.asarray(scale) - 1) * abs(arm) / radius) * radius / pixel / STRIDE

    below, above = np.ceil(np.abs(rise_for(scales))).astype(int) + config.sweep_sideways_cells
    half = np.array(
        [config.sweep_half_width_cells, int(np.clip(above // 2, config.least_half_rows, config.most_half_rows))]
    )
    size, arm = (2 * half + 1) * STRIDE, arm * radius / abs(arm)
    strip = Strip(place - arm, arm, pixel, size / 2, size)
    before = STRIDE * np.array([config.sweep_sideways_cells, below])
    wide = replace(strip, origin=strip.origin + before, size=size + before + (before[0], STRIDE * above))

    picture, covered = correlator.photo.rectify(camera, strip, pose.ground)
    mapped, valid = _read(correlator, wide)
    compared = correlator.correlate(picture, mapped, valid, covered)
    cosines = compared.cosines  # (rows, columns, rises, shifts sideways)
    on_map = whole_cells_of(valid).unfold(0, cosines.shape[2], 1).unfold(1, cosines.shape[3], 1)
    # Where the map has no data a cell is as likely as by chance, so that it is not drawn to what little there is.
    chances = (SHARPNESS * cosines).where(on_map, -SHARPNESS).flatten(2).softmax(2).view_as(cosines)
    odds = (chances * on_map.sum((2, 3), keepdim=True)).where(on_map, 1)
    nearness = torch.exp(
        -((torch.arange(size[0] // STRIDE) - half[0]) ** 2) / (2 * config.sweep_neighbourhood_cells**2)
    )
    nearness = compared.usable * nearness / nearness.sum()
    columns, log_odds = torch.arange(size[0] // STRIDE) - half[0], robust_log_odds_(odds)
    evidence = torch.einsum("rc,rcds->rds", nearness * (-compared.walls).sigmoid(), log_odds)
    sides = torch.stack([columns < -1, columns == 0, columns > 1]).float()
    parts = torch.einsum(
        "pc,rcds->prds", sides / sides.sum(1, keepdim=True), log_odds * compared.usable[..., None, None]
    )
    walls = (nearness**3 * compared.walls).sum(1) / (nearness**3).sum(1).clamp_min(1e-9)
    walls = walls.where(compared.usable.any(1), config.usual_wall_log_odds)
    usual = float(rise_for(1 - min(config.relief_spans * span / height, highest)))
    middle, aside = int(half[0]), config.sweep_sideways_cells
    return Sweep(
        strip,
        evidence.numpy()[::-1],
        parts.numpy()[:, ::-1],
        walls.numpy()[::-1],
        compared.usable[:, middle].numpy()[::-1],
        on_map[:, middle, :, aside].numpy()[::-1],
        compared.seen[:, middle].flip(0).T,
        compared.mapped[:, middle + aside].flip(0).T,
        np.arange(-below, above + 1),
        half[1],
        usual,
    )


def _read(correlator: Correlator, strip: Strip) -> tuple[np.ndarray, np.ndarray]:
    ends = strip.places(np.array([[0, 0], [strip.size[0], 0], strip.size, [0, strip.size[1]], [strip.origin[0], 0]]))
    heading_deg = float(np.degrees(bearing_of(np.array([strip.arm.real, strip.arm.imag]))))
    pixel = max(strip.pixel_size / MOST_READ_ZOOM, min(strip.pixel_size, correlator.reference.pixel_size))
    to_plane = frame_around(ends[0], heading_deg, pixel, np.zeros(2)).to_plane
    seen = apply(np.linalg.inv(to_plane), ends)
    centre, size = apply(to_plane, (seen.min(0) + seen.max(0)) / 2), np.ceil(np.ptp(seen, axis=0)) + 4
    frame = frame_around(centre, heading_deg, pixel, size)
    patch, to_patch = correlator.reference.read_frame(frame.to_plane, size), np.linalg.inv(frame.to_plane)
    lookup = smooth_lookup(lambda pixels: apply(to_patch, strip.places(pixels)), strip.size)
    return sample(patch.picture, lookup), sample(patch.valid.view(np.uint8), lookup, nearest=True) > 0
