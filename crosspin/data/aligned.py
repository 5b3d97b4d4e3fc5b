"""The refiner's training pairs: a piece of map, and a drone view of it that is rectified roughly."""

import cv2
import numpy as np

from crosspin.data.appearance import vary_appearance
from crosspin.data.imagery import Source, choose_source
from crosspin.data.render import render_view
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply, resize, scaling, warp

SIDE = 96
CANVAS = 192  # Room for the pair to be turned and shifted.


def draw_aligned_pair(sources: list[Source], random: np.random.Generator, stride: int) -> dict[str, np.ndarray]:
    """`reference`, `photos`, and `matches`: where each cell of the photo is on the reference, or NaN."""
    sites = choose_source(sources, random).sites
    site = sites[random.integers(len(sites))]
    side = min(int(CANVAS * np.exp(random.uniform(np.log(0.4), np.log(3.5)))), site.size.min())
    x, y = random.integers(0, site.size - side + 1)
    dates = random.permutation(len(site.dates))[[0, -1]]
    old, new = (resize(site.dates[date][y : y + side, x : x + side], (CANVAS, CANVAS)) for date in dates)
    heights = site.heights_m
    if heights is not None:
        heights = cv2.resize(
            heights[y : y + side, x : x + side], (CANVAS, CANVAS), interpolation=cv2.INTER_NEAREST_EXACT
        )
    if random.random() < 0.4:
        old = resize(resize(old, np.full(2, CANVAS / random.uniform(1.2, 3))), (CANVAS, CANVAS))

    centre = CANVAS / 2
    from_reference = Camera((centre, centre), SIDE, random.uniform(0, 360), 0, 50, (SIDE, SIDE)).homography()
    from_reference = scaling((random.choice([-1, 1]), 1), SIDE / 2) @ scaling(1, -SIDE / 2) @ from_reference
    misfit = np.eye(3)
    misfit[:2, :2] += random.normal(0, 0.1, (2, 2)) * random.uniform(0, 1.3)
    # Shifts are wide and even, or the network would learn that a thing is where it was, and confirm any guess.
    misfit[:2, 2] = random.uniform(-0.35, 0.35, 2) * SIDE
    to_photo = scaling(1, SIDE / 2) @ misfit @ scaling(1, -SIDE / 2) @ from_reference

    camera = Camera((centre, centre), SIDE, random.uniform(0, 360), random.uniform(0, 45), 15, (SIDE, SIDE))
    walls = random.uniform(60, 215) + random.uniform(-20, 20, 3)
    rectify = to_photo @ np.linalg.inv(camera.homography())
    view = render_view(new, heights, site.metres_per_pixel * side / CANVAS, camera, tuple(walls), then=rectify)
    matches = apply(from_reference, resize(view.ground, (SIDE // stride,) * 2))
    matches[(np.abs(matches - SIDE / 2) > SIDE / 2).any(-1)] = np.nan
    return {
        "reference": vary_appearance(warp(old, np.linalg.inv(from_reference), (SIDE, SIDE)), random, 0.8),
        "photos": vary_appearance(view.picture, random, 1.3 if dates[0] == dates[1] else 0.8),
        "matches": matches.astype(np.float32),
    }
