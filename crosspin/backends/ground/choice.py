"""Which of the map's segments is the clicked object."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from crosspin.backends.ground.ray import Sighting
from crosspin.backends.ground.terrain import Terrain
from crosspin.backends.ground.top_view import CELL_M
from crosspin.geo.lens import bearing_of, wrap
from crosspin.geo.transforms import size_of
from crosspin.nets.kinds import Kind
from crosspin.nets.reader import COVERS

PROMPTS = 3
INSIDE_M = 2.0  # A ray ends on an object's near side, and a prompt must be on its top.
USUAL_AREAS_M2 = {Kind.TREE: (60, 1.0), Kind.BUILDING: (350, 1.5)}  # The median, and the spread of the logarithm.
# From (points, 2) places to masks on the terrain's grid, and a score for each.
Segment = Callable[[np.ndarray], list[tuple[np.ndarray, float]]]


@dataclass(frozen=True)
class Choice:
    outline: np.ndarray  # In the terrain's metres.
    point: np.ndarray
    mass: float  # Of the belief about the clicked point.
    merit: float


def belief_map(terrain: Terrain, places: np.ndarray, odds: np.ndarray) -> np.ndarray:
    columns, rows = size_of(terrain.cover)
    x, y = np.moveaxis(places // CELL_M, -1, 0).astype(int)
    on_map = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    belief = np.bincount((y * columns + x)[on_map], odds[on_map], rows * columns).reshape(rows, columns)
    return cv2.GaussianBlur(belief.astype(np.float32), (0, 0), 1.0 / CELL_M)


def peaks(belief: np.ndarray, count: int) -> np.ndarray:
    """In metres, best first."""
    left, found = cv2.GaussianBlur(belief, (0, 0), 1.5 / CELL_M), []
    for _ in range(count):
        found.append(cv2.minMaxLoc(left)[3])
        cv2.circle(left, found[-1], round(6 / CELL_M), 0, cv2.FILLED)
    return (np.array(found) + 0.5) * CELL_M


def choose_objects(
    terrain: Terrain, belief: np.ndarray, seen: Sighting, camera: np.ndarray, segment: Segment | None
) -> list[Choice]:
    """Distinct objects, best first."""
    cover = terrain.cover[..., COVERS.index(seen.kind)]
    found = peaks(belief, PROMPTS)
    prompts = found + INSIDE_M * (found - camera) / (np.linalg.norm(found - camera, axis=1, keepdims=True) + 1e-6)
    _, patches = cv2.connectedComponents(np.asarray(cover > 0.5, np.uint8))
    cells = np.clip(prompts // CELL_M, 0, size_of(cover) - 1).astype(int)
    masks = [(patches == number, 0.3) for number in set(patches[cells[:, 1], cells[:, 0]]) if number]
    masks += segment(prompts) if segment else []
    weighed = (_weigh(mask, score, cover, belief, seen, camera, terrain.scale_known) for mask, score in masks)
    choices: list[Choice] = []
    for choice in sorted(filter(None, weighed), key=lambda choice: -choice.merit):
        if all(
            cv2.pointPolygonTest(np.asarray(kept.outline, np.float32), tuple(choice.point), True) < -1
            for kept in choices
        ):
            choices.append(choice)
    return choices


def _weigh(
    mask: np.ndarray,
    score: float,
    cover: np.ndarray,
    belief: np.ndarray,
    seen: Sighting,
    camera: np.ndarray,
    scaled: bool,
) -> Choice | None:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours or (area := cv2.contourArea(contour := max(contours, key=cv2.contourArea))) < 8:
        return None
    left, top, width, height = cv2.boundingRect(contour)
    margin = round(INSIDE_M / CELL_M)
    left, top = max(left - margin, 0), max(top - margin, 0)
    part = np.s_[top : top + height + 2 * margin, left : left + width + 2 * margin]
    inside = cv2.fillPoly(np.zeros(cover[part].shape, np.uint8), [contour - (left, top)], 1)
    near = cv2.dilate(inside, np.ones((2 * margin - 1,) * 2)) > 0
    held = belief[part] * near
    if (mass := float(held.sum())) < 1e-6:
        return None
    depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    rows, columns = np.nonzero(depth >= min(margin, 0.7 * depth.max()))
    inner = (np.stack([columns + left, rows + top], 1) + 0.5) * CELL_M
    hit = peaks(held, 1)[0] + np.array([left, top]) * CELL_M
    point = inner[np.linalg.norm(inner - hit, axis=1).argmin()]
    outline = (cv2.approxPolyDP(contour, 0.6, closed=True)[:, 0] + 0.5) * CELL_M

    purity, ring = float(cover[part][inside > 0].mean()), cover[part][near & (inside == 0)]
    median, spread = USUAL_AREAS_M2[seen.kind]
    odd_size = math.log(area * CELL_M**2 / median) / (spread + (not scaled))
    merit = 1.5 * math.log(mass * (purity + 0.05) * (score + 0.05)) - odd_size**2 / 2
    merit += 0.6 * _width_fit(outline, hit, seen, camera) - 1.5 * (float(ring.mean()) if ring.size else 0)
    return Choice(outline, point, mass, merit) if len(outline) > 2 else None


def _width_fit(outline: np.ndarray, hit: np.ndarray, seen: Sighting, camera: np.ndarray) -> float:
    """Neighbours of one kind merge in the photo and others hide a part, so neither misfit is taken very hard."""
    turns = wrap(bearing_of(outline - camera) - bearing_of(hit - camera))
    shown = sum(seen.sides)
    if not math.isfinite(shown):
        return -0.7 * max(
            0.0, math.log((sum(side for side in seen.sides if side < math.inf) + 0.3) / (np.ptp(turns) + 0.02))
        )
    ratio = math.log((np.ptp(turns) + 0.05) / (shown + 0.05))
    return -min(abs(ratio), 1.5)
