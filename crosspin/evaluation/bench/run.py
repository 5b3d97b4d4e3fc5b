"""Timing `Locator.locate`, with models loaded, on files that it has not seen."""

import importlib.util
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from PIL import Image

from crosspin.backends.inputs import Inputs, ReferenceSource
from crosspin.evaluation.bench.baseline import SPEC, Baseline
from crosspin.geo.camera import Camera
from crosspin.geo.transforms import resize
from crosspin.hints import Hints
from crosspin.locator import Locator
from crosspin.maps.reference import Reference
from crosspin.nets.checkpoint import save_checkpoint
from crosspin.nets.device import choose_device, fast_dtype
from crosspin.training.data.render import render_view
from crosspin.training.data.town import METRES_PER_PIXEL, SIDE, draw_town

TILE_SIDE, PHOTO_SIDE = 1024, 256  # As in CVOGL.
CLICKS_PER_PAIR = 4
STAGES = ("new_pair", "new_photo", "next_click")  # All three stages; the last two; the last.
Pair = tuple[Path, Path, Path]  # A tile and two photos of it.


class _PictureInputs(Inputs):
    """For a machine without rasterio."""

    def open_reference(self, source: ReferenceSource, hints: Hints) -> Reference:
        assert isinstance(source, Path)
        return super().open_reference(self.open_photo(source).picture, hints)


def run_bench(device_name: str | None, repeats: int, checkpoint: Path | None) -> dict[str, Any]:
    """Medians in seconds. Each round times the baseline and then every backend, so that all meet the same machine."""
    device, baseline = choose_device(device_name), Baseline().eval()
    with tempfile.TemporaryDirectory() as scratch:
        if checkpoint is None:
            save_checkpoint(checkpoint := Path(scratch, "untrained.safetensors"), SPEC, baseline.network)
            title = "ocgnet, authors' layout"
        else:
            title = checkpoint.name
        locators = {title: Locator(checkpoint=checkpoint, device=str(device))}
        locators |= {name: Locator(name, device=str(device)) for name in ("ocgnet", "recot", "match", "auto")}
        if importlib.util.find_spec("rasterio") is None:
            for locator in locators.values():
                locator.inputs = _PictureInputs()
        photo, tile = (torch.randn(1, 3, side, side, device=device) for side in (PHOTO_SIDE, TILE_SIDE))
        run_baseline = partial(baseline.to(device), photo, photo.new_full((1, 2), PHOTO_SIDE / 2), tile)
        rounds = [
            (
                _seconds(lambda: run_baseline().cpu()),
                {name: _time_pair(locator, pair) for name, locator in locators.items()},
            )
            for pair in _draw_pairs(Path(scratch), repeats + 1)
        ][1:]  # The first loads the models.
    whole = median(seconds for seconds, _ in rounds)
    backends = {}
    for name in locators:
        medians = {stage: median(timed[name][stage] for _, timed in rounds) for stage in STAGES}
        backends[name] = {f"{stage}_s": round(seconds, 4) for stage, seconds in medians.items()}
        backends[name] |= {f"{stage}_ratio": round(whole / seconds, 1) for stage, seconds in medians.items()}
    where = (
        torch.cuda.get_device_name(device) if device.type == "cuda" else f"{device}, {torch.get_num_threads()} threads"
    )
    return {"device": f"{where}, {fast_dtype(device)}", "baseline_s": round(whole, 4), "backends": backends}


def _draw_pairs(folder: Path, count: int) -> Iterator[Pair]:
    for number in range(count):
        town, random = draw_town(100 + number), np.random.default_rng(number)
        tile, first, second = (folder / f"{number}-{name}.jpg" for name in ("tile", "first", "second"))
        Image.fromarray(resize(town.picture, (TILE_SIDE,) * 2)).save(tile)
        for photo in (first, second):
            x, y = random.uniform(0.4, 0.6, 2) * SIDE
            camera = Camera.aimed((x, y), 560, random.uniform(0, 360), 25, 50, (2 * PHOTO_SIDE, 2 * PHOTO_SIDE))
            view = render_view(town.picture, town.heights_m, METRES_PER_PIXEL, camera)
            Image.fromarray(resize(view.picture, (PHOTO_SIDE,) * 2)).save(photo)
        yield tile, first, second


def _time_pair(locator: Locator, pair: Pair) -> dict[str, float]:
    tile, first, second = pair
    locate = partial(locator.locate, reference=tile, metres_per_pixel=METRES_PER_PIXEL * SIDE / TILE_SIDE)
    clicks = np.random.default_rng(0).uniform(0.2, 0.8, (CLICKS_PER_PAIR + 2, 2)) * PHOTO_SIDE
    photos = [first, *[second] * (CLICKS_PER_PAIR + 1)]
    times = [_seconds(partial(locate, photo, click)) for photo, click in zip(photos, clicks, strict=True)]
    return dict(zip(STAGES, (*times[:2], median(times[2:])), strict=True))


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def as_table(results: dict[str, Any]) -> str:
    lines = [
        f"{results['device']}. Baseline: {1000 * results['baseline_s']:.0f} ms a click.",
        f"{'':26}" + "".join(f"{stage.replace('_', ' '):>20}" for stage in STAGES),
    ]
    for name, row in results["backends"].items():
        cells = (f"{1000 * row[stage + '_s']:9.0f} ms {row[stage + '_ratio']:6.1f}x" for stage in STAGES)
        lines.append(f"{name:26}" + "".join(cells))
    return "\n".join(lines)
