"""The clicked object's outline: the mask that is likeliest to be all of it, unless it is no object on the map."""

import json
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from crosspin.backends.match.cover import read_cover
from crosspin.backends.match.cues import Cues, edge_at_point, measure
from crosspin.backends.match.segments import Masks, Segments, find_masks
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply
from crosspin.support.bundled import CHECKPOINTS

WEIGHTS_FILE = CHECKPOINTS / "outline.json"  # `benchmarks/boxes.py` fits them.
TRACED_ENLARGED, SIMPLIFIED_PX = 4, 0.7

# Tuning. The fitted weights hold only for these values: after a change, run `benchmarks/boxes.py` again.
SMALLEST_M2 = 12  # A car gets no box even if the map shows one parked there too.
LARGE_AREA = 200  # In the plane's unit. The box head's cells are too coarse for smaller things.
WING_PENALTY = 1.5  # People mean the building, so a large mask loses this for each e-fold under the proposed box.


@dataclass(frozen=True)
class Weights:
    probes: dict[str, np.ndarray]  # Of the cover.
    whole: dict[str, float]  # Of each cue, in a mask's score.
    boxed: dict[str, float]  # Of each cue, in the log odds that the best mask is an object.
    least_log_odds: float


@cache
def stored_weights() -> Weights:
    stored = json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))
    return Weights(**stored | {"probes": {name: np.array(rows, np.float32) for name, rows in stored["probes"].items()}})


def outline_object(segments: Segments, camera: Camera, click: np.ndarray, point: np.ndarray) -> np.ndarray | None:
    """A polygon in the plane, or None if the map shows no such thing. `camera` must put `click` at `point`."""
    masks, weights = find_masks(segments, camera, click, point), stored_weights()
    if masks is None:
        return None
    chosen = choose(measure(masks, read_cover(segments, weights.probes)), weights, masks.in_metres)
    return None if chosen is None else trace(masks, chosen)


def weigh(cues: Cues, weights: dict[str, float]) -> np.ndarray:
    return np.sum([weight * cues[name] for name, weight in weights.items()], 0)


def best_mask(cues: Cues, weights: dict[str, float]) -> int:
    scores = np.where(cues["area"] > 0, weigh(cues, weights), -np.inf)
    if cues["area"][scores.argmax()] > LARGE_AREA:
        scores -= WING_PENALTY * cues["under_proposal"]
    return int(scores.argmax())


def choose(cues: Cues, weights: Weights, in_metres: bool) -> int | None:
    """Only the best mask is judged: if it is a car, the next best is the road."""
    best = best_mask(cues, weights.whole)
    large_enough = cues["area"][best] > (SMALLEST_M2 if in_metres else 0)
    return best if large_enough and weigh(cues, weights.boxed)[best] > weights.least_log_odds else None


def trace(masks: Masks, index: int) -> np.ndarray | None:
    edge, _ = edge_at_point(masks, index, TRACED_ENLARGED)
    if edge is None or len(polygon := cv2.approxPolyDP(edge, SIMPLIFIED_PX, closed=True)) < 3:
        return None
    # An edge runs through the middles of the outermost pixels, so it is stretched to their outer sides.
    start, size = np.reshape(cv2.boundingRect(polygon), (2, 2))
    stretched = start + (polygon[:, 0] - start) * size / np.maximum(size - 1, 1)
    return apply(masks.frame.to_plane, stretched / TRACED_ENLARGED)
