"""Fitting a checkpoint's confidence and radius to how often it is right on rendered cases."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from crosspin.data.cases import Case
from crosspin.data.imagery import Source
from crosspin.data.rendered_cases import render_cases
from crosspin.errors import CheckpointError
from crosspin.evaluation.metrics import WRONG_BEYOND_M, Outcome
from crosspin.evaluation.run import evaluate
from crosspin.hints import BACKENDS
from crosspin.location import Location
from crosspin.locator import Locator
from crosspin.nets.calibration import Calibration
from crosspin.nets.checkpoint import load_checkpoint, save_checkpoint

SEED = 1
POSE_RIGHT_WITHIN_M = 25
RADIUS_COVERS = 0.9
# The share of clicks on a wrong map that may still get a guess from `auto`, by where the guess comes from.
MATCHER_FALSE_GUESSES, NETWORK_FALSE_GUESSES = 0.12, 0.02


def calibrate(path: Path, sources: list[Source], scenes: int, device: str | None) -> Calibration:
    """Store the calibration in the checkpoint, whose weights stay as they are."""
    checkpoint = load_checkpoint(path)
    if checkpoint.spec.origin != "crosspin" or checkpoint.spec.network not in BACKENDS:
        raise CheckpointError(f"{path.name} cannot be calibrated: only Crosspin's match, ocgnet and recot files can.")
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "raw.safetensors")
        save_checkpoint(raw, replace(checkpoint.spec, calibration=Calibration()), checkpoint.network)
        locator = Locator(checkpoint=raw, device=device, outlines=False)
        outcomes = evaluate(locator, render_cases(sources, scenes, Path(folder), SEED))
    calibration = fit_calibration([outcome for outcome in outcomes if outcome.location.measures])
    save_checkpoint(path, replace(checkpoint.spec, calibration=calibration), checkpoint.network)
    return calibration


def fit_calibration(outcomes: list[Outcome]) -> Calibration:
    measures = [outcome.location.measures for outcome in outcomes]
    errors = np.array([_error_m(outcome.case, outcome.location) for outcome in outcomes])
    right = (errors <= WRONG_BEYOND_M) | [outcome.in_box for outcome in outcomes]
    if "merit" not in measures[0]:
        claims = {"answer": _fit_logistic(measures, ("mass", "likeness"), right)}
        return Calibration(claims, _floor(claims, outcomes, NETWORK_FALSE_GUESSES))

    claims = {
        "pose": _fit_logistic(measures, ("merit",), right | (errors <= POSE_RIGHT_WITHIN_M)),
        "answer": _fit_logistic(measures, ("merit", "looseness"), right),
    }
    sure = np.array([(Calibration(claims).probability("pose", row) or 0) >= RADIUS_COVERS for row in measures])
    ratios = (errors / [row["spread"] for row in measures])[sure]
    radius = round(float(np.quantile(ratios, RADIUS_COVERS, method="higher")), 3) if sure.any() else None
    return Calibration(claims, _floor({"answer": claims["pose"]}, outcomes, MATCHER_FALSE_GUESSES), radius)


def _floor(claims: dict[str, dict[str, float]], outcomes: list[Outcome], share: float) -> float:
    """The probability that only `share` of the answers on a wrong map exceed."""
    absent = [outcome.location.measures for outcome in outcomes if outcome.case.absent]
    chances = [Calibration(claims).probability("answer", measures) or 0.0 for measures in absent]
    return round(float(np.quantile(chances or [0.0], 1 - share)), 4)


def _error_m(case: Case, location: Location) -> float:
    if case.true_point is None or location.x is None or location.y is None:
        return math.inf
    return math.dist(case.true_point, (location.x, location.y)) * (case.hints.metres_per_pixel or 1)


def _fit_logistic(measures: list[dict[str, float]], names: tuple[str, ...], right: np.ndarray) -> dict[str, float]:
    values = np.array([[row[name] for name in names] for row in measures])
    mean, deviation = values.mean(0), values.std(0) + 1e-9

    def cost(weights: np.ndarray) -> float:
        logits = weights[0] + (values - mean) / deviation @ weights[1:]
        return np.logaddexp(0, np.where(right, -logits, logits)).sum() + 0.05 * np.square(weights).sum()

    bias, *scaled = minimize(cost, np.zeros(len(names) + 1)).x
    weights = scaled / deviation
    return dict(zip(("bias", *names), np.r_[bias - weights @ mean, weights].round(4).tolist(), strict=True))
