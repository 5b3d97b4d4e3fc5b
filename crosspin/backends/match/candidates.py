"""From a photo and an encoded map to aligned poses, doing only as much work as it takes to be sure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from crosspin.backends.answer import Viewpoint
from crosspin.backends.match.align import Alignment, align
from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.frames import footprint
from crosspin.backends.match.pose import Matches, first_camera, fit_camera, position_error
from crosspin.backends.match.score import measure_likeness, weighted_score
from crosspin.backends.match.search import Likelihood
from crosspin.backends.prior import Prior
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply, resize, whole_cells
from crosspin.nets.descriptor import Descriptor
from crosspin.nets.dinov2 import PATCH, shared_dinov2

COMPARED_SPANS = 0.5  # Two poses are compared this far from their targets.


@dataclass(frozen=True)
class DescribedMap:
    descriptors: Tensor  # (width, rows, columns), unit vectors.
    valid: Tensor
    to_plane: np.ndarray  # From cells.


@dataclass(frozen=True)
class Candidate:
    alignment: Alignment
    viewpoint: Viewpoint
    measures: dict[str, float]
    score: float


@dataclass(frozen=True)
class _Start:
    """A pose from the search, before it is tightened."""

    camera: Camera
    matches: Matches
    score: float


def find_candidates(
    descriptor: Descriptor, described: DescribedMap, correlator: Correlator, prior: Prior
) -> tuple[list[Candidate], np.ndarray]:
    """Distinct poses, best first, and a heat map of where the photo's cells point."""
    config, (width, height) = correlator.config, correlator.photo.size.tolist()
    fov_deg = prior.focal_length and math.degrees(2 * math.atan(width / 2 / prior.focal_length))
    cell = float(np.sqrt(np.linalg.det(described.to_plane)))
    found: list[Alignment] = []
    heat_maps = []
    for side, turns in _sizes_by_promise(prior, np.sqrt(width * height), cell, config):
        size = whole_cells((width, height), side, PATCH)
        picture = resize(correlator.photo.at_least(size[0]), size)
        likelihood = Likelihood(_describe(descriptor, picture, turns), described.descriptors, described.valid, config)
        heat_maps.append(likelihood.heat_map())

        starts = []
        for proposal in likelihood.propose():
            pixels = proposal.photo_points * PATCH * (width, height) / size
            matches = Matches(pixels, apply(described.to_plane, proposal.map_points), proposal.weights)
            starts.append(_Start(first_camera(matches, (width, height), config), matches, proposal.score))
        starts.sort(key=lambda start: -start.score - _fits_prior(start.camera, prior, config))
        tightened = _try_starts(correlator, [start for start in starts if start.camera.span > cell], cell, fov_deg)
        found += [alignment for alignment in tightened if alignment.camera.span > cell]
        if any(alignment.agreement >= config.convincing for alignment in found):
            break

    candidates = [_scored(descriptor, correlator, kept, fov_deg) for kept in _distinct(found, config)]
    candidates.sort(key=lambda candidate: -candidate.score - _fits_prior(candidate.alignment.camera, prior, config))
    return candidates, np.mean(heat_maps, 0)


def _scored(descriptor: Descriptor, correlator: Correlator, alignment: Alignment, fov_deg: float | None) -> Candidate:
    camera, config = alignment.camera, correlator.config
    pixels, places = alignment.matches.swapaxes(0, 1)
    matches, error = Matches(pixels, places, np.ones(len(pixels))), camera.span
    if len(matches.pixels) >= config.fewest_blocks:
        error = position_error(camera, matches, max(alignment.misfit, correlator.finest_pixel(camera)), fov_deg, config)
    measures = measure_likeness(descriptor, correlator, alignment)
    return Candidate(alignment, Viewpoint(camera, error), measures, weighted_score(measures, config.score_weights))


def _try_starts(correlator: Correlator, starts: list[_Start], cell: float, fov_deg: float | None) -> list[Alignment]:
    config = correlator.config
    tried: list[Camera] = []
    found: list[Alignment] = []
    worth_trying = -math.inf
    for start in starts:
        seen = (*tried, *(alignment.camera for alignment in found))
        if start.score < worth_trying or any(_alike(start.camera, camera, config) for camera in seen):
            continue
        tried.append(start.camera)
        found.append(_tighten(correlator, fit_camera(start.camera, start.matches, cell / 2, fov_deg, config), fov_deg))
        if found[-1].agreement >= config.convincing:
            worth_trying = max(worth_trying, config.rival_share * start.score)
        if len(found) >= config.tried_per_size + (worth_trying > -math.inf):
            break
    return found


def _sizes_by_promise(prior: Prior, photo_side: float, cell: float, config: MatchConfig) -> Sequence[Sequence[int]]:
    """With a known height and lens, first the size nearest the scale that the descriptor knows best."""
    if not (prior.height and prior.focal_length):
        return config.photo_sizes
    best = config.best_cell_ratio * PATCH * photo_side * prior.height / prior.focal_length / cell
    return sorted(config.photo_sizes, key=lambda size: abs(math.log(size[0] / best)))


def _describe(descriptor: Descriptor, picture: np.ndarray, turns: int) -> Tensor:
    """The mean over quarter turns, since the frozen backbone sees a turned picture differently."""
    backbone = shared_dinov2(descriptor.project.weight.device)
    described = []
    for quarters in range(turns // 2):
        turned = np.rot90(picture, quarters)
        upright, inverted = descriptor(backbone(np.stack([turned, np.rot90(turned, 2)])).float())
        described.append((upright + inverted.flip(1, 2)).rot90(-quarters, (1, 2)))
    return torch.stack(described).mean(0)


def _fits_prior(camera: Camera, prior: Prior, config: MatchConfig) -> float:
    """A bonus that brings a pose forward in the queue. It rules nothing out, and is no part of verifying."""
    votes = 0.0
    if prior.position is not None:
        near = math.dist(camera.target, prior.position) < config.position_fits_spans * camera.span
        votes += config.position_votes * near
    if prior.heading_deg is not None:
        votes += abs((camera.heading_deg - prior.heading_deg + 180) % 360 - 180) < config.heading_fits_deg
    if prior.height and prior.focal_length:
        scale = camera.span / camera.size[0] / (prior.height / prior.focal_length)
        votes += config.scale_fits[0] < scale < config.scale_fits[1]
    return config.prior_bonus * votes


def _tighten(correlator: Correlator, camera: Camera, fov_deg: float | None) -> Alignment:
    config = correlator.config
    for side in config.screening_sides:
        alignment = align(correlator, camera, side, fov_deg)
        camera = alignment.camera
    return alignment if alignment.agreement < config.hopeless else align(correlator, camera, config.final_side, fov_deg)


def _alike(first: Camera, second: Camera, config: MatchConfig) -> bool:
    apart = np.linalg.norm(footprint(first, COMPARED_SPANS) - footprint(second, COMPARED_SPANS), axis=1)
    return bool(apart.mean() < config.same_pose_spans * first.span)


def _distinct(found: list[Alignment], config: MatchConfig) -> list[Alignment]:
    """The best few, without repeats and without those that stand no chance against the first."""
    kept: list[Alignment] = []
    for alignment in sorted(found, key=lambda alignment: -alignment.agreement):
        outclassed = kept and kept[0].agreement >= config.convincing and alignment.agreement < kept[0].agreement / 2
        if not outclassed and not any(_alike(alignment.camera, other.camera, config) for other in kept):
            kept.append(alignment)
    return kept[: config.most_kept]
