"""Drone scenes: one reference, several views of it, and several clicks in each view."""

import cv2
import numpy as np

from crosspin.geo.camera import Camera
from crosspin.geo.transforms import sample
from crosspin.training.data.appearance import vary_appearance
from crosspin.training.data.imagery import Source, choose_source
from crosspin.training.data.pieces import (
    CELL,
    Piece,
    Scene,
    cell_boxes,
    choose_clicks,
    choose_pieces,
    draw_reference,
    join_views,
    log_uniform,
    reorient,
)
from crosspin.training.data.render import render_view

PHOTO_SIDE = 224
RENDER_SIDE = 336  # Views are drawn larger and reduced, against aliasing.
VIEWS = 6
REFERENCE_SPAN_M = (120, 520)


def draw_scene(sources: list[Source], random: np.random.Generator) -> Scene:
    """`reference` and `cell_boxes`; for each view `photos`, `matches`, `clicks`, `places`, `boxes` and `masks`.

    Where the clicked thing is not a labelled object, its box is a point and `has_box` is false.
    """
    pieces = choose_pieces(choose_source(sources, random).sites, log_uniform(random, *REFERENCE_SPAN_M), random)
    views: list[Scene] = []
    while len(views) < VIEWS:
        piece = pieces[random.integers(len(pieces))]
        if view := _draw_view(piece, len(pieces) ** 0.5 * piece.side, random):
            views.append(view)
    whole = {"reference": draw_reference(pieces, random), "cell_boxes": cell_boxes(pieces)}
    return reorient(join_views(views) | whole | {"metres_per_pixel": np.array([pieces[0].metres_per_pixel])}, random)


def _aim_camera(piece: Piece, reference_span: float, random: np.random.Generator) -> Camera:
    site = piece.site
    span = log_uniform(random, 0.18, 0.75) * reference_span
    span = min(max(span, 70), random.uniform(0.55, 0.95) * site.size.min())
    built = np.argwhere(piece.crop(site.objects[0])[::4, ::4])[:, ::-1] * 4
    if len(built) and random.random() < 0.75:
        target = piece.corner + random.choice(built) + random.uniform(-0.3, 0.3, 2) * span
    else:
        target = piece.corner + random.uniform(0, piece.side, 2)
    x, y = np.clip(target, 0.45 * span, site.size - 0.45 * span)
    tilt = random.uniform(0, 12) if random.random() < 0.3 else random.uniform(12, 60)
    fov = random.uniform(20, 75 - 0.7 * tilt)
    return Camera.aimed((x, y), span, random.uniform(0, 360), tilt, fov, (RENDER_SIDE, RENDER_SIDE))


def _draw_view(piece: Piece, reference_span: float, random: np.random.Generator) -> Scene | None:
    site, date = piece.site, piece.other_date(random)
    red, green, blue = random.uniform(60, 215) + random.uniform(-25, 25, 3) * (1, 0.5, 1)
    camera = _aim_camera(piece, reference_span, random)
    view = render_view(site.dates[date], site.heights_m, site.metres_per_pixel, camera, (red, green, blue))
    stride = RENDER_SIDE * CELL // PHOTO_SIDE
    matches = piece.to_reference(view.ground[stride // 2 :: stride, stride // 2 :: stride])
    if np.isfinite(matches).mean() < 0.3:
        return None
    size, ground, (numbers, boxes) = (PHOTO_SIDE, PHOTO_SIDE), view.ground[1::3, 1::3], site.objects
    photo = cv2.resize(view.picture, size, interpolation=cv2.INTER_AREA)
    seen = sample(numbers, ground, nearest=True)
    return {
        "photos": vary_appearance(photo, random, 1.0 if date == piece.date else 0.6),
        "matches": matches.astype(np.float32),
        **choose_clicks(seen, piece.to_reference(ground), piece.boxes_on_reference(boxes), size, random),
    }
