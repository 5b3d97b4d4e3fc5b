"""Fit the weights that choose an outline to rendered clicks, and measure them on scenes that each fit leaves out.

python benchmarks/boxes.py IMAGERY CACHE

It rewrites checkpoints/outline.json. Empty CACHE after changing the scenes, the networks or the box head.
"""

import json
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from box_cases import PHOTO_SIZE, Label, Scene, draw_scene, list_places
from scipy.optimize import minimize
from scipy.special import expit, softmax

from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.cover import BUILDING, ROAD, TREE, feature_grids, read_cover
from crosspin.backends.match.cues import Cues, measure
from crosspin.backends.match.frames import Pyramid
from crosspin.backends.match.outline import WEIGHTS_FILE, Weights, best_mask, choose, trace
from crosspin.backends.match.segments import Segments, encode_segments, find_masks
from crosspin.backends.window import Window, Workspace
from crosspin.evaluation.metrics import iou
from crosspin.geo.transforms import apply, bounds, pixel_centres, sample, scaling, size_of
from crosspin.hints import Placement
from crosspin.maps.memory import MemoryReference
from crosspin.nets.box_head import BoxHead
from crosspin.nets.checkpoint import bundled_checkpoint, load_checkpoint
from crosspin.nets.refiner import ReliefRefiner
from crosspin.photos.memory import Picture

SCENES = {
    "pardubice": 48,
    "pardubice, held out": 20,
    "estonia": 32,
    "nepal": 10,
    "chateaugiron": 12,
    "boston": 8,
    "drawn": 8,
}
WHOLE_CUES = (
    "from_box", "from_photo", "like_photo", "like_map", "in_one_piece", "squareness", "point_depth", "under_proposal",
    "over_proposal", "like_filled_proposal", "like_confirmed_proposal", "building", "building_around",
    "like_built_patch", "like_built_box", "like_built_in_proposal",
)  # fmt: skip
BOXED_CUES = (
    "agreement", "best_agreement", "like_clicked", "clicked_stability", "clicked_leaves_photo", "stability", "solidity",
    "elongation", "leaves_frame", "share_of_photo", "vehicle_sized", "dwarfs_clicked", "like_proposal", "building",
    "building_around", "tree", "clicked_building", "clicked_tree", "clicked_road",
)  # fmt: skip
COVERED_BY = {BUILDING: (Label.BUILDING,), TREE: (Label.TREE,), ROAD: (Label.ROAD, Label.PARKED)}
SAMPLES_PER_CELL, LEAST_KNOWN, PROBE_RIDGE = 6, 0.8, 0.05
# People draw a box around all that belongs to a building: from tight on its footprint to this much wider on each side.
LOOSENESS = (0, 0.07, 0.14)
GOOD_IOU, IOU_SOFTNESS, RIDGE = 0.55, 0.1, 0.01
FULL_WEIGHT_SIDE_M = 50  # People ask for large things more often than the rendered clicks do.
RARE_KINDS, RARE_WEIGHT = ("tree", "pitch"), 3  # They stand for every object that is not a building.
KEPT_BOXES = 0.95  # The share of right boxes that must pass as objects.
FOLDS = 3


@dataclass(frozen=True)
class Trial:
    scene: int
    kind: str
    cues: Cues
    ious: np.ndarray | None  # (looseness, masks); None where there should be no box.


def encoded_scenes(imagery: Path, cache: Path) -> Iterator[tuple[Scene, Segments]]:
    head, refiner = (load_checkpoint(bundled_checkpoint(name)).network.eval() for name in ("box_head", "relief"))
    assert isinstance(head, BoxHead) and isinstance(refiner, ReliefRefiner)
    places = list_places(imagery)
    for seed, (source, count) in enumerate(SCENES.items()):
        for number in range(count):
            if not (file := cache / f"{seed}-{number}.pickle").exists():
                random = np.random.default_rng([seed, number])
                scene = draw_scene(places[source](random), random)
                placement = Placement(metres_per_pixel=scene.metres_per_pixel)
                reference = MemoryReference(Picture.of(scene.map, "map"), placement)
                box, photo = (0, 0, *reference.plane_size), Pyramid([scene.photo], np.array(PHOTO_SIZE))
                tokens = Window(reference, box, box, Workspace()).tokens(torch.device("cpu"))
                segments = encode_segments(
                    Correlator(refiner, reference, photo, MatchConfig()), scene.camera, tokens, head
                )
                file.write_bytes(pickle.dumps((scene, segments)))
            yield pickle.loads(file.read_bytes())


def fit_probes(scenes: Iterable[tuple[Scene, Segments]]) -> dict[str, np.ndarray]:
    """Ridge regression from each cell's features to the share of each kind of cover in it."""
    moments: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(()))
    for scene, segments in scenes:
        grids, to_map = feature_grids(segments), scaling(1 / scene.metres_per_pixel)
        frame = segments.frame
        for name, labels, to_labels in (
            ("tokens", scene.map_labels, to_map @ np.linalg.inv(segments.to_cells)),
            ("map", scene.map_labels, to_map @ frame.to_plane @ scaling(frame.size / size_of(grids["map"]))),
            ("photo", scene.photo_labels, scaling(PHOTO_SIZE / size_of(grids["photo"]))),
        ):
            shares, known = _shares(labels, to_labels, size_of(grids[name]))
            features = np.pad(grids[name][known], ((0, 0), (0, 1)), constant_values=1)
            moments[name] = moments[name] + (features.T @ np.hstack([features, shares[known]])).astype(float)
    probes = {}
    for name, sums in moments.items():
        squares, products = np.split(sums / sums[-1, len(sums) - 1], [len(sums)], 1)
        ridge = PROBE_RIDGE * (np.diag(squares) - squares[-1] ** 2).mean() * (np.arange(len(sums)) < len(sums) - 1)
        probes[name] = np.linalg.solve(squares + np.diag(ridge), products).astype(np.float32)
    return probes


def _shares(labels: np.ndarray, to_labels: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = apply(to_labels, pixel_centres(tuple(cells * SAMPLES_PER_CELL)) / SAMPLES_PER_CELL)
    found = sample(labels, places, nearest=True)
    known = (found != Label.UNKNOWN) & (np.abs(places / size_of(labels) - 0.5) < 0.5).all(-1)
    layers = np.dstack([*(np.isin(found, COVERED_BY[kind]) for kind in sorted(COVERED_BY)), known])
    shares = cv2.resize(layers.astype(np.float32), cells.tolist(), interpolation=cv2.INTER_AREA)
    return shares[..., :-1], shares[..., -1] > LEAST_KNOWN


def run_trials(scenes: Iterable[tuple[Scene, Segments]], probes: dict[str, np.ndarray]) -> Iterator[Trial]:
    for number, (scene, segments) in enumerate(scenes):
        cover = read_cover(segments, probes)
        for click in scene.clicks:
            if (masks := find_masks(segments, click.camera, click.pixel, click.point)) is None:
                continue
            ious = None
            if click.box is not None:
                outlines = [trace(masks, index) for index in range(len(masks.scores))]
                outwards = np.tile(click.box[2:] - click.box[:2], 2) * (-1, -1, 1, 1)
                truths = [(click.box + share * outwards).tolist() for share in LOOSENESS]
                ious = np.array(
                    [[0 if one is None else iou(bounds(one).tolist(), box) for one in outlines] for box in truths]
                )
            yield Trial(number, click.kind, measure(masks, cover), ious)


def _table(trials: list[Trial], names: tuple[str, ...]) -> np.ndarray:
    """(trials, masks, cues)"""
    return np.array([[trial.cues[name] for name in names] for trial in trials]).swapaxes(1, 2)


def _minimise(loss: Callable[[np.ndarray], float], count: int) -> np.ndarray:
    return minimize(loss, np.zeros(count), method="L-BFGS-B").x


def fit_whole(trials: list[Trial]) -> dict[str, float]:
    """A softmax over each click's masks, fitted to put its weight on those whose box is right."""
    fair = [(trial, trial.ious) for trial in trials if trial.ious is not None and trial.ious.max() > GOOD_IOU]
    values, areas = np.split(_table([trial for trial, _ in fair], (*WHOLE_CUES, "area")), [-1], -1)
    ious, usable = np.array([ious for _, ious in fair]), areas[..., 0] > 0
    goodness, spreads = expit((ious - GOOD_IOU) / IOU_SOFTNESS).mean(1), values[usable].std(0)
    sides = np.sqrt(areas[np.arange(len(fair)), ious[:, 0].argmax(1), 0]).clip(max=FULL_WEIGHT_SIDE_M)

    def loss(weights: np.ndarray) -> float:
        chances = softmax(np.where(usable, values @ (weights / spreads), -np.inf), 1)
        return RIDGE * weights @ weights - np.average(np.log((chances * goodness).sum(1)), weights=sides)

    return dict(zip(WHOLE_CUES, (_minimise(loss, len(spreads)) / spreads).round(3).tolist(), strict=True))


def fit_boxed(trials: list[Trial], whole: dict[str, float]) -> tuple[dict[str, float], float]:
    """Logistic regression, between right boxes and the best masks of clicks that should have none."""
    trials = [one for one in trials if one.ious is None or one.ious[:, best_mask(one.cues, whole)].max() >= 0.5]
    values = _table(trials, BOXED_CUES)[np.arange(len(trials)), [best_mask(one.cues, whole) for one in trials]]
    boxed, spreads = np.array([one.ious is not None for one in trials]), values.std(0)
    counts = np.where([one.kind in RARE_KINDS for one in trials], RARE_WEIGHT, 1.0)
    counts /= np.where(boxed, counts[boxed].sum(), counts[~boxed].sum())
    standard = (values - values.mean(0)) / spreads

    def loss(terms: np.ndarray) -> float:
        log_odds = standard @ terms[1:] + terms[0]
        return RIDGE * terms[1:] @ terms[1:] + np.average(np.logaddexp(0, log_odds) - boxed * log_odds, weights=counts)

    weights = (_minimise(loss, len(spreads) + 1)[1:] / spreads).round(3)
    least = np.quantile(values[boxed] @ weights, 1 - KEPT_BOXES)
    return dict(zip(BOXED_CUES, weights.tolist(), strict=True)), round(float(least), 3)


def fit(trials: list[Trial], probes: dict[str, np.ndarray]) -> Weights:
    whole = fit_whole(trials)
    return Weights(probes, whole, *fit_boxed(trials, whole))


def show_left_out(trials: list[Trial], probes: dict[str, np.ndarray]) -> None:
    """The probes, a few thousand numbers from over 100,000 cells each, have seen every scene."""
    right = defaultdict(list)
    for fold in range(FOLDS):
        weights = fit([trial for trial in trials if trial.scene % FOLDS != fold], probes)
        for trial in (trial for trial in trials if trial.scene % FOLDS == fold):
            chosen = choose(trial.cues, weights, in_metres=True)
            if trial.ious is None:
                for group in ("no box", f"no box: {trial.kind}"):
                    right[group].append(chosen is None)
            else:
                for group in ("IoU >= 0.5", f"IoU >= 0.5: {trial.kind}"):
                    right[group].append(chosen is not None and trial.ious[0, chosen] >= 0.5)
    for group, outcomes in sorted(right.items()):
        print(f"{group:24} {np.mean(outcomes):4.0%} of {len(outcomes)}")


def store(weights: Weights) -> None:
    """A line for each part, so that the cues' weights can be read beside the probes."""
    parts = asdict(replace(weights, probes={}))
    parts["probes"] = {name: probe.astype(float).round(5).tolist() for name, probe in weights.probes.items()}
    lines = ",\n".join(f' "{name}": {json.dumps(part)}' for name, part in reversed(parts.items()))
    WEIGHTS_FILE.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


@torch.inference_mode()
def main(imagery: Path, cache: Path) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    probes = fit_probes(encoded_scenes(imagery, cache))
    trials = list(run_trials(encoded_scenes(imagery, cache), probes))
    show_left_out(trials, probes)
    store(fit(trials, probes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
