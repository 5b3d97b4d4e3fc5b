"""Training samples: scenes, whose frozen features are computed once and kept on disk, and the refiner's pairs."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from crosspin.data.aligned import draw_aligned_pair
from crosspin.data.imagery import Source
from crosspin.data.scenes import draw_scene
from crosspin.files import replacing
from crosspin.nets.dinov2 import shared_dinov2
from crosspin.nets.refiner import STRIDE

SHARD_SCENES = 20
Batch = dict[str, Tensor]


class CachedScenes:
    """Memory-mapped scenes in which backbone tokens stand for the pictures."""

    def __init__(self, shards: Sequence[Path]) -> None:
        loaded = [load_file(shard) for shard in shards]
        self._scenes = [(shard, row) for shard in loaded for row in range(len(shard["reference"]))]

    def __len__(self) -> int:
        return len(self._scenes)

    def batch(self, indices: Sequence[int], device: torch.device) -> Batch:
        chosen = [self._scenes[index] for index in indices]
        batch = {name: torch.stack([shard[name][row] for shard, row in chosen]).to(device) for name in chosen[0][0]}
        return batch | {name: batch[name].movedim(-1, -3).float() for name in ("reference", "photos")}


class AlignedPairs:
    """Cheap enough to draw afresh. A pair depends only on the sources and its number."""

    def __init__(self, sources: list[Source], count: int) -> None:
        self._sources, self._count = sources, count

    def __len__(self) -> int:
        return self._count

    def batch(self, indices: Sequence[int], device: torch.device) -> Batch:
        pairs = [draw_aligned_pair(self._sources, np.random.default_rng(index), STRIDE) for index in indices]
        return {name: torch.tensor(np.stack([pair[name] for pair in pairs]), device=device) for name in pairs[0]}


Samples = CachedScenes | AlignedPairs


def cache_scenes(sources: list[Source], count: int, cache: Path, device: torch.device) -> CachedScenes:
    """Make the shards that the cache still lacks. A scene depends only on the sources and its number."""
    folder, shards = cache / _fingerprint(sources), []
    for first in tqdm(range(0, count, SHARD_SCENES), desc="Rendering scenes", unit="shard", disable=None):
        numbers = range(first, min(first + SHARD_SCENES, count))
        shards.append(folder / f"{numbers.start:06}-{numbers.stop:06}.safetensors")
        if not shards[-1].exists():
            scenes = [_encode(draw_scene(sources, np.random.default_rng(number)), device) for number in numbers]
            with replacing(shards[-1]) as scratch:
                save_file({name: torch.stack([scene[name] for scene in scenes]) for name in scenes[0]}, scratch)
    return CachedScenes(shards)


def _fingerprint(sources: list[Source]) -> str:
    """So that features of other pictures are never mistaken for these."""
    described = [
        (source.weight, site.metres_per_pixel, site.metres_per_grey_level, file.name, file.stat().st_size)
        for source in sources
        for site in source.sites
        for file in filter(None, [*site.files, site.buildings_file])
    ]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:12]


def _encode(scene: dict[str, np.ndarray], device: torch.device) -> Batch:
    backbone = shared_dinov2(device)
    tokens = {"reference": backbone(scene.pop("reference")[None])[0], "photos": backbone(scene.pop("photos"))}
    labels = {name: torch.from_numpy(values.copy()) for name, values in scene.items()}
    return labels | {name: values.movedim(-3, -1).to("cpu", torch.bfloat16) for name, values in tokens.items()}
