"""Drawing a result and its evidence."""

import math

import cv2
import numpy as np

from crosspin.evidence import Layer
from crosspin.geo.bearings import towards
from crosspin.geo.transforms import apply, bounds, corners, size_of, warp
from crosspin.location import Location
from crosspin.maps.reference import Reference

COLOURS = {"verified": (0, 255, 120), "guess": (255, 190, 0)}
BLACK, WHITE, CYAN, PINK = (0, 0, 0), (255, 255, 255), (0, 230, 255), (255, 40, 140)
KEY_WIDTH = 180


def colour_layer(values: np.ndarray) -> np.ndarray:
    """RGBA. A heat map dims what is under it, and lights up where it is hot."""
    if values.ndim == 3:
        return values
    heat = np.clip(values, 0, 1).astype(np.float32) ** 2
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    return np.dstack([colours, (70 + 185 * heat).astype(np.uint8)])


def view_box(reference: Reference, location: Location) -> np.ndarray:
    """The part of the plane that shows the answer in its surroundings."""
    evidence = location.evidence
    searched = np.array([0, 0, *reference.plane_size]) if evidence is None else evidence.searched
    if location.x is None:
        return searched
    pixels = [(location.x, location.y), *(corners(location.box) if location.box else ())]
    pixels += [] if location.bearing_deg is None else [(location.camera_x, location.camera_y)]
    shown = apply(reference.to_plane, np.array(pixels))
    extent = bounds(shown if evidence is None or evidence.footprint is None else np.vstack([shown, evidence.footprint]))
    half = max(0.6 * (extent[2:] - extent[:2]).max(), 0.2 * (searched[2:] - searched[:2]).min())
    centre = (extent[:2] + extent[2:]) / 2
    return np.r_[np.maximum(centre - half, 0), np.minimum(centre + half, reference.plane_size)]


def mark_click(picture: np.ndarray, point: np.ndarray) -> None:
    for ink, thickness in ((WHITE, 6), (PINK, 3)):
        cv2.drawMarker(picture, _pixel(point), ink, cv2.MARKER_CROSS, 24, thickness, cv2.LINE_AA)


def draw_map(reference: Reference, location: Location, layer: Layer | None, side: int) -> np.ndarray:
    box = view_box(reference, location)
    view = reference.read(box, np.ceil((box[2:] - box[:2]) * side / (box[2:] - box[:2]).max()))
    picture, from_plane = view.picture, np.linalg.inv(view.to_plane)
    from_file = from_plane @ reference.to_plane
    if layer is not None:
        to_layer = np.linalg.inv(layer.to_plane) @ view.to_plane
        over = warp(colour_layer(layer.values), to_layer, size_of(picture), cv2.BORDER_CONSTANT)
        opacity = over[..., 3] * np.float32(0.75 / 255)
        picture = cv2.blendLinear(picture, over[..., :3].copy(), 1 - opacity, opacity)
    if location.evidence and location.evidence.footprint is not None:
        _line(picture, apply(from_plane, location.evidence.footprint), WHITE)
    _scale_and_north(picture, reference, from_plane[0, 0])
    if layer is not None and layer.values.ndim == 2:
        _colour_key(picture, layer)
    if location.x is None:
        return picture

    colour, point = COLOURS[location.status], apply(from_file, np.array([location.x, location.y]))
    if location.bearing_deg is not None:
        camera = apply(from_file, np.array([location.camera_x, location.camera_y]))
        _line(picture, np.array([camera, point]), CYAN)
        _dot(picture, camera, CYAN)
    if location.outline:
        _line(picture, apply(from_file, location.outline), WHITE, 1)
    if location.box:
        _line(picture, apply(from_file, corners(location.box)), colour, 3)
    if location.radius_m:
        cv2.circle(
            picture, _pixel(point), min(round(location.radius_m * from_plane[0, 0]), 9 * side), colour, 1, cv2.LINE_AA
        )
    _dot(picture, point, PINK)
    return picture


def _colour_key(picture: np.ndarray, layer: Layer) -> None:
    _label(picture, f"{layer.name}: {' to '.join(layer.key)}", np.array([15, 25]))
    bar = picture[34:46, 15 : 15 + KEY_WIDTH]
    bar[:] = colour_layer(np.linspace(0, 1, KEY_WIDTH)[None])[:, : bar.shape[1], :3]


def _scale_and_north(picture: np.ndarray, reference: Reference, pixels_per_unit: float) -> None:
    width, height = size_of(picture)
    if reference.metres_per_pixel:
        longest = width / 4 / pixels_per_unit
        metres = max(step for first in (1, 2, 5) if (step := first * 10 ** math.floor(math.log10(longest))) <= longest)
        _line(picture, np.array([(15, height - 15), (15 + metres * pixels_per_unit, height - 15)]), WHITE, 3)
        _label(picture, f"{metres:g} m", np.array([15, height - 26]))
    if reference.georeference:
        foot, north = np.array([width - 45, 55]), towards(-math.radians(reference.up_heading_deg))
        _line(picture, np.array([foot - 16 * north, foot + 16 * north]), WHITE, 3)
        _label(picture, "N", foot + 30 * north + (-7, 7))


def _pixel(point: np.ndarray) -> tuple[int, int]:
    return int(point[0]), int(point[1])


def _line(picture: np.ndarray, points: np.ndarray, colour: tuple[int, int, int], width: int = 2) -> None:
    for ink, thickness in ((BLACK, width + 2), (colour, width)):
        cv2.polylines(picture, [points.astype(np.int32)], True, ink, thickness, cv2.LINE_AA)


def _dot(picture: np.ndarray, point: np.ndarray, colour: tuple[int, int, int]) -> None:
    for ink, radius in ((WHITE, 6), (colour, 4)):
        cv2.circle(picture, _pixel(point), radius, ink, cv2.FILLED, cv2.LINE_AA)


def _label(picture: np.ndarray, text: str, corner: np.ndarray) -> None:
    for ink, shift in ((BLACK, 1), (WHITE, 0)):
        cv2.putText(picture, text, _pixel(corner + shift), cv2.FONT_HERSHEY_SIMPLEX, 0.65, ink, 2, cv2.LINE_AA)
