"""Turning candidate poses and a click into answers, each with a status that it has earned."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from crosspin.backends.answer import Answer
from crosspin.backends.match.candidates import Candidate
from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.frames import to_ground
from crosspin.backends.match.refine import place_click
from crosspin.geo.camera import Camera
from crosspin.nets.calibration import Calibration

UNCALIBRATED = 0.5


def judge_photo(calibration: Calibration, correlator: Correlator, candidates: list[Candidate]) -> Answer | None:
    """The verdict on the best pose, as on a click in the photo's middle; None if it is no better than chance."""
    alignment = candidates[0].alignment
    probe = correlator.photo.size / 2
    if not correlator.reference.contains(alignment.camera.target) and len(alignment.matches):
        probe = np.median(alignment.matches[:, 0], axis=0)
    answer = next(judge(calibration, correlator, candidates, probe, may_register=True))
    if not answer.registered and (answer.point is None or not answer.plausible):
        return None
    whole = replace(answer, point=None, radius=None)
    return replace(whole, status="verified", notes=()) if answer.registered else whole


def judge(
    calibration: Calibration, correlator: Correlator, candidates: list[Candidate], click: np.ndarray, may_register: bool
) -> Iterator[Answer]:
    """An answer for each candidate, computed only when asked for."""
    config, places = correlator.config, [to_ground(candidate.alignment.camera, click) for candidate in candidates]
    for candidate, place in zip(candidates, places, strict=True):
        chance = UNCALIBRATED
        if "pose" in calibration.claims:
            # A pose competes with the photo being on no part of the map, and with poses that put the click elsewhere.
            same = config.same_place_spans * candidate.alignment.camera.span
            rivals = [
                other
                for other, there in zip(candidates, places, strict=True)
                if other is not candidate and not math.dist(place, there) <= same
            ]
            logits = [calibration.logit("pose", {"score": pose.score}) for pose in (candidate, *rivals)]
            chance = float(softmax([*logits, 0])[0])
        registered = may_register and _registers(candidate, chance, config)
        yield _answer(calibration, correlator, candidate, chance, registered, place)


def is_near_enough(camera: Camera, places: np.ndarray, spans: float) -> bool:
    """To its target. A place that is NaN, being above the horizon, is not."""
    return bool((np.linalg.norm(places - camera.target, axis=-1) <= spans * camera.span).all())


def _registers(candidate: Candidate, chance: float, config: MatchConfig) -> bool:
    return chance >= config.registered_probability and candidate.alignment.agreement >= config.registered_agreement


def _answer(
    calibration: Calibration,
    correlator: Correlator,
    candidate: Candidate,
    chance: float,
    registered: bool,
    on_plane: np.ndarray,
) -> Answer:
    camera, config = candidate.alignment.camera, correlator.config
    unplaced = Answer("not_found", "match", registered=registered, viewpoint=candidate.viewpoint)
    if not is_near_enough(camera, on_plane, config.horizon_spans):
        return replace(unplaced, notes=("The click is on the sky or the far horizon.",))
    placement = place_click(correlator, candidate.alignment, on_plane)
    if not correlator.reference.contains(placement.point):
        return replace(unplaced, notes=("The photo matches this map, but the clicked place is beyond the map's edge.",))

    measures = candidate.measures | {
        "score": candidate.score,
        "agreement": candidate.alignment.agreement,
        "spread": placement.spread,
        "looseness": math.log(placement.spread / camera.span),
    }
    calibrated = calibration.probability("answer", measures)
    confidence = chance if calibrated is None else min(chance, calibrated)
    # With a pose that may be altogether wrong, no circle would hold 90% of the errors.
    radius = calibration.radius(placement.spread) if chance >= config.verified_confidence else None
    scaled = correlator.reference.metres_per_pixel
    tight = config.verified_radius_m if scaled else config.verified_radius_spans * camera.span
    verified = registered and radius is not None and radius <= tight and confidence >= config.verified_confidence
    alone = calibration.probability("pose", measures) or UNCALIBRATED
    ambiguous = chance < config.registered_probability <= alone
    if registered:
        note = "The photo matches this map, but not closely at the click."
    else:
        note = "More than one place on this map looks like the photo." if ambiguous else "The match is not confirmed."
    return Answer(
        "verified" if verified else "guess",
        "match",
        placement.point,
        radius=radius,
        confidence=confidence,
        notes=() if verified else (note,),
        viewpoint=candidate.viewpoint,
        registered=registered,
        ambiguous=ambiguous,
        plausible=alone >= calibration.floor,
        measures=measures,
    )
