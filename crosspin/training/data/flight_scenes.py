"""Drone scenes through a pilot's wide lens, over hills and towers and in another season."""

from itertools import count

import numpy as np
from scipy import ndimage

from crosspin.geo.transforms import pixel_centres, resize, sample
from crosspin.training.data.flights import Region, draw_region, draw_shot
from crosspin.training.data.imagery import Source
from crosspin.training.data.pieces import (
    CELL,
    REFERENCE_SIDE,
    SMALLEST_OBJECT,
    Scene,
    choose_clicks,
    join_views,
    log_uniform,
    reorient,
)
from crosspin.training.data.scenes import VIEWS

KINDS = ("oblique", "low", "nadir", "oblique", "low", "oblique", "low", "nadir", "fisheye", "horizon")
PHOTO_SIZE = 19 * CELL, 13 * CELL
RENDER_SIZE = 3 * PHOTO_SIZE[0] // 2, 3 * PHOTO_SIZE[1] // 2  # Against aliasing.
REGION_SIDES_M = (260, 440)
TOWERS_SHARE, LEAST_ON_MAP = 0.25, 0.25
PATIENCE = 40  # After so many shots, the region is too small to be choosy.


def draw_flight_scene(sources: list[Source], random: np.random.Generator) -> Scene:
    """With the same arrays as `draw_scene`."""
    region = draw_region(sources, random, random.random() < TOWERS_SHARE, side_m=log_uniform(random, *REGION_SIDES_M))
    scale = REFERENCE_SIDE / len(region.map)
    boxes = _boxes(region) * scale
    boxes[~(boxes[:, 2:] - boxes[:, :2] >= SMALLEST_OBJECT).all(1)] = np.nan
    numbers, views = region.objects.astype(np.float32), list[Scene]()  # OpenCV cannot sample 32-bit integers.
    tries = count()
    while len(views) < VIEWS:
        shot = draw_shot(region, random.choice(KINDS), random, size=RENDER_SIZE)
        places, stride = shot.places * scale, CELL * RENDER_SIZE[0] // PHOTO_SIZE[0]
        matches = places[stride // 2 :: stride, stride // 2 :: stride].astype(np.float32)
        if np.isfinite(matches).mean() > LEAST_ON_MAP * (next(tries) < PATIENCE):
            seen = sample(numbers, np.nan_to_num(shot.points[1::3, 1::3, :2]), nearest=True).astype(int)
            clicks = choose_clicks(seen, places[1::3, 1::3], boxes, PHOTO_SIZE, random)
            views.append({"photos": resize(shot.picture, PHOTO_SIZE), "matches": matches, **clicks})
    cells = sample(numbers, pixel_centres((REFERENCE_SIDE // CELL,) * 2) * CELL / scale, nearest=True).astype(int)
    whole = {
        "reference": resize(region.map, (REFERENCE_SIDE,) * 2),
        "cell_boxes": boxes[cells].astype(np.float32),
        "metres_per_pixel": np.array([region.landscape.metres_per_pixel / scale]),
    }
    return reorient(join_views(views) | whole, random)


def _boxes(region: Region) -> np.ndarray:
    """Of each object number, where the map shows its roof; NaN for a number that is not used."""
    boxes = np.full((region.objects.max() + 1, 4), np.nan)
    for number, span in enumerate(ndimage.find_objects(region.objects), 1):
        if span:
            height = region.landscape.buildings[span][region.objects[span] == number].mean()
            boxes[number] = np.r_[span[1].start, span[0].start, span[1].stop, span[0].stop] + np.tile(
                height * region.lean, 2
            )
    return boxes
