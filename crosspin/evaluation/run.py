"""Locating cases whose answers are known."""

import math
from collections.abc import Sequence

import numpy as np

from crosspin.cli.batch import locate_cases
from crosspin.errors import InputError
from crosspin.evaluation.cases import Case
from crosspin.evaluation.metrics import Outcome
from crosspin.geo.transforms import apply
from crosspin.location import Location
from crosspin.locator import Locator


def evaluate(locator: Locator, cases: Sequence[Case]) -> list[Outcome]:
    """Every row must be usable: figures over only some of them would mislead."""
    for case in cases:
        if case.error:
            raise InputError(case.error)
        if not (case.true_point or case.true_box or case.absent):
            raise InputError(
                f"Case {case.id} has no true answer: give true_x and true_y, true_x1 to true_y2, or absent."
            )
    outcomes = {
        index: Outcome(cases[index], location, _error_m(locator, cases[index], location))
        for index, location in locate_cases(locator, cases)
    }
    return [outcomes[index] for index in range(len(cases))]


def _error_m(locator: Locator, case: Case, location: Location) -> float | None:
    """From the true point, or else from the true box's centre."""
    truth = case.true_point or (case.true_box and tuple(np.reshape(case.true_box, (2, 2)).mean(0)))
    if case.absent or not truth:
        return None
    try:
        _, reference = locator.inputs.open_reference(case.reference, case.hints)
    except InputError:
        return math.inf
    if not reference.metres_per_pixel:
        return None
    if location.x is None or location.y is None:
        return math.inf
    return math.dist(*apply(reference.to_plane, [truth, (location.x, location.y)]))
