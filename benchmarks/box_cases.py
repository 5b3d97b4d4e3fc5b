"""Rendered photos with clicks on things that should get a box, and on things that should not."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, lru_cache, partial
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from crosspin.backends.match import MatchConfig
from crosspin.backends.match.frames import view_extent
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import apply, bounds, pixel_centres, resize, sample, scaling, size_of
from crosspin.support.bundled import CHECKPOINTS
from crosspin.training.data import town
from crosspin.training.data.appearance import vary_appearance
from crosspin.training.data.imagery import Site, load_sources
from crosspin.training.data.pieces import log_uniform
from crosspin.training.data.render import render_view
from crosspin.training.data.render.paint import CARS
from crosspin.training.data.trees import find_canopy

PHOTO_SIZE, LEAST_SPAN_PX = (768, 512), 220
CLICKS = {"building": 8, "wall": 2, "pitch": 1, "tree": 2, "ground": 4, "road": 2, "parked": 1, "pasted": 2}
# The length and width in metres of what only the photo shows: cars, a van, a bus, a person and a new shed.
PASTED_M = ((4.4, 1.8), (4.4, 1.8), (4.4, 1.8), (6, 2.1), (12, 2.5), (0.8, 0.6), (9, 6))
SMALLEST_M2, LARGEST_TREE_M2, LEAST_SOLIDITY, CLEAR_M = 30, 300, 0.55, 3
PARDUBICE_TILE_M, NEPAL_CORNER, NEPAL_PIXEL = 480, (9519926.12, 3202940.80), 0.14929107  # From their index.csv.
EARTH_RADIUS_M = 6378137


class Label(IntEnum):
    UNKNOWN, GROUND, ROAD, BUILDING, PITCH, TREE, PARKED = range(7)


@dataclass
class Place:
    picture: np.ndarray
    metres_per_pixel: float
    heights_m: np.ndarray | None
    cover: np.ndarray
    numbers: np.ndarray  # Of each pixel's object, or 0.
    boxes: dict[int, np.ndarray]

    @classmethod
    def bare(cls, picture: np.ndarray, metres_per_pixel: float, heights_m: np.ndarray | None) -> "Place":
        """Open ground and woods, in which lone trees are objects."""
        canopy = ndimage.binary_opening(find_canopy(picture, metres_per_pixel), iterations=round(1 / metres_per_pixel))
        cover = np.where(canopy, Label.TREE, Label.GROUND).astype(np.uint8)
        place = cls(picture, metres_per_pixel, heights_m, cover, np.zeros(cover.shape, np.uint16), {})
        for crown in _edges(canopy):
            area = cv2.contourArea(crown)
            if area * metres_per_pixel**2 < LARGEST_TREE_M2 and area > 2 * cv2.minEnclosingCircle(crown)[1] ** 2:
                place.add(crown, Label.TREE)
        return place

    def paint(self, polygon: np.ndarray, label: Label) -> None:
        cv2.fillPoly(self.cover, [polygon.astype(np.int32)], int(label))

    def add(self, polygon: np.ndarray, label: Label, box: np.ndarray | None = None) -> None:
        """It is not an object to click if it is tiny, straggling like a city block, or cut by the picture's edge."""
        polygon = polygon.astype(np.int32)
        box, area = bounds(polygon) + np.array([0, 0, 1, 1]) if box is None else box, cv2.contourArea(polygon)
        plain = area > LEAST_SOLIDITY * cv2.contourArea(cv2.convexHull(polygon))
        whole = box.min() > 0 and (box[2:] < size_of(self.picture)).all()
        number = len(self.boxes) + 1 if plain and whole and area * self.metres_per_pixel**2 > SMALLEST_M2 else 0
        self.paint(polygon, label)
        cv2.fillPoly(self.numbers, [polygon], number)
        if number:
            self.boxes[number] = box


@dataclass(frozen=True)
class Click:
    kind: str
    pixel: np.ndarray
    camera: Camera  # As a registration would give it: a little wrong, and with its ground through the clicked thing.
    point: np.ndarray
    box: np.ndarray | None


@dataclass(frozen=True)
class Scene:
    """Places are in metres from the map's corner."""

    map: np.ndarray
    metres_per_pixel: float
    map_labels: np.ndarray
    photo: np.ndarray
    photo_labels: np.ndarray
    camera: Camera
    clicks: list[Click]


def list_places(imagery: Path) -> dict[str, Callable[[np.random.Generator], Place]]:
    """For each source, what draws one of its places."""
    splits = load_sources(imagery, CHECKPOINTS / "sources.json")

    def among(folder: str, split: str, label: Callable[[Site], Place]) -> Callable[[np.random.Generator], Place]:
        sites = [one for source in splits[split] for one in source.sites if one.files[0].match(f"{folder}*.jpg")]
        labelled = lru_cache(1)(lambda index: label(replace(sites[index])))  # A copy, which takes its pixels with it.
        return lambda random: labelled(random.integers(len(sites)))

    return {
        "pardubice": among("pardubice/images/", "train", partial(_pardubice, imagery)),
        "pardubice, held out": among("pardubice/images/", "validation", partial(_pardubice, imagery)),
        "estonia": among("estonia/images/test_", "train", partial(_estonia, imagery)),
        "nepal": among("nepal_oam/images/", "train", partial(_nepal, imagery)),
        "chateaugiron": among("chateaugiron/images/", "train", _with_footprints),
        "boston": among("boston_buildings/images/", "validation", _with_footprints),
        "drawn": _drawn,
    }


@cache
def _read_json(path: Path) -> dict:
    return json.loads(path.read_text(encoding="utf-8"))


def _edges(mask: np.ndarray) -> list[np.ndarray]:
    return [edge[:, 0] for edge in cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]]


def _with_footprints(site: Site, paint_ground: Callable[[Place], None] = lambda place: None) -> Place:
    place = Place.bare(site.dates[-1], site.metres_per_pixel, site.heights_m)
    paint_ground(place)
    for edge in _edges(site.objects[0] > 0):
        place.add(edge, Label.BUILDING)
    return place


def _pardubice(imagery: Path, site: Site) -> Place:
    features = _read_json(imagery / "pardubice/osm_features.json")
    corner = np.array(site.files[0].stem.split("_"), int) * PARDUBICE_TILE_M

    def paint_ground(place: Place) -> None:
        for road in features["roads"]:
            if road["t"] in ("residential", "primary", "secondary", "tertiary", "service"):
                line = ((road["p"] - corner) / site.metres_per_pixel).astype(np.int32)
                cv2.polylines(place.cover, [line], False, int(Label.ROAD), round(4 / site.metres_per_pixel))
        for green in features["green"]:
            if green["t"] == "pitch":
                place.add((green["o"] - corner) / site.metres_per_pixel, Label.PITCH)

    return _with_footprints(site, paint_ground)


def _estonia(imagery: Path, site: Site) -> Place:
    """Its labels are boxes, of which only the middle is surely on the object."""
    labels = _read_json(imagery / "estonia/annotations-test_20.json")
    names = {image["id"]: f"test_{Path(image['file_name']).stem}" for image in labels["images"]}
    kinds = {kind["id"]: kind["name"] for kind in labels["categories"]}
    place = Place.bare(site.dates[-1], site.metres_per_pixel, None)
    for label in labels["annotations"]:
        if names[label["image_id"]] == site.files[0].stem:
            corner, size = np.reshape(label["bbox"], (2, 2)) * site.file_metres_per_pixel / site.metres_per_pixel
            whole, middle = (cv2.boxPoints((corner + size / 2, size * share, 0)) for share in (1, 0.5))
            place.add(whole, Label.UNKNOWN)
            if kinds[label["category_id"]] == "Building":
                place.add(middle, Label.BUILDING, bounds(whole))
            elif kinds[label["category_id"]] in ("Car", "Bus", "Truck"):
                place.paint(middle, Label.PARKED)
    return place


def _nepal(imagery: Path, site: Site) -> Place:
    place = Place.bare(site.dates[-1], site.metres_per_pixel, None)
    for feature in _read_json(imagery / "nepal_oam/buildings.geojson")["features"]:
        if feature["geometry"]["type"] == "Polygon":
            lon, lat = np.radians(feature["geometry"]["coordinates"][0]).T
            mercator = EARTH_RADIUS_M * np.stack([lon, np.arcsinh(np.tan(lat))], 1)
            pixels = (mercator - NEPAL_CORNER) * (1, -1) / NEPAL_PIXEL
            place.add(pixels * site.file_metres_per_pixel / site.metres_per_pixel, Label.BUILDING)
    return place


def _drawn(random: np.random.Generator) -> Place:
    drawn = town.draw_town(int(random.integers(1000, 1_000_000)))  # The tests' towns have small seeds.
    place = Place.bare(drawn.picture, town.METRES_PER_PIXEL, drawn.heights_m)
    place.cover[place.cover == Label.GROUND] = Label.UNKNOWN  # Its ponds and pitches are not listed.
    cv2.polylines(place.cover, list(drawn.road_points.astype(np.int32).reshape(-1, 2, 2)), False, int(Label.ROAD), 30)
    for x, y, radius in drawn.trees:
        if (np.linalg.norm(drawn.trees[:, :2] - (x, y), axis=1) < 1.2 * (radius + drawn.trees[:, 2])).sum() == 1:
            place.add(np.array(cv2.ellipse2Poly((int(x), int(y)), (int(radius),) * 2, 0, 0, 360, 15)), Label.TREE)
    for outline in drawn.buildings:
        place.add(outline, Label.BUILDING)
    return place


def draw_scene(place: Place, random: np.random.Generator) -> Scene:
    unit, size = place.metres_per_pixel, size_of(place.picture)
    pitches, objects = np.argwhere(place.cover == Label.PITCH), np.argwhere(place.numbers)
    sights = pitches if len(pitches) and random.random() < 0.5 else objects if len(objects) else [size[::-1] / 2]
    span = max(log_uniform(random, 80, 210) / unit, LEAST_SPAN_PX)
    target = np.clip(random.choice(sights)[::-1] + random.uniform(-0.2, 0.2, 2) * span, 60 / unit, size - 60 / unit)
    tilt = random.uniform(0, 12) if random.random() < 0.45 else random.uniform(25, 52)
    camera = Camera.aimed(target, span, random.uniform(0, 360), tilt, random.uniform(45, 75), PHOTO_SIZE)
    walls = random.uniform(60, 215) + random.uniform(-20, 20, 3)
    view = render_view(place.picture, place.heights_m, unit, camera, tuple(walls), layers=16)

    centre, extent = view_extent(camera, MatchConfig().useful_heights)
    side_m, metres_per_pixel = np.clip(1.5 * extent.max() * unit, 300, 520), log_uniform(random, 0.35, 1.1)
    side, to_metres = round(side_m / metres_per_pixel), scaling(unit, side_m / 2 - centre * unit)
    on_place = apply(np.linalg.inv(to_metres), pixel_centres((2 * side, 2 * side)) * side_m / side / 2)
    overhead = vary_appearance(resize(sample(place.picture, on_place), (side, side)), random, 0.9)

    x, y = apply(to_metres, camera.position[:2])
    in_metres = replace(camera, position=(x, y, camera.position[2] * unit))
    ground, photo = apply(to_metres, view.ground), view.picture.copy()
    shown = (np.abs(view.ground / size - 0.5) < 0.5).all(-1) & (np.abs(ground / side_m - 0.5) < 0.47).all(-1)
    flat = apply(np.linalg.inv(in_metres.homography()), pixel_centres(PHOTO_SIZE))
    below = np.array([x, y])
    seen_m = in_metres.position[2] * (
        1 - np.linalg.norm(ground - below, axis=-1) / np.linalg.norm(flat - below, axis=-1)
    )
    clicks = []
    for kind, (row, column), number in _choose(place, view.ground, seen_m, shown, random):
        pixel, point = np.array([column, row]) + 0.5, ground[row, column]
        if kind == "pasted":
            _paste(photo, in_metres, point, random)
        if kind == "wall":
            point = point + random.uniform(0, 2) * (below - point) / np.linalg.norm(below - point)
        point = point + random.normal(0, random.uniform(0.3, 1.2), 2)
        box = apply(to_metres, place.boxes[number].reshape(2, 2)).ravel() if number else None
        clicks.append(Click(kind, pixel, _registered(in_metres, seen_m[row, column], pixel, point, random), point, box))
    map_labels, photo_labels = (sample(place.cover, at, nearest=True) for at in (on_place[::2, ::2], view.ground))
    return Scene(
        overhead, side_m / side, map_labels, vary_appearance(photo, random, 0.7), photo_labels, in_metres, clicks
    )


def _choose(
    place: Place, ground: np.ndarray, seen_m: np.ndarray, shown: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, int]]:
    """Each click's kind, its row and column, and its object's number. People click well inside things."""
    cover, numbers = (sample(layer, ground, nearest=True) for layer in (place.cover, place.numbers))
    wall = np.zeros(cover.shape, bool)
    if place.heights_m is not None:
        wall = (seen_m > 1) & (seen_m < 0.7 * sample(place.heights_m, ground, nearest=True))
    is_open = np.isin(place.cover, (Label.GROUND, Label.ROAD)).astype(np.uint8)
    room_m = sample(cv2.distanceTransform(is_open, cv2.DIST_L2, 3), ground) * place.metres_per_pixel
    clear = shown & (room_m > CLEAR_M)
    for kind, where in (
        ("ground", clear & (cover == Label.GROUND) & (room_m < 8 * CLEAR_M)),
        ("road", clear & (cover == Label.ROAD)),
        ("parked", shown & (cover == Label.PARKED)),
        ("pasted", clear & (cover == Label.ROAD) if (clear & (cover == Label.ROAD)).any() else clear),
    ):
        if where.any():
            yield from ((kind, pixel, 0) for pixel in random.choice(np.argwhere(where), CLICKS[kind]))
    for kind, where in (
        ("building", ~wall & (cover == Label.BUILDING)),
        ("wall", ndimage.binary_erosion(wall, iterations=2)),
        ("pitch", cover == Label.PITCH),
        ("tree", cover == Label.TREE),
    ):
        visible, areas = np.unique(numbers[where & shown & (numbers > 0)], return_counts=True)
        for number in visible[np.argsort(random.exponential(size=len(areas)) / areas)][: CLICKS[kind]]:
            depth = cv2.distanceTransform(np.pad(where & shown & (numbers == number), 1).view(np.uint8), cv2.DIST_L2, 3)
            yield kind, random.choice(np.argwhere(depth >= depth.max() / 2)) - 1, int(number)


def _paste(photo: np.ndarray, camera: Camera, point: np.ndarray, random: np.random.Generator) -> None:
    size, angle, colour = np.array(random.choice(PASTED_M)), random.uniform(0, 180), random.choice(CARS).tolist()
    layers = ((0.35, 1, (35, 35, 40)), (0, 1, colour), (0, (0.55, 0.85), (50, 56, 66)), (0, (0.33, 0.85), colour))
    for shift, share, paint in layers if size[1] < CLEAR_M else layers[:2]:  # Shadow, body, windows and roof.
        shape = apply(camera.homography(), cv2.boxPoints((point + shift, size * share, angle)))
        cv2.fillPoly(photo, [np.round(16 * (shape - 0.5)).astype(np.int32)], paint, cv2.LINE_AA, shift=4)


def _registered(
    camera: Camera, height: float, pixel: np.ndarray, point: np.ndarray, random: np.random.Generator
) -> Camera:
    turn, dip, rise = random.normal(0, (2, 2, 0.07 * camera.position[2]))
    camera = replace(camera, heading_deg=camera.heading_deg + turn, pitch_deg=camera.pitch_deg + dip)
    camera = camera.moved(rise=rise - height)
    return camera.moved(point - camera.to_world(pixel)[:2])
