"""Compare answers on OrthoLoC's demo pair with its true pose.

python benchmarks/ortholoc.py FOLDER

The pair has no heights, so each place is compared with the true ray of its click in two ways: across the ray, which
height cannot change, and as if all things were at one height, which counts the height of roofs as error.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import rasterio

from crosspin import Locator


def main(folder: Path) -> None:
    photo, reference = folder / "urban_residential.jpg", folder / "urban_residential_xDOP.tif"
    pose = np.array(json.loads((folder / "urban_residential_extrinsics.json").read_text())["pose_w2c"])
    lens = np.array(json.loads((folder / "urban_residential_intrinsics.json").read_text())["intrinsics"])
    with rasterio.open(reference) as dataset:
        to_metres = np.reshape(dataset.transform[:6], (2, 3))

    locator = Locator(outlines=False)
    clicks = [(x, y) for x in range(100, 1000, 135) for y in range(100, 750, 140)]
    found = [locator.locate(photo, click, reference, metres_per_pixel=to_metres[0, 0]) for click in clicks]
    print(dict(Counter(place.status for place in found)))
    found = [place for place in found if place.x is not None]
    places = np.array([to_metres @ (place.x, place.y, 1) for place in found])
    rays = np.array([(place.click_x, place.click_y, 1) for place in found]) @ np.linalg.inv(lens).T @ pose[:, :3]
    camera, slopes = -pose[:, :3].T @ pose[:, 3], rays[:, :2] / rays[:, 2:]
    drop = np.median(((places - camera[:2]) * slopes).sum(1) / np.square(slopes).sum(1))
    misses = camera[:2] + drop * slopes - places
    across = np.abs(misses[:, 0] * slopes[:, 1] - misses[:, 1] * slopes[:, 0]) / np.linalg.norm(slopes, axis=1)
    for name, errors in (("across the ray", across), ("at one height", np.linalg.norm(misses, axis=1))):
        print(f"{name}: median {np.median(errors):.1f} m, worst {errors.max():.1f} m")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
