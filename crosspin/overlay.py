"""Pictures of a result: the photo with its click, and the reference with the answer and the evidence."""

import cv2
import numpy as np

from crosspin.backends.answer import Layer
from crosspin.geo.photo import Photo
from crosspin.geo.reference import Patch, Reference
from crosspin.geo.transforms import apply, bounds, corners, resize, size_of, warp
from crosspin.location import Location

SIDE = 900
COLOURS = {"verified": (0, 255, 120), "guess": (255, 190, 0)}
WHITE, CYAN, PINK = (255, 255, 255), (0, 230, 255), (255, 40, 140)


def photo_view(photo: Photo) -> np.ndarray:
    return resize(photo.picture, photo.size * SIDE / photo.size.max())


def view_box(reference: Reference, location: Location | None, close_up: bool) -> np.ndarray:
    """The area that was searched, or the part of it around the answer."""
    box = np.array([0, 0, *reference.plane_size])
    if location and (evidence := location.evidence):
        box = evidence.searched
        if close_up and location.x is not None:
            point = apply(reference.to_plane, np.array([location.x, location.y]))
            shown = evidence.footprint
            if shown is None:
                shown = apply(reference.to_plane, corners(location.box)) if location.box else point[None]
            extent = bounds(np.vstack([shown, point]))
            half = max(0.6 * (extent[2:] - extent[:2]).max(), 0.15 * (box[2:] - box[:2]).min())
            centre = (extent[:2] + extent[2:]) / 2
            box = np.r_[np.maximum(centre - half, 0), np.minimum(centre + half, reference.plane_size)]
    return box


def map_view(reference: Reference, box: np.ndarray) -> Patch:
    size = box[2:] - box[:2]
    return reference.read(box, np.ceil(size * SIDE / size.max()))


def draw_photo(view: np.ndarray, click: np.ndarray, heat: np.ndarray | None = None) -> np.ndarray:
    """`click` is a share of the width and height."""
    picture = view.copy()
    if heat is not None:
        picture = _tint(picture, resize(heat / max(heat.max(), 1e-6), size_of(picture)))
    _cross(picture, click * size_of(view), PINK)
    return picture


def draw_map(view: Patch, reference: Reference, location: Location, layer: Layer | None = None) -> np.ndarray:
    picture, from_plane = view.picture.copy(), np.linalg.inv(view.to_plane)
    from_file = from_plane @ reference.to_plane
    if layer is not None:
        picture = _lay_over(picture, layer, view.to_plane)
        if layer.box is not None:
            _polygon(picture, apply(from_plane, corners(layer.box)), CYAN)
    if (evidence := location.evidence) and evidence.footprint is not None and evidence.matches is not None:
        _polygon(picture, apply(from_plane, evidence.footprint), WHITE)
        if layer is not None and layer.values.ndim == 2:
            for match in apply(from_plane, evidence.matches[:, 1]):
                cv2.circle(picture, _pixel(match), 2, CYAN, cv2.FILLED, cv2.LINE_AA)
    if location.x is None:
        return picture

    colour, point = COLOURS[location.status], apply(from_file, np.array([location.x, location.y]))
    if location.outline:
        _polygon(picture, apply(from_file, location.outline), WHITE, 1)
    if location.box:
        _polygon(picture, apply(from_file, corners(location.box)), colour, 3)
    if location.radius_m:
        cv2.circle(
            picture, _pixel(point), min(round(location.radius_m * from_plane[0, 0]), 9 * SIDE), colour, 1, cv2.LINE_AA
        )
    for ink, radius in ((WHITE, 5), (PINK, 3)):  # A cross would hide a small box.
        cv2.circle(picture, _pixel(point), radius, ink, cv2.FILLED, cv2.LINE_AA)
    return picture


def _lay_over(picture: np.ndarray, layer: Layer, to_plane: np.ndarray) -> np.ndarray:
    values = warp(layer.values, np.linalg.inv(layer.to_plane) @ to_plane, size_of(picture), cv2.BORDER_CONSTANT)
    if values.ndim == 2:
        return _tint(picture, values / max(layer.values.max(), 1e-6))
    return _mix(picture, values[..., :3].copy(), values[..., 3] * np.float32(0.8 / 255))


def _tint(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Dim the picture, and light it up where the heat is."""
    heat = np.clip(heat, 0, 1).astype(np.float32) ** 2
    colours = cv2.cvtColor(cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    return _mix(picture, colours, 0.2 + 0.5 * heat)


def _mix(under: np.ndarray, over: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(under, over, 1 - opacity, opacity)


def _pixel(point: np.ndarray) -> tuple[int, int]:
    return int(point[0]), int(point[1])


def _polygon(picture: np.ndarray, points: np.ndarray, colour: tuple[int, int, int], width: int = 2) -> None:
    for ink, thickness in (((0, 0, 0), width + 2), (colour, width)):
        cv2.polylines(picture, [points.astype(np.int32)], True, ink, thickness, cv2.LINE_AA)


def _cross(picture: np.ndarray, point: np.ndarray, colour: tuple[int, int, int]) -> None:
    for ink, thickness in ((WHITE, 6), (colour, 3)):
        cv2.drawMarker(picture, _pixel(point), ink, cv2.MARKER_CROSS, 24, thickness, cv2.LINE_AA)
