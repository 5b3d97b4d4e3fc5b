"""From a photo and an encoded map to registered poses, doing only as much work as it takes to be sure."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.frames import footprint
from crosspin.backends.match.pose import first_camera, fit_camera
from crosspin.backends.match.register import Registration, register
from crosspin.backends.match.search import Likelihood
from crosspin.backends.match.weigh import weigh
from crosspin.backends.prior import Prior
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply, resize, whole_cells
from crosspin.nets.descriptor import Descriptor
from crosspin.nets.dinov2 import PATCH, shared_dinov2

# The photo's scale is unknown, so it is tried at these sizes: side in pixels, and how many quarter turns are averaged.
PHOTO_SIZES = ((224, 4), (126, 4), (336, 2))
TRIED_PER_SIZE = 4
SCREENING_SIDES, FINAL_SIDE = (144, 192), 288
# Shares of agreeing blocks: one ends the search, and below the other a pose is not worth finishing.
CONVINCING, HOPELESS = 0.4, 0.14
# Towns and fields repeat themselves, so even after a convincing pose, those that score this well are checked.
RIVAL_SHARE = 0.7
MOST_KEPT = 5


@dataclass(frozen=True)
class DescribedMap:
    descriptors: Tensor  # (width, rows, columns), unit vectors.
    valid: Tensor
    to_plane: np.ndarray  # From cells.


@dataclass(frozen=True)
class Candidate:
    registration: Registration
    merit: float


@dataclass(frozen=True)
class _Start:
    """A pose from the search, before it is tightened."""

    camera: Camera
    matches: tuple[np.ndarray, np.ndarray, np.ndarray]  # Photo pixels, ground points, weights.
    score: float


def find_candidates(
    descriptor: Descriptor, described: DescribedMap, correlator: Correlator, prior: Prior
) -> tuple[list[Candidate], np.ndarray]:
    """Distinct poses, best first, and a heat map of where the photo's cells point."""
    width, height = correlator.photo.size.tolist()
    fov_deg = prior.focal_length and math.degrees(2 * math.atan(width / 2 / prior.focal_length))
    cell = float(np.sqrt(np.linalg.det(described.to_plane)))
    found: list[Registration] = []
    heat_maps = []
    for side, turns in _sizes_by_promise(prior, np.sqrt(width * height), cell):
        size = whole_cells((width, height), side, PATCH)
        picture = resize(correlator.photo.at_least(size[0]), size)
        likelihood = Likelihood(_describe(descriptor, picture, turns), described.descriptors, described.valid)
        heat_maps.append(likelihood.heat_map())

        starts = []
        for proposal in likelihood.propose():
            points = proposal.photo_points * PATCH * (width, height) / size
            matches = points, apply(described.to_plane, proposal.map_points), proposal.weights
            starts.append(_Start(first_camera(*matches, (width, height)), matches, proposal.score))
        starts.sort(key=lambda start: -start.score - _fits_prior(start.camera, prior))
        tightened = _try_starts(correlator, [start for start in starts if start.camera.span > cell], cell, fov_deg)
        found += [registration for registration in tightened if registration.camera.span > cell]
        if any(registration.agreement >= CONVINCING for registration in found):
            break

    candidates = [Candidate(kept, weigh(descriptor, correlator, kept)) for kept in _distinct(found)]
    candidates.sort(key=lambda candidate: -candidate.merit - _fits_prior(candidate.registration.camera, prior))
    return candidates, np.mean(heat_maps, 0)


def _try_starts(correlator: Correlator, starts: list[_Start], cell: float, fov_deg: float | None) -> list[Registration]:
    tried: list[Camera] = []
    found: list[Registration] = []
    worth_trying = -math.inf
    for start in starts:
        seen = (*tried, *(registration.camera for registration in found))
        if start.score < worth_trying or any(_alike(start.camera, camera) for camera in seen):
            continue
        tried.append(start.camera)
        found.append(_tighten(correlator, fit_camera(start.camera, *start.matches, cell / 2, fov_deg), fov_deg))
        if found[-1].agreement >= CONVINCING:
            worth_trying = max(worth_trying, RIVAL_SHARE * start.score)
        if len(found) >= TRIED_PER_SIZE + (worth_trying > -math.inf):
            break
    return found


def _sizes_by_promise(prior: Prior, photo_side: float, cell: float) -> list[tuple[int, int]]:
    """With a known height and lens, first the size nearest the scale that the descriptor knows best."""
    if not (prior.height and prior.focal_length):
        return list(PHOTO_SIZES)
    best = 1.4 * PATCH * photo_side * prior.height / prior.focal_length / cell
    return sorted(PHOTO_SIZES, key=lambda size: abs(math.log(size[0] / best)))


def _describe(descriptor: Descriptor, picture: np.ndarray, turns: int) -> Tensor:
    """The mean over quarter turns, since the frozen backbone sees a turned picture differently."""
    backbone = shared_dinov2(descriptor.project.weight.device)
    described = []
    for quarters in range(turns // 2):
        turned = np.rot90(picture, quarters)
        upright, inverted = descriptor(backbone(np.stack([turned, np.rot90(turned, 2)])).float())
        described.append((upright + inverted.flip(1, 2)).rot90(-quarters, (1, 2)))
    return torch.stack(described).mean(0)


def _fits_prior(camera: Camera, prior: Prior) -> float:
    """A bonus that brings a pose forward in the queue. It rules nothing out, and is no part of verifying."""
    fits = []
    if prior.position is not None:
        fits.append(2 * (math.dist(camera.target, prior.position) < 0.75 * camera.span))
    if prior.heading_deg is not None:
        fits.append(abs((camera.heading_deg - prior.heading_deg + 180) % 360 - 180) < 25)
    if prior.height and prior.focal_length:
        fits.append(0.75 < camera.span / camera.size[0] / (prior.height / prior.focal_length) < 1.6)
    return 0.3 * sum(fits)


def _tighten(correlator: Correlator, camera: Camera, fov_deg: float | None) -> Registration:
    for side in SCREENING_SIDES:
        registration = register(correlator, camera, side, fov_deg)
        camera = registration.camera
    return registration if registration.agreement < HOPELESS else register(correlator, camera, FINAL_SIDE, fov_deg)


def _alike(first: Camera, second: Camera) -> bool:
    return bool(np.linalg.norm(footprint(first, 0.5) - footprint(second, 0.5), axis=1).mean() < 0.15 * first.span)


def _distinct(found: list[Registration]) -> list[Registration]:
    """The best few, without repeats and without those that stand no chance against the first."""
    kept: list[Registration] = []
    for registration in sorted(found, key=lambda registration: -registration.agreement):
        outclassed = kept and kept[0].agreement >= CONVINCING and registration.agreement < kept[0].agreement / 2
        if not outclassed and not any(_alike(registration.camera, other.camera) for other in kept):
            kept.append(registration)
    return kept[:MOST_KEPT]
