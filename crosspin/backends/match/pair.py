"""What is cached of one photo in one window: its candidate poses, and what they say of the photo as a whole."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from crosspin.backends.answer import Answer
from crosspin.backends.match.candidates import Candidate
from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.frames import Pyramid, footprint, frame_around, view_extent
from crosspin.backends.match.verdict import judge_photo
from crosspin.backends.prior import Prior
from crosspin.backends.window import Window
from crosspin.evidence import Evidence, Layer
from crosspin.geo.camera import Camera
from crosspin.nets.calibration import Calibration

WARPED_SIDE = 640
FOOTPRINT_REACH = 3  # Times what is useful for matching.


@dataclass(frozen=True)
class Pair:
    photo: Pyramid
    candidates: list[Candidate]  # Best first.
    evidence: Evidence
    overall: Answer
    lost: Answer  # For when no pose will do.
    gps_notes: tuple[str, ...] = ()
    key: object = field(default_factory=object)  # Names this pair in the cache.

    @classmethod
    def of(
        cls,
        candidates: list[Candidate],
        likelihood: Layer,
        correlator: Correlator,
        calibration: Calibration,
        window: Window,
        prior: Prior,
    ) -> "Pair":
        evidence = Evidence(window.reference.to_file, np.array(window.box), (likelihood,))
        whole = np.allclose(window.size, window.reference.plane_size)
        why = f"The photo was not found {'on this map' if whole else 'in the part that was searched'}."
        lost = Answer("not_found", "match", notes=(why,), evidence=evidence)
        if not candidates:
            return cls(correlator.photo, candidates, evidence, lost, lost)
        best, config = candidates[0].alignment, correlator.config
        evidence = replace(
            evidence,
            layers=(likelihood, _warped_photo(correlator, best.camera)),
            footprint=footprint(best.camera, FOOTPRINT_REACH * config.useful_spans),
            matches=best.matches,
        )
        overall, notes = (
            judge_photo(calibration, correlator, candidates),
            _gps_notes(window, prior, best.camera, config),
        )
        overall = lost if overall is None else replace(overall, evidence=evidence, notes=overall.notes + notes)
        return cls(correlator.photo, candidates, evidence, overall, lost, notes)


def _warped_photo(correlator: Correlator, camera: Camera) -> Layer:
    centre, extent = view_extent(camera, correlator.config.useful_spans)
    pixel = extent.max() / WARPED_SIDE
    frame = frame_around(centre, camera.heading_deg, pixel, np.ceil(extent / pixel))
    picture, covered = correlator.photo.rectify(camera, frame)
    return Layer("Warped photo", np.dstack([picture, covered.astype(np.uint8) * 255]), frame.to_plane)


def _gps_notes(window: Window, prior: Prior, camera: Camera, config: MatchConfig) -> tuple[str, ...]:
    if prior.position is None or not window.reference.metres_per_pixel:
        return ()
    if not window.reference.contains(prior.position):  # The report says so, for every backend.
        return ()
    # A flat scene hardly tells a near wide lens from a far long one, so any place back along the view agrees.
    back, offset = camera.position[:2] - camera.target, np.subtract(prior.position, camera.target)
    along = np.clip(offset @ back / (back @ back + 1e-9), 0, 2)
    apart = math.dist(offset, along * back)
    if apart <= config.gps_disagrees_m + config.gps_disagrees_share * np.hypot(*offset):
        return ()
    return (f"This disagrees with the photo's GPS or given position, by about {apart:,.0f} m.",)
