"""Pieces of map with their trees and buildings marked, to learn to read a map from. Doubtful pixels are left out."""

import cv2
import numpy as np

from crosspin.geo.transforms import resize
from crosspin.training.data.appearance import vary_appearance
from crosspin.training.data.imagery import Site, Source, choose_source
from crosspin.training.data.pieces import CELL, LABELS_PER_CELL, Scene, choose_pieces, log_uniform, reorient

SIDE = 252
SPAN_M = (50, 120)
COARSEST_FOR_TREES = 0.7
ROAD_M = 42  # Paving that runs straight for this long is no roof, or seldom.


def draw_cover(sources: list[Source], random: np.random.Generator) -> Scene:
    """`reference`, and `cover`: the shares of tree and of building, NaN where unknown."""
    usable = [Source(source.sites, source.weight / max(1, source.sites[0].metres_per_pixel) ** 4) for source in sources]
    labelled = [source for source in usable if source.sites[0].segment or source.sites[0].buildings_file]
    (piece,) = choose_pieces(choose_source(labelled, random).sites, log_uniform(random, *SPAN_M), random, mosaic=False)
    site = piece.site
    assert site.heights_m is not None
    picture = piece.crop(site.dates[-1])
    labels = _labels(site, picture, piece.crop(site.heights_m) > 0, piece.crop(site.canopy))
    shown = resize(piece.crop(site.dates[piece.date if random.random() < 0.5 else -1]), (SIDE, SIDE))
    cover = cv2.resize(labels, (SIDE // CELL * LABELS_PER_CELL,) * 2, interpolation=cv2.INTER_LINEAR)
    return reorient({"reference": vary_appearance(_recolour(shown, random), random, 0.7), "cover": cover}, random)


def _labels(site: Site, picture: np.ndarray, built: np.ndarray, canopy: np.ndarray) -> np.ndarray:
    def pixels(metres: float) -> int:
        return round(metres / site.metres_per_pixel) | 1

    # The brightest things are mostly grey, which shows the picture's colour cast.
    sparse = site.dates[-1][:: len(site.dates[-1]) // 64, :: len(site.dates[-1]) // 64].reshape(-1, 3)
    cast = np.median(sparse[sparse.mean(1) >= np.percentile(sparse.mean(1), 85)], 0) + 1
    balanced = np.asarray(picture * np.clip(cast.mean() / cast, 0.92, 1.08), np.float32)
    colours = cv2.GaussianBlur(balanced, (0, 0), 0.6 / site.metres_per_pixel)
    light, grey = colours.mean(-1), np.ptp(colours, axis=-1) < 24
    green = (colours[..., 1] - 0.6 * colours[..., 0] - 0.4 * colours[..., 2]) / (light + 8) > 0.06
    fine = picture.mean(-1, dtype=np.float32) + 8
    contrast = np.abs(fine - cv2.medianBlur(np.asarray(fine - 8, np.uint8), pixels(3)) - 8) / fine
    roughness = (
        cv2.medianBlur(np.asarray(np.clip(500 * contrast, 0, 255), np.uint8), pixels(5)) / 500
    )  # An edge is not rough.
    leafy = np.asarray(canopy & green & (roughness > 0.04), np.uint8)
    crown = cv2.morphologyEx(leafy, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (pixels(4),) * 2)) > 0
    no_tree = built | (~green & (light > 65)) | (roughness < 0.022) & (light > 45)
    tree = np.where(crown & ~built, 1, np.where(no_tree, 0, np.nan))
    if site.metres_per_pixel > COARSEST_FOR_TREES:
        tree[~built] = np.nan
    if not site.segment:
        return np.dstack([tree, built]).astype(np.float32)

    paved, road = np.asarray(grey & (light > 50) & (light < 160) & ~built, np.uint8), np.zeros(built.shape, bool)
    half = pixels(ROAD_M) // 2
    for angle in np.radians(np.arange(0, 180, 15)):
        reach = np.rint(half * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        line = cv2.line(np.zeros((2 * half + 1,) * 2, np.uint8), half - reach, half + reach, 1)
        straight = cv2.filter2D(paved.astype(np.float32), -1, line / line.sum(), borderType=cv2.BORDER_CONSTANT) > 0.93
        road |= cv2.dilate(straight.astype(np.uint8), line) > 0
    white = cv2.morphologyEx(np.asarray(grey & (light > 195), np.uint8), cv2.MORPH_OPEN, np.ones((pixels(11),) * 2)) > 0
    return np.dstack([tree, np.where(built | white, 1, np.where(road | green, 0, np.nan))]).astype(np.float32)


def _recolour(picture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Leaves are labelled by being green, but must be known by their shapes too, as many are brown or grey."""
    colours = picture.astype(np.float32)
    greenness = np.maximum(colours[..., 1:2] - (colours[..., :1] + colours[..., 2:]) / 2, 0)
    return np.clip(colours + greenness * random.uniform((0, -0.8, -0.3), (0.9, 0, 0.2)), 0, 255).astype(np.uint8)
