"""How much the rectified photo and the map look alike under a pose, by both fine texture and meaning."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.frames import frame_over
from crosspin.backends.match.register import REACH, Registration
from crosspin.nets.descriptor import Descriptor
from crosspin.nets.dinov2 import PATCH, shared_dinov2
from crosspin.nets.refiner import SHARPNESS

SIDE = 168
FEWEST_TOKENS = 9
LEAST_CONTRAST = 2  # Grey levels. Any flat picture is like any other.
# Rounded from a logistic fit to right and wrong poses on rendered cases, so that merit is about a log of odds.
WEIGHTS = {"texture": 4.0, "tokens": 12.0, "descriptors": 5.0, "matches": 0.5}


def weigh(descriptor: Descriptor, correlator: Correlator, registration: Registration) -> float:
    """The pose's merit: about 5 for a chance likeness, and 10 or more for a clear match."""
    camera = registration.camera
    frame = frame_over(camera, SIDE, 2 * PATCH)
    picture, covered = correlator.photo.rectify(camera, frame)
    patch = correlator.reference.read_frame(frame.to_plane, frame.size)
    shared = torch.from_numpy((covered & patch.valid)[PATCH // 2 :: PATCH, PATCH // 2 :: PATCH])
    cosines, usable = correlator.cosines(camera, frame, REACH)
    if shared.sum() < FEWEST_TOKENS or not usable.any() or picture[covered].std(0).max() < LEAST_CONTRAST:
        return 0.0

    tokens = shared_dinov2(descriptor.project.weight.device)(np.stack([picture, patch.picture])).float()
    plain, described = descriptor.standardise(tokens)[:, :, shared], descriptor(tokens)[:, :, shared]
    plain = plain - plain.mean(2, keepdim=True)
    shifts = (SHARPNESS * cosines[usable]).flatten(1).softmax(1).unflatten(1, cosines.shape[2:])
    odds_of_staying = shifts[:, REACH - 1 : REACH + 2, REACH - 1 : REACH + 2].mean((1, 2)) * shifts[0].numel()
    measures = {
        "texture": (0.5 * odds_of_staying + 0.5).log().mean(),
        "tokens": F.cosine_similarity(plain[0], plain[1], dim=0).mean(),
        "descriptors": F.cosine_similarity(described[0], described[1], dim=0).mean(),
        "matches": math.log1p(len(registration.matches)),
    }
    return sum(weight * float(measures[name]) for name, weight in WEIGHTS.items())
