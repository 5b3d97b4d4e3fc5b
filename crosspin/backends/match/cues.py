"""Measurements of a click's masks, from which fitted weights tell the whole object from a part and from open ground."""

import cv2
import numpy as np
import torch

from crosspin.backends.match.cover import BUILDING, ROAD, TREE, Cover
from crosspin.backends.match.segments import AT_POINT, IN_BOX, IN_PHOTO, Masks
from crosspin.geo.transforms import resize
from crosspin.nets.boxes import box_iou
from crosspin.nets.segmenter import MASK_SIDE

# Tuning. The fitted weights hold only for these values: after a change, run `benchmarks/boxes.py` again.
BESIDE_UNITS, BESIDE_PX = 3, 0.75  # A wall's point may lie this far outside its roof, in the plane or else in a mask.
RING_PX = 3  # Around a mask. Around a part of a building there is more building.
BUILT_OF_PEAK, LEAST_BUILT = 0.6, 0.2  # The patch of building at the point ends where the cover falls below either.
SMALL_M2 = 30  # Below it, a thing is ever more likely to be a vehicle.
OVERLAP_DOUBT = 0.1  # A mask that is like none of the photo's keeps this much of its chance.
FAIR_SCORE = 0.5  # Of the segmenter.

MEASURED_ENLARGED = 2  # A small house is only a few pixels of a mask.
SHAPE_CUES = ("in_one_piece", "solidity", "squareness", "elongation", "leaves_frame", "point_depth")

Cues = dict[str, np.ndarray]  # A value for each mask.


def edge_at_point(masks: Masks, index: int, enlarged: int) -> tuple[np.ndarray | None, np.ndarray]:
    """The outer edge of a mask's piece at the point, if it has one, and the mask. It often has specks elsewhere."""
    mask = (resize(masks.logits[index], masks.frame.size * enlarged) > 0).view(np.uint8)
    point = tuple(masks.point * enlarged - 0.5)
    beside = enlarged * max(BESIDE_PX, BESIDE_UNITS / masks.frame.pixel_size)
    edges = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    near = (edge for edge in edges if len(edge) > 2 and cv2.pointPolygonTest(edge, point, True) > -beside)
    return max(near, key=cv2.contourArea, default=None), mask


def measure(masks: Masks, cover: Cover) -> Cues:
    """`area` is in the plane's unit, and is 0 for a mask that has no piece at the point."""
    count = len(masks.scores)
    pieces, boxes = np.zeros((count, MASK_SIDE, MASK_SIDE), np.uint8), np.zeros((count, 4))
    areas, shapes = np.zeros(count), np.zeros((count, len(SHAPE_CUES)))
    for index in range(count):
        edge, mask = edge_at_point(masks, index, MEASURED_ENLARGED)
        if edge is not None:
            cv2.fillPoly(pieces[index], [edge // MEASURED_ENLARGED], 1)
            boxes[index], areas[index] = _box(edge) / MEASURED_ENLARGED, _area(edge) / MEASURED_ENLARGED**2
            shapes[index] = _shape(edge, mask, masks.point * MEASURED_ENLARGED)
    flat = pieces.reshape(count, -1).astype(np.float32)
    cues = dict(zip(SHAPE_CUES, shapes.T, strict=True)) | _size(masks, areas, boxes) | _agreement(masks, flat)
    cues |= _cover(masks, cover, pieces, flat, boxes)
    return {name: np.broadcast_to(values, count).astype(float) for name, values in cues.items()}


def _area(edge: np.ndarray) -> float:
    return cv2.contourArea(edge) + 1


def _box(edge_or_mask: np.ndarray) -> np.ndarray:
    x, y, width, height = cv2.boundingRect(edge_or_mask)
    return np.array([x, y, x + width, y + height], float)


def _iou(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    return box_iou(torch.from_numpy(boxes), torch.from_numpy(box)).numpy()


def _shape(edge: np.ndarray, mask: np.ndarray, point: np.ndarray) -> tuple[float, ...]:
    """`SHAPE_CUES`. Roads and open ground straggle, and run out of the frame."""
    area, box, (length, width) = _area(edge), _box(edge), np.add(cv2.minAreaRect(edge)[1], 0.5)
    return (
        min(1, area / cv2.countNonZero(mask)),
        area / _area(cv2.convexHull(edge)),
        min(1, area / length / width),
        abs(np.log(length / width)),
        box.min() == 0 or box.max() == len(mask),
        np.tanh(cv2.pointPolygonTest(edge, tuple(point - 0.5), True) / np.sqrt(area)),
    )


def _size(masks: Masks, areas: np.ndarray, boxes: np.ndarray) -> Cues:
    in_plane, like_proposal = areas * masks.frame.pixel_size**2, _iou(boxes, masks.proposal)
    sides = boxes[:, 2:] - boxes[:, :2] + 1, masks.proposal[2:] - masks.proposal[:2] + 1
    log_ratio = np.log(sides[0].prod(1) / sides[1].prod()).clip(-3, 3)
    clicked_area = (1 + (_clicked(masks) > 0).sum()) * masks.photo_cell_area
    return {
        "area": in_plane,
        "vehicle_sized": masks.in_metres * np.log(SMALL_M2 / (in_plane + 1)).clip(0, 2),
        "dwarfs_clicked": (np.log((areas + 1) / clicked_area) - 1).clip(0, 3),  # As a road does a car.
        "under_proposal": np.maximum(-log_ratio, 0),
        "over_proposal": np.maximum(log_ratio, 0),
        "like_proposal": like_proposal,
        "like_filled_proposal": like_proposal * max(masks.scores[IN_BOX][0] - FAIR_SCORE, 0),
    }


def _clicked(masks: Masks) -> np.ndarray:
    """The logits of the photo's best mask, which says what was clicked."""
    return masks.photo_logits[masks.scores[IN_PHOTO].argmax()]


def _agreement(masks: Masks, flat: np.ndarray) -> Cues:
    """Masks are compared only where the photo shows the ground."""
    seen, scores, order = flat * masks.covered.ravel(), masks.scores, np.arange(len(flat))
    shared, areas = seen @ seen.T, seen.sum(1)
    overlaps = np.maximum(shared / (areas[:, None] + areas - shared + 1), np.eye(len(flat)))
    like_photo, like_map = ((overlaps * scores)[:, group].max(1) for group in (IN_PHOTO, AT_POINT))
    from_photo, best = np.isin(order, order[IN_PHOTO]), order[IN_PHOTO][scores[IN_PHOTO].argmax()]
    undraped = np.concatenate([masks.logits[: IN_PHOTO.start], masks.photo_logits])
    stability = (undraped > 1).sum((1, 2)) / ((undraped > -1).sum((1, 2)) + 1)
    agreement, clicked = np.sqrt(scores * np.where(from_photo, like_map, like_photo)), _clicked(masks) > 0
    return {
        "from_box": np.isin(order, order[IN_BOX]),
        "from_photo": from_photo,
        "stability": stability,
        "share_of_photo": areas / (masks.covered.sum() + 1),
        "like_photo": np.log(like_photo + OVERLAP_DOUBT),
        "like_map": like_map,
        "agreement": agreement,
        "best_agreement": (overlaps * np.sqrt(np.outer(scores, scores)))[AT_POINT, IN_PHOTO].max(),
        "like_clicked": overlaps[:, best] * scores[best] * stability[best],
        "clicked_stability": stability[best],
        "clicked_leaves_photo": np.asarray(clicked[[0, -1]].any() or clicked[:, [0, -1]].any()),
    }


def _cover(masks: Masks, cover: Cover, pieces: np.ndarray, flat: np.ndarray, boxes: np.ndarray) -> Cues:
    built, areas = cover.map[..., BUILDING].clip(0, 1), flat.sum(1)
    square = np.ones((2 * RING_PX + 1,) * 2, np.uint8)
    rings = np.stack([cv2.dilate(piece, square) - piece for piece in pieces]).reshape(flat.shape).astype(np.float32)
    inside, around = (
        parts @ cover.map.reshape(flat.shape[1], -1) / np.maximum(parts.sum(1, keepdims=True), 1)
        for parts in (flat, rings)
    )
    patch, peak = _built_patch(built, masks.point)
    left, top, right, bottom = masks.proposal.round().clip(0, MASK_SIDE).astype(int)
    proposed = np.zeros_like(built)
    proposed[top:bottom, left:right] = built[top:bottom, left:right]

    def overlap(shares: np.ndarray) -> np.ndarray:
        shared = flat @ shares.ravel()
        return shared / (areas + shares.sum() - shared + 1)

    clicked = cover.photo[_clicked(masks) >= min(0, _clicked(masks).max())].mean(0)
    return {
        "building": inside[:, BUILDING],
        "tree": inside[:, TREE],
        "building_around": around[:, BUILDING],
        "like_built_patch": peak * overlap(patch),
        "like_built_box": peak * _iou(boxes, _box(patch)),
        "like_built_in_proposal": overlap(proposed),
        "like_confirmed_proposal": _iou(boxes, masks.proposal) * _iou(_box(patch), masks.proposal),
        "clicked_building": clicked[BUILDING],
        "clicked_tree": clicked[TREE],
        "clicked_road": clicked[ROAD],
    }


def _built_patch(built: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, float]:
    """The patch of building at the point, and how surely there is one."""
    column, row = point.astype(int)
    near = np.s_[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
    peak = float(built[near].max())
    patches = built > max(BUILT_OF_PEAK * peak, LEAST_BUILT)
    patches[near] = True
    numbers = cv2.connectedComponents(patches.view(np.uint8), connectivity=4)[1]
    return (numbers == numbers[row, column]).view(np.uint8), peak
