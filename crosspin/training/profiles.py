"""The profile head's samples: sweeps along rays of rendered flights, from poses that are as wrong as fitted ones."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from crosspin.backends.match.config import MatchConfig
from crosspin.backends.match.correlation import Correlator
from crosspin.backends.match.frames import Pyramid, span_at
from crosspin.backends.match.pose import Pose
from crosspin.backends.match.profile import cues_of
from crosspin.backends.match.sweep import Sweep, sweep_ray
from crosspin.geo.surface import HeightGrid
from crosspin.geo.transforms import resize, sample, scaling, size_of
from crosspin.hints import Placement
from crosspin.maps.memory import MemoryReference
from crosspin.nets.checkpoint import bundled_checkpoint, load_checkpoint
from crosspin.nets.refiner import STRIDE, ReliefRefiner
from crosspin.photos.memory import Picture
from crosspin.support.identity import digest
from crosspin.training.data.appearance import smooth_noise
from crosspin.training.data.flight_cases import KINDS, PHOTO_WIDTHS, choose_clicks
from crosspin.training.data.flights import Region, Shot, draw_region, draw_shot
from crosspin.training.data.imagery import Source
from crosspin.training.data.pieces import log_uniform
from crosspin.training.features import CachedScenes
from crosspin.training.samples import Batch

SHOTS_PER_REGION, RAYS_PER_SHOT = 5, 16
RENDER_SHARE = 0.7  # Of the usual size. A sweep sees no more.
GROUND_CELL_PX = 8
DOUBT_SPANS = (0.002, 0.015)
_CONFIG = MatchConfig()
ROWS = 2 * _CONFIG.most_half_rows + 1
RISES = _CONFIG.most_rises + 2 * _CONFIG.sweep_sideways_cells + 4


class Profiles:
    """They are computed with the bundled relief refiner, once, and kept on disk."""

    def __init__(self, sources: list[Source], shots: int, identity: object, cache: Path) -> None:
        weights = bundled_checkpoint("relief")
        refiner = load_checkpoint(weights).network
        assert isinstance(refiner, ReliefRefiner)

        @lru_cache(maxsize=1)
        def region(number: int) -> Region:
            return draw_region(sources, np.random.default_rng([number, *b"region"]), towers=number % 2 == 0)

        def draw(number: int) -> Batch:
            return _draw(region(number // SHOTS_PER_REGION), refiner, np.random.default_rng([number, *b"profile"]))

        self._shots = CachedScenes(draw, shots, (identity, digest(weights), repr(_CONFIG)), cache)

    def __len__(self) -> int:
        return len(self._shots) * RAYS_PER_SHOT

    def __getitem__(self, index: int) -> Batch:
        shot, ray = divmod(index, RAYS_PER_SHOT)
        return {name: values[ray] for name, values in self._shots[shot].items()}


@torch.no_grad()
def _draw(region: Region, refiner: ReliefRefiner, random: np.random.Generator) -> Batch:
    scale = region.landscape.metres_per_pixel
    samples: list[Batch] = []
    reference = MemoryReference(Picture.of(region.map, "reference"), Placement(metres_per_pixel=1))
    while len(samples) < RAYS_PER_SHOT:
        shot = draw_shot(region, random.choice(KINDS), random, RENDER_SHARE)
        shrunk = min(1, random.choice(PHOTO_WIDTHS) / shot.picture.shape[1])
        photo = Picture.of(resize(shot.picture, shrunk * size_of(shot.picture)), "photo").to_photo()
        correlator = Correlator(refiner, reference, Pyramid.of(photo), _CONFIG)
        ground = _fitted_ground(region, scale, random)
        for (x, y), _ in choose_clicks(shot, RAYS_PER_SHOT, random):
            span = span_at(shot.camera, np.append(shot.places[y, x], 0))
            doubt = span * log_uniform(random, *DOUBT_SPANS) * np.array([0.4, 1 + shot.camera.tilt_deg / 60])
            pose = Pose(shot.camera.moved(random.standard_t(4, 2) * doubt[0], random.standard_t(4) * doubt[0]), ground)
            if np.isfinite(on_ground := pose.to_world(np.array([x + 0.5, y + 0.5]))).all():
                samples.append(_sample(sweep_ray(correlator, pose, on_ground), doubt, pose, shot))
    return torch.utils.data.default_collate(samples[:RAYS_PER_SHOT])


def _fitted_ground(region: Region, scale: float, random: np.random.Generator) -> HeightGrid:
    """A fit smooths hills away, and where roofs crowd it lies near them. A terrain model does neither."""
    landscape, exact = region.landscape, random.random() < 0.1
    heights = landscape.ground + random.choice([0, 0.3, 1, 1.6]) * (landscape.surface - landscape.ground)
    heights = resize(heights.astype(np.float32), size_of(heights) / GROUND_CELL_PX)
    smooth = cv2.GaussianBlur(heights, (0, 0), (2 if exact else random.uniform(20, 70)) / scale / GROUND_CELL_PX)
    errors = smooth_noise(random, 6, tuple(size_of(smooth)))[..., 0] * log_uniform(random, 0.3, 4) / scale
    return HeightGrid(smooth + errors, scaling(size_of(landscape.ground) / size_of(smooth)))


def _sample(sweep: Sweep, doubt: np.ndarray, pose: Pose, shot: Shot) -> Batch:
    """Padded to one size. `rises` is each row's true one, as an index, or NaN."""
    strip, (rows, rises) = sweep.strip, sweep.evidence.shape[:2]
    middles = strip.origin + STRIDE * np.stack([np.zeros(rows), sweep.click_row - np.arange(rows)], -1)
    on_ground = strip.places(middles)
    pixels = np.nan_to_num(pose.to_photo(on_ground), nan=-1)
    true = sample(shot.places.astype(np.float32), pixels[None], nearest=True)[0] @ (1, 1j)
    true_rises = (
        -np.log(np.abs(true - strip.pole) / np.abs(on_ground @ (1, 1j) - strip.pole)) * abs(strip.arm) / sweep.cell
    )
    known = pose.camera.shows(pixels) & (true_rises > sweep.rises[0]) & (true_rises < sweep.rises[-1])
    cues, seen, mapped = cues_of(sweep, doubt, _CONFIG)[:3]
    return {
        "cues": F.pad(cues, (0, RISES - rises, 0, ROWS - rows)).half(),
        "seen": F.pad(seen, (0, ROWS - rows)).half(),
        "mapped": F.pad(mapped, (RISES - rises, ROWS - rows)).half(),
        "inside": F.pad(torch.ones(rows, rises, dtype=torch.bool), (0, RISES - rises, 0, ROWS - rows)),
        "rises": F.pad(
            torch.tensor(np.where(known, true_rises - sweep.rises[0], np.nan)).float(), (0, ROWS - rows), value=np.nan
        ),
        "walls": F.pad(
            torch.tensor(sample(shot.on_wall.view(np.uint8), pixels[None], nearest=True)[0]), (0, ROWS - rows)
        ),
    }
