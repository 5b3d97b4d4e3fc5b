"""The matcher's three stages."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F

from crosspin.backends.answer import Answer, Evidence, Layer
from crosspin.backends.match.candidates import Candidate, DescribedMap, find_candidates
from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.frames import REACH, Pyramid, footprint, frame_around, to_ground, view_extent
from crosspin.backends.match.outline import Segments, encode_segments, outline_object
from crosspin.backends.match.verdict import judge
from crosspin.backends.prior import Prior
from crosspin.backends.window import Window
from crosspin.geo.transforms import scaling
from crosspin.nets.checkpoint import Checkpoint
from crosspin.nets.descriptor import Descriptor
from crosspin.nets.device import fast_dtype
from crosspin.nets.dinov2 import PATCH
from crosspin.nets.extent import Extent
from crosspin.nets.inference import for_inference
from crosspin.nets.refiner import Refiner
from crosspin.nets.tiling import blend, tiles
from crosspin.photos.photo import Photo

TILE_CELLS, TILE_OVERLAP = 96, 16
GPS_DISAGREES_M = 60
WARPED_SIDE = 640


@dataclass(frozen=True)
class Pair:
    key: object  # Names this pair in the cache.
    photo: Pyramid
    prior: Prior
    candidates: list[Candidate]
    evidence: Evidence


class MatchBackend:
    def __init__(
        self, checkpoint: Checkpoint, refiner: Checkpoint, device: torch.device, extent: Extent | None
    ) -> None:
        """`extent` helps to choose outlines; without it there are none."""
        assert isinstance(checkpoint.network, Descriptor) and isinstance(refiner.network, Refiner)
        self.checkpoint, self._device, self._extent = checkpoint, device, extent and extent.to(device)
        self._descriptor = checkpoint.network.to(device)
        self._refiner = for_inference(refiner.network, device).to(fast_dtype(device))

    def encode_reference(self, window: Window) -> DescribedMap:
        tokens = window.tokens(self._device)
        parts = tiles(len(tokens.valid), tokens.valid.shape[1], TILE_CELLS, TILE_OVERLAP)
        descriptors = blend(parts, lambda down, across: self._descriptor(tokens.values[..., down, across].float())[0])
        return DescribedMap(F.normalize(descriptors, dim=0), tokens.valid, tokens.to_plane @ scaling(PATCH))

    def prepare_pair(self, window: Window, encoded: DescribedMap, photo: Photo, prior: Prior) -> Pair:
        window.progress("Matching the photo to the reference", 0.9)
        pyramid = Pyramid.of(photo)
        correlator = Correlator(self._refiner, window.reference, pyramid)
        candidates, heat = find_candidates(self._descriptor, encoded, correlator, prior)
        evidence = Evidence(
            window.reference.to_file, np.array(window.box), (Layer("Likelihood", heat, encoded.to_plane),)
        )
        if candidates:
            best = candidates[0].registration
            centre, extent = view_extent(best.camera)
            pixel = extent.max() / WARPED_SIDE
            frame = frame_around(centre, best.camera.heading_deg, pixel, np.ceil(extent / pixel))
            picture, covered = pyramid.rectify(best.camera, frame)
            warped = Layer("Warped photo", np.dstack([picture, covered.astype(np.uint8) * 255]), frame.to_plane)
            evidence = replace(
                evidence,
                layers=(*evidence.layers, warped),
                footprint=footprint(best.camera, 3 * REACH),
                matches=best.matches,
            )
        return Pair(object(), pyramid, prior, candidates, evidence)

    def locate(self, window: Window, encoded: DescribedMap, pair: Pair, click: np.ndarray) -> Answer:
        correlator = Correlator(self._refiner, window.reference, pair.photo)
        answers = judge(self.checkpoint.spec.calibration, correlator, pair.candidates, click)
        lost = Answer("not_found", "match", notes=(_why_not_found(window),), evidence=pair.evidence.without_pose())
        best = next(answers, lost)
        others = () if best.registered else tuple(answer for answer in answers if answer.point is not None)
        if not best.registered and (best.point is None or not best.plausible):
            return replace(lost, runners_up=others if best.point is None else (best, *others))
        best = replace(best, evidence=pair.evidence, notes=best.notes + _gps_note(window, pair), runners_up=others)
        if best.point is None or self._extent is None:
            return best
        return self._with_outline(window, correlator, pair, best, click)

    def _with_outline(
        self, window: Window, correlator: Correlator, pair: Pair, answer: Answer, click: np.ndarray
    ) -> Answer:
        camera = pair.candidates[0].registration.camera

        def encode() -> Segments:
            window.progress("Outlining the object", 0.95)
            assert self._extent is not None
            return encode_segments(correlator, camera, window.tokens(self._device), self._extent)

        segments = window.cache.get(("segments", pair.key), encode)
        on_plane = to_ground(camera, click)
        assert answer.point is not None and on_plane is not None
        outline = outline_object(segments, camera.moved(answer.point - on_plane), click, answer.point)
        if outline is None:
            return replace(answer, notes=(*answer.notes, "The map shows no matching object here, so there is no box."))
        return replace(answer, outline=outline)


def _why_not_found(window: Window) -> str:
    where = "on this map" if np.allclose(window.size, window.reference.plane_size) else "in the part that was searched"
    return f"The photo was not found {where}."


def _gps_note(window: Window, pair: Pair) -> tuple[str, ...]:
    if pair.prior.position is None or not window.reference.metres_per_pixel:
        return ()
    if not window.reference.contains(pair.prior.position):  # The report says so, for every backend.
        return ()
    camera = pair.candidates[0].registration.camera
    # A flat scene hardly tells a near wide lens from a far long one, so any place back along the view agrees.
    back, offset = camera.position[:2] - camera.target, np.subtract(pair.prior.position, camera.target)
    along = np.clip(offset @ back / (back @ back + 1e-9), 0, 2)
    apart = math.dist(offset, along * back)
    if apart <= GPS_DISAGREES_M + 0.3 * np.hypot(*offset):
        return ()
    return (f"This disagrees with the photo's GPS or given position, by about {apart:,.0f} m.",)
