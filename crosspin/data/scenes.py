"""Training scenes: one reference, several drone views of it, and several clicks in each view."""

from dataclasses import dataclass

import cv2
import numpy as np

from crosspin.data.appearance import vary_appearance
from crosspin.data.imagery import Site, Source, choose_source
from crosspin.data.render import render_view, sample
from crosspin.geo.camera import Camera

REFERENCE_SIDE = 448
PHOTO_SIDE = 224
RENDER_SIDE = 336  # Views are drawn larger and reduced, against aliasing.
GRID = 16  # Correspondences and masks are kept on a GRID x GRID lattice over the photo.
VIEWS = 6
CLICKS = 8
REFERENCE_SPAN_M = (200, 560)
SMALLEST_BUILDING = 6  # Reference pixels.


@dataclass(frozen=True)
class Piece:
    """A square of one site, as it lies in the reference. Sites smaller than the reference make a mosaic."""

    site: Site
    date: int
    corner: np.ndarray
    side: int
    placed_at: np.ndarray
    placed_side: int

    def to_reference(self, points: np.ndarray) -> np.ndarray:
        """Site pixels to reference pixels; NaN outside the piece."""
        share = (points - self.corner) / self.side
        inside = ((share >= 0) & (share <= 1)).all(-1, keepdims=True)
        return np.where(inside, self.placed_at + share * self.placed_side, np.nan)

    def crop(self, picture: np.ndarray) -> np.ndarray:
        x, y = self.corner
        return picture[y : y + self.side, x : x + self.side]


def draw_scene(sources: list[Source], random: np.random.Generator) -> dict[str, np.ndarray]:
    """`reference`, and for each view `photos`, `matches`, `clicks`, `places`, `boxes`, `has_box` and `masks`.

    Where the clicked thing is not a labelled building, its box is a point and `has_box` is false.
    """
    source = choose_source(sources, random)
    span_m = _log_uniform(random, *REFERENCE_SPAN_M)
    pieces = _choose_pieces(source.sites, span_m, random)
    views: list[dict[str, np.ndarray]] = []
    while len(views) < VIEWS:
        view = _draw_view(pieces[random.integers(len(pieces))], span_m, random)
        if view is not None:
            views.append(view)
    scene = {name: np.stack([view[name] for view in views]) for name in views[0]}
    scene["metres_per_pixel"] = np.array([pieces[0].side * pieces[0].site.metres_per_pixel / pieces[0].placed_side])
    scene["reference"] = _draw_reference(pieces, random)
    return _reorient(scene, random)


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _choose_pieces(sites: list[Site], span_m: float, random: np.random.Generator) -> list[Piece]:
    site = sites[random.integers(len(sites))]
    across = max(1, round(span_m / (site.size.min() * site.metres_per_pixel)))
    across = min(across, int(len(sites) ** 0.5))
    edges = np.linspace(0, REFERENCE_SIDE, across + 1).astype(int)
    pieces = []
    for slot, index in enumerate(random.choice(len(sites), across**2, replace=False)):
        site = sites[index]
        side = int(min(span_m / across / site.metres_per_pixel, site.size.min()))
        corners = random.integers(0, site.size - side + 1, (2, 2))
        # Of two tries the more built-up, as objects are what people click.
        corner = max(corners, key=lambda at: np.count_nonzero(site.buildings[0][at[1] :, at[0] :][:side, :side]))
        placed_at = edges[[slot % across, slot // across]]
        date = int(random.integers(len(site.dates)))
        pieces.append(Piece(site, date, corner, side, placed_at, -(-REFERENCE_SIDE // across)))
    return pieces


def _draw_reference(pieces: list[Piece], random: np.random.Generator) -> np.ndarray:
    reference = np.zeros((REFERENCE_SIDE, REFERENCE_SIDE, 3), np.uint8)
    for piece in pieces:
        (x, y), side = piece.placed_at, piece.placed_side
        method = cv2.INTER_AREA if piece.side > side else cv2.INTER_CUBIC
        reference[y : y + side, x : x + side] = cv2.resize(
            piece.crop(piece.site.dates[piece.date]), (side, side), interpolation=method
        )
    if random.random() < 0.35:  # A coarse map, enlarged.
        coarse = cv2.resize(reference, (int(random.integers(220, 400)),) * 2, interpolation=cv2.INTER_AREA)
        return vary_appearance(cv2.resize(coarse, (REFERENCE_SIDE,) * 2, interpolation=cv2.INTER_CUBIC), random, 0.7)
    return vary_appearance(reference, random, 0.7)


def _aim_camera(piece: Piece, span_m: float, random: np.random.Generator) -> Camera:
    site = piece.site
    span = _log_uniform(random, 0.17, 0.65) * span_m / site.metres_per_pixel
    span = min(max(span, 70), random.uniform(0.55, 0.95) * site.size.min())
    built = np.argwhere(piece.crop(site.buildings[0])[::4, ::4])[:, ::-1] * 4
    if len(built) and random.random() < 0.75:
        target = piece.corner + random.choice(built) + random.uniform(-0.25, 0.25, 2) * span
    else:
        target = piece.corner + random.uniform(0, piece.side, 2)
    x, y = np.clip(target, 0.45 * span, site.size - 0.45 * span)
    tilt = random.uniform(0, 12) if random.random() < 0.35 else random.uniform(15, 52)
    fov = random.uniform(20, 75 - 0.6 * tilt)
    return Camera((x, y), span, random.uniform(0, 360), tilt, fov, (RENDER_SIDE, RENDER_SIDE))


def _draw_view(piece: Piece, span_m: float, random: np.random.Generator) -> dict[str, np.ndarray] | None:
    site = piece.site
    date = random.choice([date for date in range(len(site.dates)) if date != piece.date] or [piece.date])
    red, green, blue = random.uniform(60, 215) + random.uniform(-25, 25, 3) * (1, 0.5, 1)
    camera = _aim_camera(piece, span_m, random)
    view = render_view(site.dates[date], site.heights_m, site.metres_per_pixel, camera, (red, green, blue))
    stride = RENDER_SIDE // GRID
    matches = piece.to_reference(view.ground[stride // 2 :: stride, stride // 2 :: stride])
    if np.isfinite(matches).mean() < 0.3:
        return None
    photo = cv2.resize(view.picture, (PHOTO_SIDE, PHOTO_SIDE), interpolation=cv2.INTER_AREA)
    return {
        "photos": vary_appearance(photo, random, 1.0 if date == piece.date else 0.6),
        "matches": matches.astype(np.float32),
        **_choose_clicks(piece, view.ground[1::3, 1::3], random),
    }


def _choose_clicks(piece: Piece, ground: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    numbers, site_boxes = piece.site.buildings
    seen = sample(numbers, ground, nearest=True)
    places = piece.to_reference(ground)
    boxes = piece.to_reference(site_boxes.reshape(-1, 2, 2)).reshape(-1, 4)
    usable = (boxes[:, 2:] - boxes[:, :2] >= SMALLEST_BUILDING).all(-1)
    usable[0] = False
    on_map = np.isfinite(places[..., 0])
    on_building = usable[seen] & on_map
    # People click well inside a thing, and not at the photo's very edge.
    depth = cv2.distanceTransform(np.pad(on_building, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    inner = np.pad(on_map[5:-5, 5:-5], 5)
    odds = inner / inner.sum() + 4 * np.minimum(depth, 4) / max(np.minimum(depth, 4).sum(), 200)
    rows, columns = np.unravel_index(random.choice(odds.size, CLICKS, p=(odds / odds.sum()).ravel()), odds.shape)
    has_box = on_building[rows, columns]
    masks = (seen == seen[rows, columns, None, None]) & has_box[:, None, None]
    return {
        "clicks": ((np.stack([columns, rows], -1) + 0.5) * PHOTO_SIDE / len(ground)).astype(np.float32),
        "boxes": np.where(has_box[:, None], boxes[seen[rows, columns]], np.tile(places[rows, columns], 2)).astype("f4"),
        "has_box": has_box,
        "places": places[rows, columns].astype(np.float32),
        "masks": masks.reshape(CLICKS, GRID, -1, GRID, len(ground) // GRID).mean((2, 4), dtype=np.float32),
    }


def _reorient(scene: dict[str, np.ndarray], random: np.random.Generator) -> dict[str, np.ndarray]:
    """Mirror the whole world half of the time, and turn the reference by quarters."""
    reference = scene["reference"]
    points = [scene["matches"], scene["places"], scene["boxes"].reshape(VIEWS, CLICKS, 2, 2)]
    if random.random() < 0.5:
        points[0] = points[0][:, :, ::-1]
        reference, points = reference.swapaxes(0, 1), [at[..., ::-1] for at in points]
        scene["photos"], scene["masks"] = scene["photos"][:, :, ::-1], scene["masks"][..., ::-1]
        scene["clicks"][..., 0] = PHOTO_SIDE - scene["clicks"][..., 0]
    for _ in range(random.integers(4)):
        reference, points = (
            np.rot90(reference),
            [np.stack([at[..., 1], REFERENCE_SIDE - at[..., 0]], -1) for at in points],
        )
    matches, places, corners = points
    boxes = np.concatenate([corners.min(-2), corners.max(-2)], -1)
    return scene | {"reference": reference, "matches": matches, "places": places, "boxes": boxes}
