"""Folders of orthophotos to train on, as a sources file lists them (see docs/training.md)."""

import json
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from crosspin.errors import InputError
from crosspin.training.data.trees import find_canopy, pack_crowns

FINEST_METRES_PER_PIXEL = 0.3


@dataclass
class Site:
    """One place: its pictures, one for each date on one pixel grid, and its buildings if they are labelled."""

    files: list[Path]
    file_metres_per_pixel: float
    buildings_file: Path | None = None
    metres_per_grey_level: float | None = None  # None: the buildings file is a mask, without heights.
    segment: bool = False  # There are no footprints, and the segmenter's masks stand in.
    labels_file: Path | None = None

    @property
    def metres_per_pixel(self) -> float:
        return max(self.file_metres_per_pixel, FINEST_METRES_PER_PIXEL)

    @cached_property
    def dates(self) -> list[np.ndarray]:
        return [self._read(file, cv2.IMREAD_COLOR_RGB, cv2.INTER_AREA) for file in self.files]

    @property
    def size(self) -> np.ndarray:
        return np.array(self.dates[0].shape[1::-1])

    @cached_property
    def _building_levels(self) -> np.ndarray:
        if self.buildings_file is None:
            return np.zeros(self.dates[0].shape[:2], np.uint8)
        return self._read(self.buildings_file, cv2.IMREAD_GRAYSCALE, cv2.INTER_NEAREST_EXACT)

    @cached_property
    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's object number (0 for none), and the (x1, y1, x2, y2) of each number."""
        if self.labels_file is None:
            mask = (self._building_levels > 0).astype(np.uint8)
            numbers = cv2.connectedComponents(mask, connectivity=4, ltype=cv2.CV_16U)[1]
        else:
            numbers = np.asarray(cv2.imread(str(self.labels_file), cv2.IMREAD_UNCHANGED))
        spans = [found or np.s_[0:0, 0:0] for found in [None, *ndimage.find_objects(numbers)]]
        return numbers, np.array([(across.start, down.start, across.stop, down.stop) for down, across in spans])

    @cached_property
    def canopy(self) -> np.ndarray:
        return find_canopy(self.dates[-1], self.metres_per_pixel) & (self._building_levels == 0)

    @cached_property
    def trees(self) -> np.ndarray:
        return pack_crowns(self.canopy, self.metres_per_pixel)

    @cached_property
    def heights_m(self) -> np.ndarray | None:
        if self.metres_per_grey_level is not None:
            return (self._building_levels * self.metres_per_grey_level).astype(np.uint8)
        if self.buildings_file is None and self.labels_file is None:
            return None
        numbers, boxes = self.objects
        random = np.random.default_rng(zlib.crc32(self.files[0].name.encode()))
        narrowest_m = (boxes[:, 2:] - boxes[:, :2]).min(1) * self.metres_per_pixel
        invented = random.uniform(4, np.clip(0.6 * narrowest_m, 7, 22)).astype(np.uint8)
        if self.labels_file is not None:  # The segmenter also finds lawns, trees and shadows, which stay flat.
            colours = self.dates[-1].astype(np.int16)
            unbuilt = (2 * colours[..., 1] - colours[..., 0] - colours[..., 2] > 16) | (colours.max(-1) < 60)
            invented[np.bincount(numbers.ravel(), unbuilt.ravel() - 0.5) > 0] = 0
        return invented[numbers] * (numbers > 0)

    def _read(self, file: Path, mode: int, resampling: int) -> np.ndarray:
        picture = cv2.imread(str(file), mode)
        if picture is None:
            raise InputError(f"{file} is not a picture that can be read.")
        scale = self.file_metres_per_pixel / self.metres_per_pixel
        return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=resampling)


@dataclass(frozen=True)
class Source:
    sites: list[Site]
    weight: float


def choose_source(sources: list[Source], random: np.random.Generator) -> Source:
    weights = np.array([source.weight for source in sources])
    return sources[random.choice(len(sources), p=weights / weights.sum())]


def load_sources(imagery: Path, listing: Path) -> dict[str, list[Source]]:
    """The sources of the `train` and `validation` splits, which share no place."""
    splits: dict[str, list[Source]] = {"train": [], "validation": []}
    try:
        for entry in json.loads(listing.read_text(encoding="utf-8-sig")):
            for split, sites in _sites_by_split(imagery, entry).items():
                splits[split].append(Source(sites, entry.get("weight", 1.0)))
    except (OSError, ValueError, KeyError, TypeError, re.error) as error:
        raise InputError(f"Cannot use the sources file {listing}: {error!r}.") from error
    for split, sources in splits.items():
        if not sources:
            raise InputError(f"{listing} leaves no pictures for the {split} split; check its 'validation' patterns.")
    return splits


def _sites_by_split(imagery: Path, entry: dict) -> dict[str, list[Site]]:
    places = defaultdict(list)
    for file in sorted(imagery.glob(entry["pictures"])):
        places[re.sub(entry.get("date", "$"), "", file.stem)].append(file)
    if not places:
        raise InputError(f"No pictures match {imagery / entry['pictures']}.")
    sites = defaultdict(list)
    for place, files in places.items():
        buildings = imagery / entry["buildings"] / f"{place}.png" if "buildings" in entry else None
        if buildings is not None and not buildings.is_file():
            raise InputError(f"The buildings file {buildings} is missing.")
        held_out = "validation" in entry and re.match(entry["validation"], place)
        site = Site(
            files, entry["metres_per_pixel"], buildings, entry.get("metres_per_grey_level"), entry.get("segment", False)
        )
        sites["validation" if held_out else "train"].append(site)
    return sites
