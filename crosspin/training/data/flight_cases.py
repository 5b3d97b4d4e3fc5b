"""Cases for the matcher from the air, with the traps that have made it wrongly sure. Ids end in their kinds."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from crosspin.evaluation.cases import Case
from crosspin.geo.transforms import resize, size_of
from crosspin.hints import Hints
from crosspin.training.data.flights import Region, Shot, draw_region, draw_shot
from crosspin.training.data.imagery import Source
from crosspin.training.data.render.landscape import Landscape
from crosspin.training.data.rendered_cases import save_picture
from crosspin.training.data.town import METRES_PER_PIXEL, draw_town

KINDS = ("oblique", "low", "horizon", "nadir", "oblique", "fisheye", "low")
SHOTS, WRONG_MAP_SHOTS = 5, 2  # Of each region.
CLICKS, WRONG_MAP_CLICKS = 20, 2
TOWERS_EVERY = 3  # Regions.
GPS_SHARE, LENS_SHARE, INSET_SHARE, EDGE_SHARE = 0.5, 0.35, 0.12, 0.1
GPS_ERROR_M = 6  # Along each axis. Most of it is the map's own offset.
PHOTO_WIDTHS = (200, 512, 800, 800, 800)
FURTHEST_CLICK_HEIGHTS = 5
TALL_M = 15
VEHICLE_EVERY, VEHICLE_M = 2, (4.6, 2.0)  # Of the clicks, if it is on the ground.
INSET_SIDE, EDGE_MAP_M = 0.28, 200
JUST_SHORT, BLOCK_AWAY = (0.52, 0.65), (1.0, 1.4)
LOOK_ALIKE_BLOCKS = 5  # Each way.


def render_flights(sources: list[Source], regions: int, folder: Path, seed: int) -> list[Case]:
    """Regions come in twos from different sites, so that each is a wrong map for the other."""
    halves = [
        [replace(source, sites=source.sites[half::2]) for source in sources if len(source.sites) > 1] for half in (0, 1)
    ]
    cases: list[Case] = []
    for number in range(0, regions, 2):
        random = np.random.default_rng([seed, number])
        towers = [(number + side) % TOWERS_EVERY == 0 for side in (0, 1)]
        pair = [draw_region(half, random, tall) for half, tall in zip(halves, towers, strict=True)]
        maps = [save_picture(region.map, folder / f"flight-{number + side}.png") for side, region in enumerate(pair)]
        kinds = cycle(random.permutation(KINDS))
        for side, index in np.ndindex(2, SHOTS + WRONG_MAP_SHOTS):
            kind, absent = next(kinds), index >= SHOTS
            shot, asked = draw_shot(pair[side], kind, random), side ^ absent
            name = f"flight-{number + side}-{index}-{'absent' if absent else kind}"
            cases += _cases(name, shot, pair[side], maps[asked], pair[asked], random)
        estate = draw_region(sources, random, repeats=LOOK_ALIKE_BLOCKS)
        shot = draw_shot(estate, "nadir", random)
        cases += _cases(f"flight-{number}-lookalike", shot, estate, maps[0], estate, random, repeats=True)
    return cases + [case for number in range(0, regions, 2) for case in _other_town(folder, seed, number)]


def _other_town(folder: Path, seed: int, number: int) -> Iterator[Case]:
    """Two drawn towns differ only in their layout, as two estates of one builder do. Each is the other's wrong map."""
    random, regions = np.random.default_rng([seed, number, 1]), []
    for town in map(draw_town, random.integers(1000, 1_000_000, 2).tolist()):
        flat, heights = np.zeros(town.heights_m.shape, np.float32), town.heights_m.astype(np.float32) / METRES_PER_PIXEL
        regions.append(
            Region(Landscape(town.picture, METRES_PER_PIXEL, flat, heights, flat), town.picture, np.zeros(2), flat)
        )
    for side, (region, mapped) in enumerate(zip(regions, regions[::-1], strict=True)):
        shot, name = draw_shot(region, random.choice(["nadir", "low"]), random), f"town-{number + side}"
        reference = save_picture(mapped.map, folder / f"{name}-map.png")
        yield from _cases(f"{name}-twin", shot, region, reference, mapped, random)


def _cases(
    name: str,
    shot: Shot,
    region: Region,
    reference: Path,
    mapped: Region,
    random: np.random.Generator,
    repeats: bool = False,
) -> Iterator[Case]:
    absent, scale, folder = mapped is not region, mapped.landscape.metres_per_pixel, reference.parent
    picture, origin, trap = shot.picture.copy(), np.zeros(2), random.random() if mapped is region else 1
    clicks = choose_clicks(shot, CLICKS, random)[: WRONG_MAP_CLICKS if absent else CLICKS]
    if not clicks:
        return
    if repeats or INSET_SHARE <= trap < INSET_SHARE + EDGE_SHARE:
        origin, side = _cut_short(
            shot.places[clicks[0][0][::-1]], region, BLOCK_AWAY if repeats else JUST_SHORT, random
        )
        piece = region.map[origin[1] : origin[1] + side, origin[0] : origin[0] + side]
        reference, name = save_picture(piece, folder / f"{name}-map.png"), f"{name}-edge"
    elif trap < INSET_SHARE:
        clicks[-2:] = _add_inset(picture, region.map, random)

    for index, ((x, y), kind) in list(enumerate(clicks))[::VEHICLE_EVERY]:
        if kind == "ground":
            _add_vehicle(picture, shot, (x, y), scale)
            clicks[index] = (x, y), "vehicle"

    hints = Hints(view="drone", metres_per_pixel=scale)
    if repeats or random.random() < GPS_SHARE:  # On a wrong map too, as where everything has changed.
        position = np.multiply(shot.camera.position[:2], len(mapped.map) / len(region.map)) - origin
        x, y = position + random.normal(0, GPS_ERROR_M, 2) / scale
        hints = replace(hints, camera_x=x, camera_y=y)
    if random.random() < LENS_SHARE:
        hints = replace(hints, fov_deg=shot.camera.fov_deg * random.normal(1, 0.02))
    size = np.round(size_of(picture) * random.choice(PHOTO_WIDTHS) / picture.shape[1])
    photo = save_picture(resize(picture, size), folder / f"{name}.png")
    for index, ((x, y), kind) in enumerate(clicks):
        click_x, click_y = ((np.array([x, y]) + 0.5) * size / size_of(picture)).tolist()
        case = Case(f"{name}-{index}-{kind}", photo, reference, (click_x, click_y), hints)
        nowhere = absent or kind == "inset"
        yield replace(case, absent=True) if nowhere else replace(case, true_point=tuple(shot.places[y, x] - origin))


def choose_clicks(shot: Shot, count: int, random: np.random.Generator) -> list[tuple[tuple[int, int], str]]:
    """Half on buildings, and the taller the likelier. Pixels whose neighbours are elsewhere have no one true place."""
    camera, places = shot.camera, shot.places
    height = camera.position[2] - np.nanmedian(shot.heights_m)
    near = np.linalg.norm(places - camera.position[:2], axis=-1) < FURTHEST_CLICK_HEIGHTS * height
    steps = np.linalg.norm(np.roll(places, 4, 0) - np.roll(places, -4, 0), axis=-1)
    clear = near & (steps < 0.12 * np.linalg.norm(places - camera.position[:2], axis=-1) + 6)
    if not clear.any():
        return []
    odds = clear / clear.sum() + clear * shot.heights_m.clip(0) / max((clear * shot.heights_m.clip(0)).sum(), 1e4)
    rows, columns = np.unravel_index(random.choice(odds.size, count, p=(odds / odds.sum()).ravel()), odds.shape)
    return [((int(x), int(y)), _kind(shot, x, y)) for x, y in zip(columns, rows, strict=True)]


def _kind(shot: Shot, x: int, y: int) -> str:
    if shot.on_wall[y, x]:
        return "wall"
    return "tall" if shot.heights_m[y, x] > TALL_M else "roof" if shot.heights_m[y, x] > 0 else "ground"


def _add_inset(
    picture: np.ndarray, overhead: np.ndarray, random: np.random.Generator
) -> list[tuple[tuple[int, int], str]]:
    """As on a controller's screen. Returns two clicks on it."""
    width, height = size = (INSET_SIDE * size_of(picture)).astype(int)
    left, top = random.integers(2, size=2) * (size_of(picture) - size)
    picture[top : top + height, left : left + width] = resize(overhead[::-1], 3 * size)[:height, :width]
    clicks = ((left, top) + random.uniform(0.25, 0.75, (2, 2)) * size).astype(int).tolist()
    return [((x, y), "inset") for x, y in clicks]


def _add_vehicle(picture: np.ndarray, shot: Shot, pixel: tuple[int, int], metres_per_pixel: float) -> None:
    """What people look for is often not on the map at all."""
    random, point = np.random.default_rng(pixel), shot.points[pixel[::-1]]
    outline = cv2.boxPoints(((0, 0), tuple(np.divide(VEHICLE_M, metres_per_pixel)), random.uniform(0, 180)))
    body = np.vstack([np.pad(outline, ((0, 0), (0, 1)), constant_values=up) for up in (0, 1.5 / metres_per_pixel)])
    corners = np.nan_to_num(shot.camera.to_pixels(point + body)).astype(np.int32)
    cv2.fillConvexPoly(picture, cv2.convexHull(corners), random.uniform(20, 250, 3).tolist(), cv2.LINE_AA)


def _cut_short(
    place: np.ndarray, region: Region, away: tuple[float, float], random: np.random.Generator
) -> tuple[np.ndarray, int]:
    """The corner and side of a piece of the map, whose middle is so many sides `away` from a place."""
    side, inwards = round(EDGE_MAP_M / region.landscape.metres_per_pixel), len(region.map) / 2 - place
    towards = np.sign(inwards) * np.eye(2)[np.abs(inwards).argmax()]
    corner = place + towards * side * random.uniform(*away) - side / 2
    return np.clip(corner, 0, len(region.map) - side).astype(int), side
