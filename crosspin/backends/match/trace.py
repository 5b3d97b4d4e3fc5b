"""Placing a traced polygon. It is taken to be level, so what is unknown is its height, which sets its size.

Matching each corner on its own would put a roof's corners on the ground behind them, which is most of what is around.
"""

import cv2
import numpy as np

from crosspin.backends.match.align import Alignment
from crosspin.backends.match.correlation import Correlator, find_peaks
from crosspin.backends.match.frames import frame_around, to_ground
from crosspin.backends.match.refine import log_prior, plane_covariance
from crosspin.geo.camera import Camera
from crosspin.geo.surface import Level
from crosspin.geo.transforms import apply, bounds
from crosspin.nets.refiner import SHARPNESS, STRIDE

MARGIN_CELLS = 3  # Of a frame around the polygon.


def place_polygon(
    correlator: Correlator, alignment: Alignment, corners: np.ndarray, inside: np.ndarray, place: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The corners and the pixel `inside` in the plane. `place` is where that pixel was found as a click."""
    camera, config = alignment.camera, correlator.config
    least, most, step = config.trace_scales
    scales = np.exp(step * np.arange(np.ceil(np.log(least) / step), np.log(most) / step))
    on_plane = to_ground(camera, inside)
    covariance = plane_covariance(alignment, on_plane, config)
    extent = np.ptp(to_ground(camera, corners), axis=0)
    pixel = max(
        np.sqrt(extent.prod()) / config.trace_side,
        extent.max() / config.trace_side / 2,
        correlator.finest_pixel(camera),
    )

    cameras, scores = [], []
    for height in (1 - scales) * camera.position[2]:
        raised = camera.to_world(inside, Level(height))[:2]
        # Lowering the camera makes that level its ground.
        lowered, score = _shift_to_fit(correlator, camera.moved(place - raised, -height), corners, pixel)
        found = to_ground(lowered, inside)
        # Its height explains where it was found, and without evidence a shape lies on the fitted plane.
        doubt = (alignment.misfit**2 + (STRIDE * pixel / 2) ** 2) * np.eye(2)
        score += log_prior(found - raised, doubt, config) + log_prior(raised - on_plane, covariance, config)
        cameras.append(lowered)
        scores.append(score)
    best = cameras[int(np.argmax(scores))]
    return to_ground(best, corners), to_ground(best, inside)


def _shift_to_fit(correlator: Correlator, camera: Camera, corners: np.ndarray, pixel: float) -> tuple[Camera, float]:
    """The camera, moved a little so that the polygon's part of the photo fits the map best, and how well."""
    config, outline = correlator.config, to_ground(camera, corners)
    box = bounds(outline)
    cells = np.ceil((box[2:] - box[:2]) / pixel / STRIDE).astype(int) + 2 * MARGIN_CELLS
    frame = frame_around((box[:2] + box[2:]) / 2, 0, pixel, cells * STRIDE)
    cosines, usable = (values.numpy() for values in correlator.cosines(camera, frame, config.trace_reach_cells))
    mask = np.zeros(frame.size[::-1], np.uint8)
    cv2.fillPoly(mask, [np.round(apply(np.linalg.inv(frame.to_plane), outline) - 0.5).astype(np.int32)], 1)
    weights = (mask.reshape(cells[1], STRIDE, cells[0], STRIDE).max((1, 3)) * usable).astype(np.float32)
    if not weights.any():
        return camera, 0.0
    likeness = np.tensordot(weights / weights.sum(), cosines)  # (shifts down, shifts across)
    shift = find_peaks(likeness[None])[0] * STRIDE * pixel
    return camera.moved(shift), float(min(weights.sum(), config.trace_cells_trusted) * SHARPNESS * likeness.max())
