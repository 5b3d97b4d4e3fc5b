"""Which way a click is answered: from the air or from the ground, and in which windows."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from crosspin.backends.answer import Answer
from crosspin.backends.ground import GroundBackend
from crosspin.backends.ground.area import NowhereToLook, ground_box
from crosspin.backends.prior import Prior, stated_view
from crosspin.backends.protocol import Backend, Question
from crosspin.backends.search import search
from crosspin.backends.window import Progress, Window, search_boxes
from crosspin.errors import InputError
from crosspin.hints import NETWORKS, Hints
from crosspin.maps.reference import Reference
from crosspin.nets.spec import FROZEN
from crosspin.photos.photo import Photo
from crosspin.support.cache import Cache

UNKNOWN_SWEEP = (
    "This is a panorama or a part of one, and its tags do not say how wide; give its field of view (fov_deg)."
)


@dataclass(frozen=True)
class Router:
    """One photo on one reference."""

    photo: Photo
    photo_key: Hashable
    reference: Reference
    hints: Hints
    prior: Prior
    backends: Callable[[str], Backend]
    ground_backend: Callable[[], GroundBackend]
    cache: Cache
    progress: Progress

    def answer(self, backend: str, click: np.ndarray) -> Answer:
        ground, area = self._is_from_ground(backend), self.hints.search_area
        if backend in NETWORKS or not ground:
            boxes = search_boxes(self.reference, self.prior, area)
            return search(backend, self.backends, self._questions(boxes, click, ground))
        if self.prior.lens is None:
            return Answer("not_found", "match", notes=(UNKNOWN_SWEEP,), ground=True)
        try:
            (question,) = self._questions([ground_box(self.reference, self.prior, area)], click, ground)
        except NowhereToLook as reason:
            return Answer("not_found", "match", notes=(str(reason),), ground=True)
        return question.ask(self.ground_backend())

    def _questions(self, boxes: Iterable[tuple[float, ...]], click: np.ndarray, ground: bool) -> list[Question]:
        windows = (Window(self.reference, box, self.cache, self.progress) for box in boxes)
        return [
            Question(window, self.photo, self.photo_key, replace(self.prior, ground=ground), click)
            for window in windows
        ]

    def _is_from_ground(self, backend: str) -> bool:
        if view := stated_view(self.photo, self.hints):
            return view == "ground"
        panoramic = self.prior.lens is None or self.prior.lens.panoramic
        if backend in NETWORKS and self.backends(backend).checkpoint.spec.backbone != FROZEN:
            return panoramic  # Judging the picture would need a backbone that this network has no other use for.
        if not self.cache.get(("view", self.photo_key), lambda: self.ground_backend().ground_odds(self.photo) > 0):
            return False
        if panoramic or backend in NETWORKS:
            return True
        key = ("registers", self.photo_key, self.reference.identity, self.prior, self.hints.search_area)
        return not self.cache.get(key, self._registers)

    def _registers(self) -> bool:
        """A drone photo that shows the horizon can pass for one from the ground, but only it will register."""
        try:
            boxes = islice(search_boxes(self.reference, self.prior, self.hints.search_area), 1)
            (question,) = self._questions(boxes, self.photo.size * (0.5, 0.7), False)
            return question.ask(self.backends("match")).registered
        except InputError:  # The ground matcher has its own limits, and says so itself.
            return False
