"""OCGNet and ReCOT as backends. They give their own unaided answer, which is always a guess."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from crosspin.backends.answer import Answer, Evidence, Layer
from crosspin.backends.prior import Prior
from crosspin.backends.window import Resolution, Window
from crosspin.geo.photo import Photo
from crosspin.geo.transforms import apply_to_box, resize, scaling, size_of, whole_cells
from crosspin.nets.checkpoint import Checkpoint
from crosspin.nets.dinov2 import PATCH, shared_dinov2
from crosspin.nets.pixels import normalise
from crosspin.nets.spec import FROZEN
from crosspin.nets.tiling import enlarge, tiles
from ocgnet import OCGNet, OCGNetOutput
from recot import ReCOT, ReCOTOutput

FROZEN_PHOTO_SIDE = 224
FROZEN_TILE_CELLS, FROZEN_TILE_OVERLAP = 72, 12
# CVOGL's tiles are 1024 px at 0.3 to 0.5 m; its photos are 256 px high.
PAPER_RESOLUTION = Resolution(0.5, 1024, 32)
PAPER_TILE_CELLS, PAPER_TILE_OVERLAP = 32, 6
PAPER_PHOTO_SIZES = {False: (256, 256), True: (512, 256)}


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
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        assert isinstance(checkpoint.network, OCGNet | ReCOT)
        self.checkpoint, self._device = checkpoint, device
        self._network = checkpoint.network.to(device)
        self._frozen = checkpoint.spec.backbone == FROZEN

    def encode_reference(self, window: Window) -> list[Tile]:
        if self._frozen:
            tokens = window.tokens(self._device)
            cell, to_plane = PATCH, tokens.to_plane
            parts = tiles(len(tokens.valid), tokens.valid.shape[1], FROZEN_TILE_CELLS, FROZEN_TILE_OVERLAP)
            parts = [part for part in parts if tokens.valid[part].any()] or parts
            inputs = (tokens.values[..., down, across].float() for down, across in parts)
        else:
            patch = window.read(PAPER_RESOLUTION)
            cell, to_plane = PAPER_RESOLUTION.cell, patch.to_plane
            columns, rows = size_of(patch.picture) // cell
            parts = tiles(rows, columns, PAPER_TILE_CELLS, PAPER_TILE_OVERLAP)
            crops = (patch.picture[None, enlarge(down, cell), enlarge(across, cell)] for down, across in parts)
            inputs = (normalise(crop, self._device) for crop in crops)

        encoded: list[Tile] = []
        for (down, across), values in zip(parts, inputs, strict=True):
            window.progress("Running the network on the reference", len(encoded) / len(parts))
            start, stop = cell * np.array([[across.start, down.start], [across.stop, down.stop]])
            encoded.append(Tile(self._network.encode_reference(values), stop - start, to_plane @ scaling(1, start)))
        return encoded

    def prepare_pair(self, window: Window, encoded: list[Tile], photo: Photo, prior: Prior) -> PreparedPhoto:
        size = whole_cells(photo.size, FROZEN_PHOTO_SIDE, PATCH) if self._frozen else PAPER_PHOTO_SIZES[prior.ground]
        pictures = resize(photo.picture, size)[None]
        values = shared_dinov2(self._device)(pictures).float() if self._frozen else normalise(pictures, self._device)
        return PreparedPhoto(self._network.prepare_photo(values), size / photo.size, prior.ground)

    def locate(self, window: Window, encoded: list[Tile], pair: PreparedPhoto, click: np.ndarray) -> Answer:
        clicks = torch.tensor(click[None] * pair.scale, dtype=torch.float32, device=self._device)
        results = ((self._run(tile, pair, clicks), tile) for tile in encoded)
        output, tile = max(results, key=lambda result: result[0].likeness.item())

        box = np.clip(_array(output.boxes).reshape(2, 2), 0, tile.size).ravel()
        layers, photo_maps = _explain(output, tile)
        searched = apply_to_box(tile.to_plane, (0, 0, *tile.size))
        on_plane = apply_to_box(tile.to_plane, box)
        untrained_view = pair.ground and self.checkpoint.spec.training.get("views") == ["drone"]
        mass = _mass_within(_array(output.likelihood), box, tile.size)
        measures = {"mass": mass, "likeness": output.likeness.item()}
        calibrated = self.checkpoint.spec.calibration.probability("answer", measures)
        confidence = mass if calibrated is None else calibrated
        return Answer(
            "guess",
            self.checkpoint.spec.network,
            point=(on_plane[:2] + on_plane[2:]) / 2,
            box=on_plane,
            confidence=None if untrained_view else confidence,
            measures=measures,
            plausible=not untrained_view and confidence >= self.checkpoint.spec.calibration.floor,
            notes=("These weights were trained on drone views only.",) if untrained_view else (),
            evidence=Evidence(window.reference.to_file, searched, layers, photo_maps),
        )

    def _run(self, tile: Tile, pair: PreparedPhoto, clicks: Tensor) -> OCGNetOutput | ReCOTOutput:
        if isinstance(self._network, OCGNet):
            return self._network.locate(tile.features, pair.features, clicks, pair.ground)
        return self._network.locate(tile.features, pair.features, clicks)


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
