"""Photos as pilots take them: oblique, low, over hills and towers, with a horizon, haze and a bent lens."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from crosspin.geo.bearings import bearing_of, towards
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import pixel_centres, resize, sample, size_of
from crosspin.training.data.appearance import smooth_noise, vary_appearance
from crosspin.training.data.imagery import Site, Source, choose_source
from crosspin.training.data.landscapes import as_mapped, blobs, crowns, hills, in_another_season, with_shadows
from crosspin.training.data.pieces import log_uniform
from crosspin.training.data.render import paint
from crosspin.training.data.render.landscape import Landscape, look

SIDE_M = 620
FAR_M = 2500
COARSEST_METRES_PER_PIXEL = 0.9  # A low photo of a coarser picture is only a blur.
BUILT_UP_TRIES = 3
TREE_HEIGHT = 0.5  # Of those in training. Their sides are smeared, unlike real ones.
RENDER_SIZES = ((960, 540), (880, 660))
# For each kind of photo: its tilt, its height in metres, and its field of view.
KINDS = {
    "nadir": ((0, 12), (45, 150), (55, 85)),
    "oblique": ((25, 56), (80, 150), (55, 80)),
    "low": ((25, 52), (45, 70), (62, 80)),
    "horizon": ((66, 78), (70, 130), (62, 80)),
    "fisheye": ((0, 35), (70, 130), (75, 90)),
}
GREY_SHARE = 0.08
MAP_LEAN = 0.08  # The deviation, along each axis, of how far a roof is shown from its place, for each unit of height.


@dataclass(frozen=True)
class Region:
    """A landscape on the day of the flight, and its map of another day. Both are on one pixel grid."""

    landscape: Landscape
    map: np.ndarray
    lean: np.ndarray
    objects: np.ndarray  # Each pixel's number, or 0. Only labelled objects that are whole have one.


@dataclass(frozen=True)
class Shot:
    picture: np.ndarray
    camera: Camera
    points: np.ndarray  # (rows, columns, 3)
    places: np.ndarray  # (rows, columns, 2): where the map shows each pixel. NaN for the sky and beyond the map.
    heights_m: np.ndarray  # Of each pixel above the bare earth, or 0 where it is on no building.
    on_wall: np.ndarray


def draw_region(
    sources: list[Source], random: np.random.Generator, towers: bool = False, repeats: int = 1, side_m: float = SIDE_M
) -> Region:
    """Sites that are too small are laid side by side. With `repeats`, one block stands so many times each way."""
    sites = choose_source([source for source in sources if _can_be_flown(source.sites)] or sources, random).sites
    scale = sites[0].metres_per_pixel
    side = min(round(side_m / scale / repeats), *(site.size.min() for site in sites))
    across = repeats if repeats > 1 else max(1, min(round(side_m / scale / side), int(len(sites) ** 0.5)))
    tries = (random.choice(len(sites), (across // repeats) ** 2, replace=False) for _ in range(BUILT_UP_TRIES))
    chosen = max(tries, key=lambda indices: sum(np.count_nonzero(sites[index].objects[0]) for index in indices))
    parts = [_piece(sites[index], side, random) for index in chosen] * repeats**2
    parts = [(*part, np.where(numbers, len(parts) * numbers + at, 0)) for at, (*part, numbers) in enumerate(parts)]
    old, new, heights_m, canopy, objects = (
        np.concatenate([np.concatenate(layer[row::across], 1) for row in range(across)])
        for layer in zip(*parts, strict=True)
    )
    size, slope = tuple(size_of(new)), random.choice([0, 0.03, 0.08, 0.14]) * (repeats == 1)
    buildings = (heights_m * (random.uniform(2, 3.5) if towers else 1) / scale).clip(max=50 / scale).astype(np.float32)
    landscape = Landscape(
        new, scale, hills(size, scale, slope, random), buildings, TREE_HEIGHT * crowns(canopy, scale, random)
    )
    if np.array_equal(old, new):
        new = _rebuilt(in_another_season(new, canopy, random), scale, random)
    lean = random.normal(0, MAP_LEAN, 2)
    mapped = vary_appearance(as_mapped(old, landscape, lean), random, 0.4)
    return Region(replace(landscape, picture=with_shadows(new, landscape, random)), mapped, lean, objects)


def _can_be_flown(sites: list[Site]) -> bool:
    scale = sites[0].metres_per_pixel
    return scale <= COARSEST_METRES_PER_PIXEL and int(len(sites) ** 0.5) * sites[0].size.min() * scale > SIDE_M / 2


def _piece(site: Site, side: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Two dates, building heights, canopy and whole objects, from the more built-up part of a site."""
    heights_m = site.heights_m if site.heights_m is not None else blobs(site.dates[-1], site.metres_per_pixel, random)
    corners = random.integers(0, np.maximum(site.size - side, 0) + 1, (4, 2))
    x, y = max(corners, key=lambda at: np.count_nonzero(heights_m[at[1] : at[1] + side, at[0] : at[0] + side]))
    first, second = random.permutation(len(site.dates))[[0, -1]]
    layers = site.dates[first], site.dates[second], heights_m, site.canopy, site.objects[0]
    *cut, numbers = (layer[y : y + side, x : x + side] for layer in layers)
    boxes = site.objects[1] - (x, y, x, y)
    whole = (boxes.min(1) >= 0) & (boxes.max(1) <= side)
    return *cut, numbers.astype(np.int32) * whole[numbers]


def _rebuilt(picture: np.ndarray, metres_per_pixel: float, random: np.random.Generator) -> np.ndarray:
    """Parts have changed since the map was made. They are mirrored copies, as a turned one would be found."""
    size = tuple(size_of(picture))
    patches = smooth_noise(random, round(size[0] * metres_per_pixel / 25), size)
    changed = np.clip(4 * (patches - random.uniform(0, 1.2)), 0, 1)
    return (picture * (1 - changed) + picture[::-1] * changed).astype(np.uint8)


def draw_shot(
    region: Region, kind: str, random: np.random.Generator, size_share: float = 1, size: tuple[int, int] | None = None
) -> Shot:
    landscape = region.landscape
    camera = _fly(landscape, kind, random)
    camera = replace(camera, size=size or (round(size_share * camera.size[0]), round(size_share * camera.size[1])))
    origin, scale = np.array(camera.position), landscape.metres_per_pixel
    rays = camera.rays(pixel_centres((int(camera.size[0]), int(camera.size[1]))))
    sight = look(landscape, origin, rays, random, FAR_M / scale)
    sky = paint.sky(bearing_of(rays), np.arctan2(rays[..., 2], np.hypot(rays[..., 0], rays[..., 1])), random)
    distances_m = np.linalg.norm(sight.points - origin, axis=-1, keepdims=True) * scale
    clear = np.exp(-distances_m / log_uniform(random, 1200, 8000))
    haze = random.uniform(170, 225) * np.array([0.94, 1, 1.08])
    picture = np.where(np.isnan(clear), sky, sight.picture * clear + haze * (1 - clear)).clip(0, 255).astype(np.uint8)
    picture = vary_appearance(cv2.GaussianBlur(picture, (0, 0), 0.7), random, 0.45)

    places = np.nan_to_num(sight.points[..., :2], nan=-1)
    on_building = sight.on_wall | (sample(landscape.buildings, places, nearest=True) > 0)
    heights = np.nan_to_num(sight.points[..., 2] - sample(landscape.ground, places)) * on_building
    on_map = ((places > 0) & (places < size_of(region.map))).all(-1, keepdims=True)
    return Shot(
        picture[..., [1, 1, 1]] if random.random() < GREY_SHARE else picture,
        camera,
        sight.points,
        np.where(on_map, places + heights[..., None] * region.lean, np.nan),
        heights * scale,
        sight.on_wall,
    )


def _fly(landscape: Landscape, kind: str, random: np.random.Generator) -> Camera:
    tilt, height_m, fov = (random.uniform(*limits) for limits in KINDS[kind])
    scale, side = landscape.metres_per_pixel, len(landscape.picture)
    tries = random.uniform(0.2, 0.8, (4, 2)) * side
    density = resize(landscape.buildings, (12, 12))
    target = max(tries, key=lambda at: density[int(12 * at[1] / side), int(12 * at[0] / side)])
    heading = random.uniform(0, 2 * np.pi)
    if kind == "horizon":  # Along the map, or most of what it shows would be beyond it.
        heading = float(bearing_of(side / 2 - target)) + random.normal(0, 0.3)
    x, y = target - towards(heading) * min(np.tan(np.radians(tilt)), 1.3) * height_m / scale
    below = landscape.surface[int(np.clip(y, 0, side - 1)), int(np.clip(x, 0, side - 1))]
    height = max(landscape.ground[int(target[1]), int(target[0])] + height_m / scale, below + 25 / scale)
    height = max(height, np.quantile(landscape.buildings[::8, ::8] + landscape.ground[::8, ::8], 0.9) + 25 / scale)
    bend = random.uniform(0.15, 0.3)
    return Camera(
        RENDER_SIZES[random.integers(len(RENDER_SIZES))],
        fov * (0.85 if kind == "fisheye" else 1),
        (float(x), float(y), float(height)),
        float(np.degrees(heading)),
        tilt - 90,
        random.normal(0, 0.7),
        distortion=(-bend, 0.55 * bend**2 / 0.27) if kind == "fisheye" else (),
    )
