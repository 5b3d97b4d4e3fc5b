"""Samples whose frozen features are computed once and kept on disk."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from tqdm import tqdm

from crosspin.nets.dinov2 import shared_dinov2
from crosspin.nets.tensors import read_tensors
from crosspin.support import processes
from crosspin.support.files import write_whole
from crosspin.support.identity import fingerprint
from crosspin.training.data.pieces import Scene
from crosspin.training.samples import Batch

SHARD_SCENES = 20


class CachedScenes:
    """Memory-mapped. `identity` must differ wherever `draw` would, so that others are never mistaken for these."""

    def __init__(self, draw: Callable[[int], Batch], count: int, identity: object, cache: Path) -> None:
        folder = cache / fingerprint(identity)
        spans = [range(first, min(first + SHARD_SCENES, count)) for first in range(0, count, SHARD_SCENES)]
        shards = {folder / f"{span.start:06}-{span.stop:06}.safetensors": span for span in spans}
        for shard in tqdm(processes.share(list(shards)), desc="Encoding", unit="shard", disable=None, leave=False):
            if not shard.exists():
                scenes = [draw(number) for number in shards[shard]]
                write_whole(shard, save(torch.utils.data.default_collate(scenes)))
        processes.wait()
        self._shards = [read_tensors(shard) for shard in shards]
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Batch:
        shard, row = divmod(index, SHARD_SCENES)
        return {name: values[row] for name, values in self._shards[shard].items()}


class CachedFeatures(CachedScenes):
    """Scenes in which backbone tokens, channels last, stand for the pictures."""

    def __init__(
        self, draw: Callable[[int], Scene], count: int, identity: object, cache: Path, device: torch.device
    ) -> None:
        super().__init__(lambda number: _encode(draw(number), device), count, identity, cache)


def _encode(scene: Scene, device: torch.device) -> Batch:
    backbone = shared_dinov2(device)
    tokens = {"reference": backbone(scene.pop("reference")[None])[0]}
    if "photos" in scene:
        tokens["photos"] = backbone(scene.pop("photos"))
    labels = {name: torch.from_numpy(np.array(values)) for name, values in scene.items()}
    return labels | {name: values.movedim(-3, -1).to("cpu", torch.bfloat16) for name, values in tokens.items()}
