"""The clicked object's outline: the mask on the map that best agrees with a mask in the photo."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.frames import Frame, drape, frame_around, view_extent
from crosspin.backends.window import Tokens
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply, apply_to_box, resize, scaling, size_of
from crosspin.nets.box_head import BoxHead, consensus
from crosspin.nets.boxes import box_iou, cell_centres
from crosspin.nets.dinov2 import PATCH
from crosspin.nets.segmenter import MASK_SIDE, SIDE, shared_segmenter

SIMPLIFIED_PX, BESIDE_PX = 0.7, 2


@dataclass(frozen=True)
class Segments:
    frame: Frame
    map_features: list[Tensor]
    photo_features: list[Tensor]
    proposals: Tensor  # What `BoxHead` makes of the tokens around the frame.
    to_cells: np.ndarray  # From the plane to those tokens.


def encode_segments(correlator: Correlator, camera: Camera, tokens: Tokens, propose: BoxHead) -> Segments:
    config = correlator.config
    centre, extent = view_extent(camera, config.useful_heights)
    pixel = max(
        config.outline_margin * extent.max() / SIDE, correlator.reference.pixel_size / config.outline_most_enlarged
    )
    frame = frame_around(centre, 0, pixel, np.array([SIDE, SIDE]))
    pictures = (
        correlator.reference.read_frame(frame.to_plane, frame.size).picture,
        resize(correlator.photo.at_least(SIDE), frame.size),
    )
    to_cells = np.linalg.inv(tokens.to_plane @ scaling(PATCH))
    around, limit = apply_to_box(to_cells @ frame.to_plane, (0, 0, SIDE, SIDE)), size_of(tokens.valid.cpu().numpy())
    left, top = np.clip(around[:2] - config.context_cells, 0, limit - 1).astype(int)
    right, bottom = np.clip(around[2:] + config.context_cells, (left + 1, top + 1), limit).astype(int)
    proposals = propose(tokens.values[..., top:bottom, left:right].float()).cpu()
    map_features, photo_features = map(shared_segmenter(tokens.values.device).encode, pictures)
    return Segments(frame, map_features, photo_features, proposals, scaling(1, (-left, -top)) @ to_cells)


def outline_object(
    segments: Segments, camera: Camera, click: np.ndarray, point: np.ndarray, config: MatchConfig
) -> np.ndarray | None:
    """A polygon in the plane, or None if the map shows no such thing. `camera` must put `click` at `point`."""
    segmenter, frame = shared_segmenter(segments.map_features[0].device), segments.frame
    prompt = apply(np.linalg.inv(frame.to_plane), point)
    if not ((prompt >= 0) & (prompt < SIDE)).all():
        return None
    map_logits, map_scores = segmenter.masks(segments.map_features, prompt)
    photo_logits, photo_scores = segmenter.masks(segments.photo_features, click * SIDE / camera.size)

    mask_frame = Frame(frame.to_plane @ scaling(SIDE / MASK_SIDE), np.full(2, MASK_SIDE))
    in_photo = np.stack([*(photo_logits > 0), np.ones_like(photo_logits[0])], -1).astype(np.float32)
    warped = drape(in_photo, camera, mask_frame).reshape(-1, 4).T
    seen, covered = warped[:3], warped[3]
    whole = (map_logits > 0).reshape(3, -1)
    mapped = whole * covered
    shared = mapped @ seen.T
    overlap = shared / (mapped.sum(1)[:, None] + seen.sum(1) - shared + 1)
    proposed = _like_proposal(segments, map_logits > 0, point)
    background = (whole.sum(1) > config.background_share * covered.sum()) & (proposed < config.proposed_iou)
    overlap[(overlap < config.least_overlap) | background[:, None]] = 0
    scores = (overlap * np.sqrt(np.outer(map_scores, photo_scores))).max(1) * whole.sum(1) ** config.size_preference
    scores *= proposed + config.proposal_doubt
    if not scores.max() > 0:
        return None
    polygon = _trace(resize(map_logits[scores.argmax()], frame.size) > 0, prompt)
    return None if polygon is None else apply(frame.to_plane, polygon)


def _like_proposal(segments: Segments, masks: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Each mask's overlap with the box that the box head proposes here, which knows a building from its wing."""
    terms, place = segments.proposals, torch.tensor(apply(segments.to_cells, point), dtype=torch.float32)
    nearness = (-2 * (cell_centres(terms) - place).square().sum(-1)).softmax(0).view(1, 1, *terms.shape[-2:])
    to_cells = segments.to_cells @ segments.frame.to_plane @ scaling(SIDE / MASK_SIDE)
    rectangles = np.array([cv2.boundingRect(mask.astype(np.uint8)) for mask in masks])
    boxes = np.array([apply_to_box(to_cells, (x, y, x + width, y + height)) for x, y, width, height in rectangles])
    return box_iou(torch.from_numpy(boxes), consensus(terms, nearness)[1][0]).numpy()


def _trace(mask: np.ndarray, prompt: np.ndarray) -> np.ndarray | None:
    """The outer edge of the piece at the prompt; masks often have stray specks elsewhere."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for contour in sorted(contours, key=cv2.contourArea, reverse=True):
        polygon = cv2.approxPolyDP(contour, SIMPLIFIED_PX, closed=True)
        if len(polygon) >= 3 and cv2.pointPolygonTest(contour, tuple(prompt - 0.5), measureDist=True) > -BESIDE_PX:
            return polygon[:, 0] + 0.5
    return None
