"""Tightening and verifying a pose: do blocks of the rectified photo, each on its own, find the same place?"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch.nn.functional as F

from crosspin.backends.match.correlation import Correlator, find_peaks
from crosspin.backends.match.frames import frame_over, view_extent
from crosspin.backends.match.pose import fit_camera
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply
from crosspin.nets.refiner import STRIDE

BLOCK = 4  # Cells each way.
REACH = 7
# A block agrees within one cell, or within this share of the view: roofs and trees stand off the plane.
AGREE_SHARE = 0.02
FEWEST_BLOCKS = 8
LEAST_SIDE = 160  # Even a small picture is enlarged to this, to have enough blocks.


@dataclass(frozen=True)
class Registration:
    camera: Camera
    matches: np.ndarray  # (count, 2, 2): the photo pixel and ground point of each block that agrees.
    blocks: int  # How many were tried.
    misfit: float  # The typical distance of a block from the camera's plane, in ground units.

    @property
    def agreement(self) -> float:
        """The share of blocks that agree, held down where there are few."""
        return len(self.matches) / (self.blocks + 10)


def register(correlator: Correlator, camera: Camera, side: int, fov_deg: float | None) -> Registration:
    """One round, in a frame of about `side` squared pixels."""
    breadth = np.sqrt(view_extent(camera)[1].prod())
    frame = frame_over(camera, min(side, max(breadth / correlator.finest_pixel(camera), LEAST_SIDE)), BLOCK * STRIDE)
    cosines, usable = correlator.cosines(camera, frame, REACH)
    surfaces = F.avg_pool2d(cosines.flatten(2).movedim(-1, 0) * usable, BLOCK).movedim(0, -1)
    kept = F.avg_pool2d(usable[None].float(), BLOCK)[0].numpy() > 0.6
    unmatched = Registration(camera, np.empty((0, 2, 2)), int(kept.sum()), camera.span)
    if kept.sum() < FEWEST_BLOCKS:
        return unmatched

    starts = (np.argwhere(kept)[:, ::-1] + 0.5) * BLOCK * STRIDE
    ends = starts + STRIDE * find_peaks(surfaces.numpy()[kept].reshape(-1, *cosines.shape[2:]))
    _, inliers = cv2.estimateAffine2D(
        starts, ends, method=cv2.USAC_MAGSAC, ransacReprojThreshold=1.5 * STRIDE, maxIters=500
    )
    if inliers is None or inliers.sum() < 4:
        return unmatched
    photo_points, ground = apply(camera.homography() @ frame.to_plane, starts), apply(frame.to_plane, ends)
    cell, chosen = STRIDE * frame.pixel_size, inliers.ravel() > 0
    camera = fit_camera(camera, photo_points[chosen], ground[chosen], np.ones(chosen.sum()), cell, fov_deg)
    camera = fit_camera(camera, photo_points, ground, np.ones(len(ground)), cell / 2, fov_deg)

    misses = np.linalg.norm(apply(np.linalg.inv(camera.homography()), photo_points) - ground, axis=1)
    agree, near = misses < max(cell, AGREE_SHARE * breadth), misses[misses < 3 * cell]
    misfit = float(np.median(near)) if len(near) else camera.span
    return Registration(camera, np.stack([photo_points, ground], 1)[agree], len(ground), misfit)
