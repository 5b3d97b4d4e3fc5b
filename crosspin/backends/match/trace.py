"""Placing a traced polygon. It is taken to be level, so what is unknown is its height, which sets its size.

Matching each corner on its own would put a roof's corners on the ground behind them, which is most of what is around.
"""

import math
from dataclasses import dataclass
from operator import attrgetter

import cv2
import numpy as np

from crosspin.backends.match.adjust import student
from crosspin.backends.match.align import Alignment
from crosspin.backends.match.correlation import Correlator, find_peaks
from crosspin.backends.match.frames import frame_around, span_at, to_ground
from crosspin.backends.match.refine import PlacedClick
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply, bounds
from crosspin.nets.refiner import SHARPNESS, STRIDE

MARGIN_CELLS = 3  # Of a frame around the polygon.


@dataclass(frozen=True)
class _Attempt:
    score: float
    log_scale: float
    camera: Camera


def place_polygon(
    correlator: Correlator, alignment: Alignment, corners: np.ndarray, inside: np.ndarray, placed: PlacedClick
) -> tuple[np.ndarray, np.ndarray]:
    """The corners and the pixel `inside` in the plane. `placed` is where that pixel was found as a click."""
    pose, config, place = alignment.pose, correlator.config, placed.point
    camera = pose.camera.moved(rise=-pose.to_world(inside)[2])
    on_plane, extent = to_ground(camera, inside), np.ptp(to_ground(camera, corners), axis=0)
    side = max(np.sqrt(extent.prod()), extent.max() / 2)
    pixel = max(side / config.trace_side, correlator.finest_pixel(span := span_at(camera, np.append(on_plane, 0))))
    misfit = math.hypot(alignment.misfit, STRIDE * pixel / 2)
    relief = math.hypot(
        misfit, config.relief_spans * span * math.dist(on_plane, camera.position[:2]) / camera.position[2]
    )

    def lowered(log_scale: float) -> Camera:
        """So that the level at which the shape has this size is its ground."""
        return camera.moved(rise=np.expm1(log_scale) * camera.position[2])

    def attempt(log_scale: float, start: np.ndarray | None = None) -> _Attempt:
        level = lowered(log_scale)
        expected = to_ground(level, inside)
        fitted, score = _shift_to_fit(
            correlator, level if start is None else level.moved(start - expected), corners, pixel
        )
        # Its height should explain where it is found, and without evidence it lies on the fitted plane.
        deviations = math.dist(to_ground(fitted, inside), expected) / misfit, math.dist(expected, on_plane) / relief
        prior = np.log(student(np.square(deviations), config.freedom)).sum()
        return _Attempt(score + float(prior), log_scale, fitted)

    least, most, step = config.trace_scales
    log_scales = step * np.arange(np.ceil(np.log(least) / step), np.log(most) / step)
    # Where the plane itself is off, no height leads to the place, but the click has found it.
    explained = min(log_scales, key=lambda log_scale: math.dist(to_ground(lowered(log_scale), inside), place))
    best = max([*map(attempt, log_scales), attempt(explained, place)], key=attrgetter("score"))
    # Scores are comparable to a fraction of a step only once each attempt starts on its place.
    best = attempt(best.log_scale, to_ground(best.camera, inside))
    for finer in (step, step / 2, step / 4):
        near = (attempt(best.log_scale + sign * finer, to_ground(best.camera, inside)) for sign in (-1, 1))
        best = max([best, *near], key=attrgetter("score"))
    return to_ground(best.camera, corners), to_ground(best.camera, inside)


def _shift_to_fit(correlator: Correlator, camera: Camera, corners: np.ndarray, pixel: float) -> tuple[Camera, float]:
    """The camera, moved a little so that the polygon's part of the photo fits the map best, and how well."""
    config, outline = correlator.config, to_ground(camera, corners)
    box = bounds(outline)
    cells = np.ceil((box[2:] - box[:2]) / pixel / STRIDE).astype(int) + 2 * MARGIN_CELLS
    frame = frame_around((box[:2] + box[2:]) / 2, 0, pixel, cells * STRIDE)
    compared = correlator.compare(camera, frame, config.trace_reach_cells)
    cosines, usable = compared.cosines.numpy(), compared.usable.numpy()
    mask = np.zeros(frame.size[::-1], np.uint8)
    cv2.fillPoly(mask, [np.round(apply(np.linalg.inv(frame.to_plane), outline) - 0.5).astype(np.int32)], 1)
    weights = (mask.reshape(cells[1], STRIDE, cells[0], STRIDE).max((1, 3)) * usable).astype(np.float32)
    if not weights.any():
        return camera, 0.0
    likeness = np.tensordot(weights / weights.sum(), cosines)  # (shifts down, shifts across)
    shift = find_peaks(likeness[None])[0] * STRIDE * pixel
    return camera.moved(shift), float(min(weights.sum(), config.trace_cells_trusted) * SHARPNESS * likeness.max())
