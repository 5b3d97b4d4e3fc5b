"""OCGNet and ReCOT as backends. They give their own unaided answer, which is always a guess."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from crosspin.backends.answer import Answer
from crosspin.backends.area import search_windows
from crosspin.backends.prior import stated_view
from crosspin.backends.protocol import Fit, Task
from crosspin.backends.window import EmptyWindow, Window
from crosspin.evidence import Evidence, Layer
from crosspin.geo.transforms import apply, apply_to_box, pixel_centres, resize, scaling, size_of
from crosspin.nets.checkpoint import Checkpoint
from crosspin.nets.dinov2 import PATCH, shared_dinov2
from crosspin.nets.inference import for_inference
from crosspin.nets.on_tokens import OnTokens, locate
from crosspin.nets.pixels import normalise
from crosspin.nets.resolution import photo_size, reference_resolution
from crosspin.nets.spec import FROZEN, Spec
from crosspin.nets.tiling import enlarge, tiles
from crosspin.photos.photo import Photo
from ocgnet import OCGNet, OCGNetOutput
from recot import ReCOT, ReCOTOutput

FROZEN_TILE_CELLS, FROZEN_TILE_OVERLAP = 72, 12
PAPER_OVERLAP_SHARE = 0.19


@dataclass(frozen=True)
class Tile:
    features: tuple[Tensor, ...]
    size: np.ndarray
    to_plane: np.ndarray


@dataclass(frozen=True)
class PreparedPhoto:
    features: tuple[Tensor, ...]
    scale: np.ndarray  # From the full-size photo to the network's.
    ground: bool


class NetworkBackend:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, looks_from_ground: Callable[[Task], bool]) -> None:
        assert isinstance(checkpoint.network, OnTokens | OCGNet | ReCOT)
        self.checkpoint, self._device = checkpoint, device
        self._network = for_inference(checkpoint.network, device)
        self._frozen = checkpoint.spec.backbone == FROZEN
        self._looks_from_ground = looks_from_ground

    def register(self, task: Task) -> Fit:
        """In the narrowest window that has data, since a network cannot tell that it missed."""
        ground, (*narrower, widest) = self._is_from_ground(task), search_windows(task)
        for window in narrower:
            with suppress(EmptyWindow):
                return self.fit(task, window, ground)
        return self.fit(task, widest, ground)

    def fit(self, task: Task, window: Window, ground: bool) -> Fit:
        encoded = window.once(self, lambda: self._encode_reference(window))
        photo = task.once((self, ground), None, lambda: self._prepare_photo(task.photo, ground))
        return _NetworkFit(self._network, self.checkpoint.spec, encoded, photo, window)

    def describe(self, ground: bool) -> str:
        return self.checkpoint.description

    def weights_name(self, ground: bool) -> str:
        return self.checkpoint.name

    def _is_from_ground(self, task: Task) -> bool:
        if self._frozen or stated_view(task.photo, task.hints):
            return self._looks_from_ground(task)
        return task.prior.panoramic  # Judging the picture would need a backbone that this network has no other use for.

    def _encode_reference(self, window: Window) -> list[Tile]:
        if self._frozen:
            tokens = window.tokens(self._device)
            cell, to_plane = PATCH, tokens.to_plane
            parts = tiles(len(tokens.valid), tokens.valid.shape[1], FROZEN_TILE_CELLS, FROZEN_TILE_OVERLAP)
            parts = [part for part in parts if tokens.valid[part].any()] or parts
            inputs = (tokens.values[..., down, across].float() for down, across in parts)
        else:
            resolution = reference_resolution(self.checkpoint.spec)
            patch = window.read(resolution)
            cell, to_plane = resolution.cell, patch.to_plane
            (columns, rows), largest = size_of(patch.picture) // cell, resolution.least_side // cell
            parts = tiles(rows, columns, largest, int(PAPER_OVERLAP_SHARE * largest))
            crops = (patch.picture[None, enlarge(down, cell), enlarge(across, cell)] for down, across in parts)
            inputs = (normalise(crop, self._device) for crop in crops)

        encoded: list[Tile] = []
        for (down, across), values in zip(parts, inputs, strict=True):
            window.progress("Running the network on the reference", len(encoded) / len(parts))
            start, stop = cell * np.array([[across.start, down.start], [across.stop, down.stop]])
            encoded.append(Tile(self._network.encode_reference(values), stop - start, to_plane @ scaling(1, start)))
        return encoded

    def _prepare_photo(self, photo: Photo, ground: bool) -> PreparedPhoto:
        size = photo_size(self.checkpoint.spec, photo.size, ground)
        pictures = resize(photo.picture, size)[None]
        values = shared_dinov2(self._device)(pictures).float() if self._frozen else normalise(pictures, self._device)
        return PreparedPhoto(self._network.prepare_photo(values), size / photo.size, ground)


@dataclass(frozen=True)
class _NetworkFit(Fit):
    """The encoded map and the prepared photo. It has no camera."""

    network: OnTokens | OCGNet | ReCOT
    spec: Spec
    tiles: list[Tile]
    photo: PreparedPhoto
    window: Window

    @property
    def overall(self) -> Answer:
        return Answer("guess", self.spec.network, ground=self.photo.ground)

    def locate(self, click: np.ndarray) -> Answer:
        pair, window = self.photo, self.window
        clicks = torch.tensor(click[None] * pair.scale, dtype=torch.float32, device=pair.features[0].device)
        results = [
            (*locate(self.network, tile.features, pair.features, clicks, pair.ground), tile) for tile in self.tiles
        ]
        output, votes, tile = max(
            results, key=lambda found: (found[0].likeness if found[1] is None else found[1]).max()
        )

        spec, likelihood = self.spec, _array(output.likelihood)
        corners = np.clip(_array(output.boxes).reshape(2, 2), 0, tile.size)
        point = (
            _peak(likelihood) * tile.size / size_of(likelihood) if spec.guides.get("guided_boxes") else corners.mean(0)
        )
        box = np.r_[np.minimum(corners[0], point), np.maximum(corners[1], point)]
        measures = {"mass": _mass_within(likelihood, box, tile.size), "likeness": output.likeness.item()}
        if votes is not None:
            measures["votes"] = float(_array(votes).flat[likelihood.argmax()])
        view, views = "ground" if pair.ground else "drone", spec.training.get("views")
        untrained = views is not None and view not in views
        calibrated = spec.calibration.probability("ground" if pair.ground else "answer", measures)
        confidence = measures["mass"] if calibrated is None else calibrated
        searched = apply_to_box(tile.to_plane, (0, 0, *tile.size))
        return Answer(
            "guess",
            spec.network,
            point=apply(tile.to_plane, point),
            box=apply_to_box(tile.to_plane, box),
            ground=pair.ground,
            confidence=None if untrained else confidence,
            measures=measures,
            plausible=not untrained and confidence >= spec.calibration.floor,
            notes=(f"These weights were not trained on {view} views.",) if untrained else (),
            evidence=Evidence(window.reference.to_file, searched, *_explain(output, tile)),
        )


def _peak(likelihood: np.ndarray) -> np.ndarray:
    """In cells, to a fraction of one."""
    row, column = np.unravel_index(likelihood.argmax(), likelihood.shape)
    near = np.s_[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
    return np.average(pixel_centres(likelihood.shape[::-1])[near].reshape(-1, 2), 0, likelihood[near].ravel())


def _array(batch_of_one: Tensor) -> np.ndarray:
    return batch_of_one[0].float().cpu().numpy()


def _mass_within(likelihood: np.ndarray, box: np.ndarray, size: np.ndarray) -> float:
    """The likelihood of the cells that the box touches."""
    cells = box * np.tile(size_of(likelihood) / size, 2)
    (left, top), (right, bottom) = np.floor(cells[:2]).astype(int), np.ceil(cells[2:]).astype(int)
    return min(float(likelihood[top:bottom, left:right].sum()), 1.0)


def _explain(output: OCGNetOutput | ReCOTOutput, tile: Tile) -> tuple[tuple[Layer, ...], dict[str, np.ndarray]]:
    def to_plane(values: np.ndarray) -> np.ndarray:
        return tile.to_plane @ scaling(tile.size / size_of(values))

    if isinstance(output, OCGNetOutput):
        attention, photo_maps = _array(output.attention), {"Click map": _array(output.click_map)[0]}
        if output.enhancement is not None:
            photo_maps["Location enhancement"] = _array(output.enhancement)[0]
        return (Layer("Attention", attention, to_plane(attention)),), photo_maps
    steps = zip(*map(_array, (output.steps.responses.sigmoid(), output.step_boxes, output.step_scores)), strict=True)
    return tuple(
        Layer(f"Step {number}", response, to_plane(response), apply_to_box(tile.to_plane, box), float(score))
        for number, (response, box, score) in enumerate(steps, 1)
    ), {}
