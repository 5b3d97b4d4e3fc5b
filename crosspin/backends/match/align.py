"""Tightening and verifying a pose: do blocks of the rectified photo, each on its own, find the same place?"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch.nn.functional as F

from crosspin.backends.match.correlation import Correlator, find_peaks
from crosspin.backends.match.frames import frame_over, to_ground, to_photo, view_extent
from crosspin.backends.match.pose import Matches, fit_camera
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply
from crosspin.nets.refiner import STRIDE

FEWEST_INLIERS, MOST_DRAWS = 4, 500


@dataclass(frozen=True)
class Alignment:
    camera: Camera
    matches: np.ndarray  # (count, 2, 2): the photo pixel and ground point of each block that agrees.
    agreement: float  # The share of blocks that agree, held down where there are few.
    misfit: float  # The typical distance of a block from the camera's plane, in ground units.


def align(correlator: Correlator, camera: Camera, side: int, fov_deg: float | None) -> Alignment:
    """One round, in a frame of about `side` squared pixels."""
    config, block = correlator.config, correlator.config.block_cells
    breadth = np.sqrt(view_extent(camera, config.useful_spans)[1].prod())
    side = min(side, max(breadth / correlator.finest_pixel(camera), config.least_side))
    frame = frame_over(camera, config.useful_spans, side, block * STRIDE)
    cosines, usable = correlator.cosines(camera, frame, config.block_reach_cells)
    surfaces = F.avg_pool2d(cosines.flatten(2).movedim(-1, 0) * usable, block).movedim(0, -1)
    kept = F.avg_pool2d(usable[None].float(), block)[0].numpy() > config.block_coverage
    unmatched = Alignment(camera, np.empty((0, 2, 2)), 0.0, camera.span)
    if kept.sum() < config.fewest_blocks:
        return unmatched

    starts = (np.argwhere(kept)[:, ::-1] + 0.5) * block * STRIDE
    ends = starts + STRIDE * find_peaks(surfaces.numpy()[kept].reshape(-1, *cosines.shape[2:]))
    _, inliers = cv2.estimateAffine2D(
        starts, ends, method=cv2.USAC_MAGSAC, ransacReprojThreshold=config.inlier_cells * STRIDE, maxIters=MOST_DRAWS
    )
    if inliers is None or inliers.sum() < FEWEST_INLIERS:
        return unmatched
    matches = Matches(to_photo(camera, apply(frame.to_plane, starts)), apply(frame.to_plane, ends), np.ones(len(ends)))
    cell = STRIDE * frame.pixel_size
    camera = fit_camera(camera, matches[inliers.ravel() > 0], cell, fov_deg, config)
    camera = fit_camera(camera, matches, cell / 2, fov_deg, config)

    misses = np.linalg.norm(to_ground(camera, matches.pixels) - matches.places, axis=1)
    agree, near = misses < max(cell, config.agree_share * breadth), misses[misses < config.near_cells * cell]
    misfit = float(np.median(near)) if len(near) else camera.span
    agreement = float(agree.sum() / (len(agree) + config.phantom_blocks))
    return Alignment(camera, np.stack([matches.pixels, matches.places], 1)[agree], agreement, misfit)
