"""An example folder: a drawn town as a GeoTIFF, a drone view of it, and clicks with their true answers."""

import csv
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from crosspin.data.cases import REQUIRED, TRUE_BOX, TRUE_POINT
from crosspin.data.render import render_view
from crosspin.data.town import METRES_PER_PIXEL, draw_town
from crosspin.errors import InputError
from crosspin.geo.camera import Camera
from crosspin.geo.raster import write_geotiff
from crosspin.geo.transforms import apply, bounds

PHOTO_SIZE = (1200, 900)
CLICKS = 4
# Open water in the South Atlantic, so that nobody takes the town for a real place.
CRS, TOP_LEFT = "EPSG:32728", (412_000, 6_680_000)
LABEL = """# A drawn town

This scene was drawn by Crosspin's own generator (`crosspin examples --draw DIR --seed {seed}`). It is not a
photograph, and its coordinates are an invented spot in the South Atlantic. Real photos are harder.

`cases.csv` holds clicks on `photo.jpg` and their true places on `reference.tif`.
"""


def draw_example(folder: Path, seed: int) -> None:
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot make the new folder {folder}: {error.strerror}.") from error
    town, random = draw_town(seed), np.random.default_rng(seed)
    write_geotiff(folder / "reference.tif", town.picture, CRS, TOP_LEFT, METRES_PER_PIXEL)

    x, y = random.uniform(0.45, 0.55, 2) * len(town.picture)
    camera = Camera((x, y), 680, random.uniform(0, 360), random.uniform(10, 25), 50, PHOTO_SIZE)
    view = render_view(town.picture, town.heights_m, METRES_PER_PIXEL, camera, layers=40)
    evening = np.clip(255 * (view.picture / 255) ** 0.9 * (1.05, 1.0, 0.93), 0, 255).astype(np.uint8)
    Image.fromarray(evening).save(folder / "photo.jpg", quality=85)

    rows: list[list[object]] = []
    for outline in sorted(town.buildings, key=cv2.contourArea, reverse=True):
        centre = outline.mean(0)
        click = apply(camera.homography(town.heights_m[int(centre[1]), int(centre[0])] / METRES_PER_PIXEL), centre)
        if (np.abs(click / PHOTO_SIZE - 0.5) < 0.42).all() and len(rows) < CLICKS:
            numbers = (f"{number:.1f}" for number in (*click, *centre, *bounds(outline)))
            rows.append([f"building-{len(rows) + 1}", "photo.jpg", "reference.tif", *numbers])
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([("id", *REQUIRED, *TRUE_POINT, *TRUE_BOX), *rows])
    (folder / "README.md").write_text(LABEL.format(seed=seed), encoding="utf-8")
