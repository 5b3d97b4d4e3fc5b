"""Turning candidate poses and a click into answers, each with a status that it has earned."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from crosspin.backends.answer import Answer
from crosspin.backends.match.candidates import Candidate
from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.frames import to_ground
from crosspin.backends.match.refine import place_click
from crosspin.nets.calibration import Calibration

# A photo is registered when its pose is this likely, against all rivals, and this many blocks agree.
REGISTERED_PROBABILITY, REGISTERED_AGREEMENT = 0.97, 0.25
VERIFIED_CONFIDENCE = 0.9
VERIFIED_RADIUS_M = 8
VERIFIED_RADIUS_SHARE = 0.07  # Of the view's width, where the map's scale is unknown.
SAME_PLACE_SHARE = 0.08  # Of the view's width.
HORIZON_SPANS = 6
UNCALIBRATED = 0.5


def judge(
    calibration: Calibration, correlator: Correlator, candidates: list[Candidate], click: np.ndarray
) -> Iterator[Answer]:
    """An answer for each candidate, computed only when asked for."""
    places = [to_ground(candidate.registration.camera, click) for candidate in candidates]
    for candidate, place in zip(candidates, places, strict=True):
        chance = UNCALIBRATED
        if "pose" in calibration.claims:
            # A pose competes with the photo being on no part of the map, and with poses that put the click elsewhere.
            same = SAME_PLACE_SHARE * candidate.registration.camera.span
            rivals = [
                other
                for other, there in zip(candidates, places, strict=True)
                if other is not candidate and (place is None or there is None or math.dist(place, there) > same)
            ]
            logits = [calibration.logit("pose", {"merit": pose.merit}) for pose in (candidate, *rivals)]
            chance = float(softmax([*logits, 0])[0])
        yield _answer(calibration, correlator, candidate, chance, place)


def _answer(
    calibration: Calibration, correlator: Correlator, candidate: Candidate, chance: float, on_plane: np.ndarray | None
) -> Answer:
    camera = candidate.registration.camera
    registered = chance >= REGISTERED_PROBABILITY and candidate.registration.agreement >= REGISTERED_AGREEMENT
    if on_plane is None or math.dist(on_plane, camera.target) > HORIZON_SPANS * camera.span:
        return Answer(
            "not_found", "match", notes=("The click is on the sky or the far horizon.",), registered=registered
        )
    placement = place_click(correlator, candidate.registration, on_plane)
    if not correlator.reference.contains(placement.point):
        note = "The photo matches this map, but the clicked place is beyond the map's edge."
        return Answer("not_found", "match", notes=(note,), registered=registered)

    measures = {
        "merit": candidate.merit,
        "spread": placement.spread,
        "looseness": math.log(placement.spread / camera.span),
    }
    calibrated = calibration.probability("answer", measures)
    confidence = chance if calibrated is None else min(chance, calibrated)
    # With a pose that may be altogether wrong, no circle would hold 90% of the errors.
    radius = calibration.radius(placement.spread) if chance >= VERIFIED_CONFIDENCE else None
    tight = VERIFIED_RADIUS_M if correlator.reference.metres_per_pixel else VERIFIED_RADIUS_SHARE * camera.span
    verified = registered and radius is not None and radius <= tight and confidence >= VERIFIED_CONFIDENCE
    alone = calibration.probability("pose", measures) or UNCALIBRATED
    ambiguous = chance < REGISTERED_PROBABILITY <= alone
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
        registered=registered,
        ambiguous=ambiguous,
        plausible=alone >= calibration.floor,
        measures=measures,
    )
