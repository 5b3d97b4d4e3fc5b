"""Model-labelled objects, for pictures that come without footprints."""

from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from crosspin.geo.transforms import resize, size_of
from crosspin.nets.segmenter import SIDE, Segmenter, shared_segmenter
from crosspin.nets.tiling import tiles
from crosspin.support.files import write_whole
from crosspin.support.identity import digest
from crosspin.training.data.imagery import Site

WINDOW_M = 220
ROUNDS, POINTS_PER_ROUND = 6, 8
LEAST_SCORE, LEAST_STABILITY, LEAST_SOLIDITY = 0.7, 0.8, 0.78
SMALLEST_M2, LARGEST_SHARE = 45, 0.3


def label_sites(sites: list[Site], cache: Path, device: torch.device) -> None:
    """Give each site that asks for them its labels, which are computed once and kept in the cache."""
    for site in tqdm([site for site in sites if site.segment], desc="Labelling objects", unit="site", disable=None):
        site.labels_file = cache / "labels" / f"{digest(site.files[-1])}.png"
        if not site.labels_file.exists():
            numbers = label_objects(site.dates[-1], site.metres_per_pixel, shared_segmenter(device))
            write_whole(site.labels_file, cv2.imencode(".png", numbers)[1].tobytes())


@torch.inference_mode()
def label_objects(picture: np.ndarray, metres_per_pixel: float, segmenter: Segmenter) -> np.ndarray:
    """Each pixel's object number, or 0. Not every object is found."""
    numbers = np.zeros(picture.shape[:2], np.uint16)
    for part in tiles(picture.shape[0], picture.shape[1], round(WINDOW_M / metres_per_pixel), 0):
        crop, taken = picture[part], numbers[part]
        encoded, appeal = segmenter.encode(resize(crop, (SIDE, SIDE))), _roof_likeness(crop, metres_per_pixel)
        for _ in range(ROUNDS):
            points = _take_peaks(appeal, round(9 / metres_per_pixel))
            for logits, scores in zip(*segmenter.masks(encoded, points * SIDE / size_of(crop)), strict=True):
                mask = _whole_object(logits, scores, size_of(crop), SMALLEST_M2 / metres_per_pixel**2)
                if mask is not None and not _is_part(mask, taken):
                    taken[mask], appeal[mask] = numbers.max() + 1, 0
    return numbers


def _roof_likeness(picture: np.ndarray, metres_per_pixel: float) -> np.ndarray:
    """High in the middle of patches that are even, not green, and ringed by edges."""
    colours = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 0.7 / metres_per_pixel)
    edges = np.hypot(*np.gradient(colours, axis=(0, 1))).mean(-1)
    near, around = (cv2.GaussianBlur(edges, (0, 0), reach / metres_per_pixel) for reach in (2, 6))
    green = 2 * colours[..., 1] - colours[..., 0] - colours[..., 2] > 14
    appeal = around / (near + edges.mean()) * np.where(green | (colours.mean(-1) < 45), 0.5, 1)
    return np.pad(appeal[8:-8, 8:-8], 8).astype(np.float32)


def _take_peaks(appeal: np.ndarray, apart: int) -> np.ndarray:
    peaks = []
    for _ in range(POINTS_PER_ROUND):
        peaks.append(cv2.minMaxLoc(appeal)[3])
        cv2.circle(appeal, peaks[-1], apart, 0, cv2.FILLED)
    return np.add(peaks, 0.5)


def _whole_object(logits: np.ndarray, scores: np.ndarray, size: np.ndarray, smallest: float) -> np.ndarray | None:
    """The largest of a prompt's masks that is sure, compact and wholly in the picture."""
    found = []
    for layer, score in zip(logits, scores, strict=True):
        if score < LEAST_SCORE or (layer > 1).sum() <= LEAST_STABILITY * (layer > -1).sum():
            continue
        mask = (resize(layer, size) > 0).astype(np.uint8)
        outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        if not outlines:
            continue
        outline = max(outlines, key=cv2.contourArea)
        area, (x, y, width, height) = cv2.contourArea(outline), cv2.boundingRect(outline)
        inside = min(x, y) > 0 and x + width < size[0] and y + height < size[1]
        compact = area >= max(
            LEAST_SOLIDITY * cv2.contourArea(cv2.convexHull(outline)), 0.9 * mask.sum() - width - height
        )
        if inside and compact and smallest <= area <= LARGEST_SHARE * size.prod():
            found.append((area, outline))
    if not found:
        return None
    return cv2.fillPoly(np.zeros(size[::-1], np.uint8), [max(found, key=lambda one: one[0])[1]], 1) > 0


def _is_part(mask: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether it is a piece of an object already found, or a group of several."""
    covered = numbers[mask]
    return bool((covered > 0).mean() > 0.6 or len(np.unique(covered)) > 3)
