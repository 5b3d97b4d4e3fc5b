"""The refiner's training pairs: a piece of map, and a drone view of it that is rectified roughly."""

import cv2
import numpy as np

from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply, pixel_centres, resize, sample, scaling, warp
from crosspin.training.data.appearance import smooth_noise, vary_appearance
from crosspin.training.data.imagery import Site, Source, choose_source
from crosspin.training.data.render import render_view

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
    metres_per_pixel = site.metres_per_pixel * side / CANVAS
    heights = _heights(site, np.s_[y : y + side, x : x + side], new, random)
    old, new = (
        _cast_shadows(_maybe_coarser(picture, random), heights / metres_per_pixel, random) for picture in (old, new)
    )

    centre = CANVAS / 2
    from_reference = Camera.aimed((centre, centre), SIDE, random.uniform(0, 360), 0, 50, (SIDE, SIDE)).homography()
    from_reference = scaling((random.choice([-1, 1]), 1), SIDE / 2) @ scaling(1, -SIDE / 2) @ from_reference
    misfit = np.eye(3)
    misfit[:2, :2] += random.normal(0, 0.1, (2, 2)) * random.uniform(0, 1.3)
    # Shifts are wide and even, or the network would learn that a thing is where it was, and confirm any guess.
    misfit[:2, 2] = random.uniform(-0.35, 0.35, 2) * SIDE
    to_photo = scaling(1, SIDE / 2) @ misfit @ scaling(1, -SIDE / 2) @ from_reference

    camera = Camera.aimed((centre, centre), SIDE, random.uniform(0, 360), random.uniform(0, 45), 15, (SIDE, SIDE))
    walls = random.uniform(60, 215) + random.uniform(-20, 20, 3)
    rectify = to_photo @ np.linalg.inv(camera.homography())
    view = render_view(new, heights, metres_per_pixel, camera, tuple(walls), layers=8, then=rectify)
    uneven = pixel_centres((SIDE, SIDE)) + smooth_noise(random, 4, (SIDE, SIDE), 2) * random.uniform(0, 2.5)
    matches = apply(from_reference, resize(sample(view.ground, uneven), (SIDE // stride,) * 2))
    matches[(np.abs(matches - SIDE / 2) > SIDE / 2).any(-1)] = np.nan
    return {
        "reference": vary_appearance(warp(old, np.linalg.inv(from_reference), (SIDE, SIDE)), random, 0.8),
        "photos": vary_appearance(sample(view.picture, uneven), random, 1.3 if dates[0] == dates[1] else 0.8),
        "matches": matches.astype(np.float32),
    }


def _heights(site: Site, crop: tuple[slice, slice], picture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """In metres, and often taller than the real ones. Without labels, bright or dark blobs stand for buildings."""
    if site.heights_m is not None:
        known = cv2.resize(site.heights_m[crop], (CANVAS, CANVAS), interpolation=cv2.INTER_NEAREST_EXACT)
        return known * np.float32(random.uniform(1, 3))
    grey = cv2.GaussianBlur(picture.mean(-1, dtype=np.float32), (0, 0), 3) * random.choice([-1, 1])
    return (grey > np.quantile(grey, random.uniform(0.7, 1))) * np.float32(random.uniform(1, 12))


def _maybe_coarser(picture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if random.random() < 0.6:
        return picture
    return resize(resize(picture, np.full(2, CANVAS / random.uniform(1.2, 3))), (CANVAS, CANVAS))


def _cast_shadows(picture: np.ndarray, heights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """`heights` is in pixels."""
    if random.random() < 0.5:
        return picture
    towards_sun, shaded = random.normal(0, 0.6, 2), np.zeros(heights.shape, bool)
    for level in np.linspace(0, min(heights.max(), 40), 7)[1:]:
        shaded |= np.roll(heights, (level * towards_sun).astype(int), (0, 1)) >= heights + level * 0.99
    return np.where(shaded[..., None], picture * np.float32(random.uniform(0.3, 0.7)), picture).astype(np.uint8)
