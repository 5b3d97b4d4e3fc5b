"""The three stages for a ground photo. Its answers are never `verified`."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from crosspin.backends.answer import Answer, Evidence, Layer, Viewpoint
from crosspin.backends.ground.choice import Choice, Segment, belief_map, choose_objects, peaks
from crosspin.backends.ground.outlook import Outlook, read_outlook
from crosspin.backends.ground.pose import Poses, find_poses
from crosspin.backends.ground.ray import Sighting, follow, sight
from crosspin.backends.ground.terrain import Terrain, read_terrain
from crosspin.backends.ground.top_view import CELL_M, PIXEL_M
from crosspin.backends.match.frames import frame_around
from crosspin.backends.prior import Prior
from crosspin.backends.window import Window
from crosspin.geo.transforms import apply, resize, scaling, size_of, warp, whole_cells
from crosspin.nets.checkpoint import Checkpoint
from crosspin.nets.device import fast_dtype
from crosspin.nets.dinov2 import PATCH, shared_dinov2
from crosspin.nets.inference import for_inference
from crosspin.nets.kinds import Kind
from crosspin.nets.reader import COVERS, Reader
from crosspin.nets.refiner import Refiner
from crosspin.nets.segmenter import MASK_SIDE, SIDE, shared_segmenter
from crosspin.photos.photo import Photo

VIEW_SIDE = 224
SEGMENTED_M, SEGMENTED_LATTICE_M = 110, 30
RADIUS_HOLDS, LEAST_SPREAD_M = 0.9, 4


@dataclass(frozen=True)
class Pair:
    outlook: Outlook
    poses: Poses
    prior: Prior
    layers: tuple[Layer, ...]


class GroundBackend:
    def __init__(self, checkpoint: Checkpoint, refiner: Checkpoint, device: torch.device, outlines: bool) -> None:
        assert isinstance(checkpoint.network, Reader) and isinstance(refiner.network, Refiner)
        self.checkpoint, self._device, self._outlines = checkpoint, device, outlines
        self._reader = checkpoint.network.to(device)
        self._refiner = for_inference(refiner.network, device).to(fast_dtype(device))

    @torch.inference_mode()
    def ground_odds(self, photo: Photo) -> float:
        """The log-odds that the photo was taken from the ground."""
        picture = resize(photo.picture, whole_cells(photo.size, VIEW_SIDE, PATCH))
        return self._reader.from_ground(shared_dinov2(self._device)(picture[None]).float()).item()

    def encode_reference(self, window: Window) -> Terrain:
        return read_terrain(window, self._reader, self._refiner, self._device)

    def prepare_pair(self, window: Window, terrain: Terrain, photo: Photo, prior: Prior) -> Pair:
        window.progress("Finding the camera", 0.9)
        assert prior.lens is not None
        outlook = read_outlook(photo, prior.lens, self._reader, self._device)
        poses = find_poses(terrain, outlook, prior, self._refiner)
        (picture, trust), (position, heading, _, _) = outlook.top_view(PIXEL_M), poses.likeliest(poses.weights)
        pixel_m = PIXEL_M * (poses.weights @ poses.heights_m) / outlook.height_m
        frame = frame_around(position, math.degrees(heading), pixel_m, size_of(picture))
        layers = (
            Layer("Camera likelihood", poses.heat / poses.heat.max(), terrain.to_plane @ scaling(1, poses.corner)),
            Layer(
                "Warped photo",
                np.dstack([picture, np.asarray(255 * trust.clip(0, 1) ** 0.3, np.uint8)]),
                terrain.to_plane @ frame.to_plane,
            ),
        )
        return Pair(outlook, poses, prior, layers)

    def locate(self, window: Window, terrain: Terrain, pair: Pair, click: np.ndarray) -> Answer:
        seen, poses = sight(pair.outlook, click), pair.poses
        evidence = Evidence(window.reference.to_file, np.array(window.box), pair.layers)
        if seen.kinds[Kind.SKY] > 0.75:
            note = "The click is on the sky, which has no place on the map."
            return Answer("not_found", "match", notes=(note,), evidence=evidence, ground=True)

        places, odds = follow(terrain, poses, seen)
        belief = belief_map(terrain, places, odds)
        heat = Layer("Likelihood", belief / (belief.max() + 1e-12), terrain.to_plane @ scaling(CELL_M))
        evidence = replace(evidence, layers=(heat, *pair.layers))
        if belief.sum() < 0.1:
            note = "The clicked place seems to be beyond the map's edge."
            viewpoint = _viewpoint(terrain, pair, seen, odds.sum(1))
            return Answer("not_found", "match", notes=(note,), evidence=evidence, viewpoint=viewpoint, ground=True)

        choices: list[Choice | None] = []
        if seen.kind in COVERS:
            segment = self._segmenter(window, terrain) if self._outlines else None
            choices += choose_objects(terrain, belief, seen, poses.likeliest(odds.sum(1))[0], segment)
        notes = _notes(pair.prior, terrain, bool(choices), seen.kind)
        best, *others = (
            replace(self._answer(terrain, pair, seen, (places, odds), belief, choice), notes=notes)
            for choice in choices or [None]
        )
        return replace(best, evidence=evidence, runners_up=tuple(others))

    def _answer(
        self,
        terrain: Terrain,
        pair: Pair,
        seen: Sighting,
        rays: tuple[np.ndarray, np.ndarray],
        belief: np.ndarray,
        choice: Choice | None,
    ) -> Answer:
        (places, odds), point = rays, choice.point if choice else peaks(belief, 1)[0]
        distances = np.linalg.norm(places - point, axis=-1).ravel()
        order = distances.argsort()
        reach = float(distances[order[np.searchsorted(odds.ravel()[order].cumsum(), RADIUS_HOLDS)]])
        spread = math.hypot(reach, LEAST_SPREAD_M)
        near = max(float(odds.ravel()[distances < 8].sum()), choice.mass if choice else 0)
        measures = {
            "mass": near,
            "spread": spread,
            "looseness": math.log(spread),
            "placed": float(pair.prior.position is not None),
        }
        calibration = self.checkpoint.spec.calibration
        confidence = calibration.probability("ground", measures)
        return Answer(
            "guess",
            "match",
            apply(terrain.to_plane, point),
            outline=None if choice is None else apply(terrain.to_plane, choice.outline),
            radius=(calibration.radius(spread) or spread) * terrain.to_plane[0, 0],
            confidence=measures["mass"] if confidence is None else confidence,
            measures=measures,
            # The click is evidence too: the camera is where such a thing lies on its bearing.
            viewpoint=_viewpoint(terrain, pair, seen, (odds / (1 + (distances.reshape(odds.shape) / 5) ** 4)).sum(1)),
            ground=True,
        )

    def _segmenter(self, window: Window, terrain: Terrain) -> Segment:
        def segment(prompts: np.ndarray) -> list[tuple[np.ndarray, float]]:
            segmenter, extent = shared_segmenter(self._device), size_of(terrain.cover) * CELL_M
            side = min(SEGMENTED_M, extent.max())
            corner = np.round(prompts[0] / SEGMENTED_LATTICE_M) * SEGMENTED_LATTICE_M - side / 2
            to_metres = scaling(side / SIDE, np.clip(corner, 0, np.maximum(extent - side, 0)))

            def encode() -> list[torch.Tensor]:
                window.progress("Outlining the object", 0.95)
                return segmenter.encode(window.reference.read_frame(terrain.to_plane @ to_metres, (SIDE, SIDE)).picture)

            encoded = window.cache.get(("ground segments", window.key, *to_metres[:2, 2]), encode)
            points = apply(np.linalg.inv(to_metres), prompts)
            if not len(points := points[((points >= 0) & (points < SIDE)).all(1)]):
                return []
            logits, scores = segmenter.masks(encoded, points)
            to_mask = scaling(MASK_SIDE / SIDE) @ np.linalg.inv(to_metres) @ scaling(CELL_M)
            layers = logits.reshape(-1, MASK_SIDE, MASK_SIDE)
            masks = (warp(layer, to_mask, size_of(terrain.cover), cv2.BORDER_CONSTANT) > 0 for layer in layers)
            return list(zip(masks, scores.ravel().tolist(), strict=True))

        return segment


def _viewpoint(terrain: Terrain, pair: Pair, seen: Sighting, weights: np.ndarray) -> Viewpoint:
    position, heading, position_error, heading_error = pair.poses.likeliest(weights)
    return Viewpoint(
        apply(terrain.to_plane, position),
        math.degrees(heading),
        math.degrees(heading + seen.azimuth),
        pair.outlook.lens.fov_deg,
        position_error * terrain.to_plane[0, 0],
        heading_error,
    )


def _notes(prior: Prior, terrain: Terrain, has_object: bool, kind: Kind) -> tuple[str, ...]:
    if prior.position is None:
        notes = ["The camera's position was guessed from the picture, which often fails; give it if you know it."]
    else:
        notes = ["This is the likeliest place along the click's bearing from the camera."]
    if not has_object:
        seen = "The map shows no such object there" if kind in COVERS else "The range is from where it meets the ground"
        notes.append(f"{seen}, so there is no box.")
    if not terrain.scale_known:
        notes.append("The map's scale was assumed; give metres_per_pixel for a better answer.")
    return tuple(notes)
