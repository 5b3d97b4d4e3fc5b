"""The three stages of a backend, and running them with the first two cached."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from crosspin.backends.answer import Answer
from crosspin.backends.prior import Prior
from crosspin.backends.window import Window
from crosspin.nets.checkpoint import Checkpoint
from crosspin.photos.photo import Photo


class Backend(Hashable, Protocol):
    """Stages keep no state, so visitors can share a backend."""

    checkpoint: Checkpoint

    def encode_reference(self, window: Window) -> Any:
        """Once for each window of a reference."""

    def prepare_pair(self, window: Window, encoded: Any, photo: Photo, prior: Prior) -> Any:
        """Once for each photo and window."""

    def locate(self, window: Window, encoded: Any, pair: Any, click: np.ndarray) -> Answer:
        """Once for each click."""


@dataclass(frozen=True)
class Question:
    window: Window
    photo: Photo
    photo_key: Hashable
    prior: Prior
    click: np.ndarray

    @torch.inference_mode()
    def ask(self, backend: Backend) -> Answer:
        window = self.window
        encoded = window.cache.get((backend, window.key), lambda: backend.encode_reference(window))
        pair_key = (backend, window.key, self.photo_key, self.prior)
        pair = window.cache.get(pair_key, lambda: backend.prepare_pair(window, encoded, self.photo, self.prior))
        return backend.locate(window, encoded, pair, self.click)
