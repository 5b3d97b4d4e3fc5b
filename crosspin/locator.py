"""From a photo, a click and a reference to a `Location`."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

from crosspin.backends.match import MatchBackend
from crosspin.backends.network import NetworkBackend
from crosspin.backends.prior import gather_prior
from crosspin.backends.protocol import Backend, Question
from crosspin.backends.search import search
from crosspin.backends.window import Progress, Window, search_boxes
from crosspin.cache import Cache, content_key
from crosspin.errors import CheckpointError, InputError
from crosspin.files import require_file
from crosspin.geo.photo import Photo, read_photo
from crosspin.geo.raster import find_sidecars
from crosspin.geo.reference import Reference
from crosspin.hints import BACKENDS, NETWORKS, Hints
from crosspin.location import Location
from crosspin.nets.checkpoint import Checkpoint, bundled_checkpoint, load_checkpoint
from crosspin.nets.device import choose_device
from crosspin.report import report

CACHE_BYTES = 800 << 20
OPEN_FILES = 16
MOST_STEPS = 32


class Locator:
    """Finds clicked objects. Keep one and reuse it, from any thread: it caches the work on maps and photos.

    `backend` is auto, match, ocgnet or recot; it defaults to the network in `checkpoint`, or else to auto.
    `steps` is ReCOT's number of recurrent steps, and `sigma` the width of OCGNet's click map.
    Without `outlines`, the matcher gives points only, and needs no segmenter.
    """

    def __init__(
        self,
        backend: str | None = None,
        checkpoint: str | Path | None = None,
        device: str | None = None,
        *,
        steps: int | None = None,
        sigma: float | None = None,
        outlines: bool = True,
    ) -> None:
        self._outlines = outlines
        self._overrides = _overrides(steps, sigma)
        self.device = choose_device(device)
        self._given = None if checkpoint is None else load_checkpoint(Path(checkpoint), self._overrides)
        self.backend = _known(backend or (self._given.spec.network if self._given else "auto"))
        if self._given and self.backend not in ("auto", self._given.spec.network):
            raise CheckpointError(f"{self._given.path.name} is for {self._given.spec.network}, not for {self.backend}.")
        self._backends = Cache(CACHE_BYTES)
        self._files = Cache(CACHE_BYTES, OPEN_FILES)
        self._stages = Cache(CACHE_BYTES)

    def locate(
        self,
        photo: str | Path,
        click: tuple[float, float],
        reference: str | Path,
        *,
        backend: str | None = None,
        progress: Progress = lambda stage, done: None,
        **hints: Any,
    ) -> Location:
        """Find what is at `click`, an (x, y) in the upright photo's pixels. `hints` are the fields of `Hints`."""
        name, given = _known(backend or self.backend), Hints(**hints)
        photo_key, picture = self.open_photo(photo)
        point = picture.check_click(click)
        reference_key, raster = self.open_reference(reference, given)
        prior = gather_prior(picture, raster, given)

        boxes = search_boxes(raster, prior, given.search_area)
        windows = (Window(raster, reference_key, box, self._stages, progress) for box in boxes)
        answer = search(name, self._backend, [Question(window, picture, photo_key, prior, point) for window in windows])
        provenance = {"photo": Path(photo).name, "reference": Path(reference).name, "backend": name}
        provenance["checkpoint"] = self._backend(answer.source).checkpoint.path.name
        return report(answer, raster, prior, point, provenance)

    def describe(self, backend: str | None = None) -> str:
        """Which networks and weights a backend runs, in plain words."""
        name = _known(backend or self.backend)
        if name == "auto":
            return "; then ".join(map(self.describe, ("match", *NETWORKS)))
        return self._backend(name).checkpoint.description

    def open_photo(self, path: str | Path) -> tuple[Hashable, Photo]:
        file = Path(path)
        require_file(file, "photo")
        key = content_key(file)
        return key, self._files.get(("photo", file.name, key), lambda: read_photo(file))

    def open_reference(self, path: str | Path, hints: Hints) -> tuple[Hashable, Reference]:
        file, placement = Path(path), (hints.crs, hints.bounds, hints.metres_per_pixel)
        require_file(file, "reference")
        sidecars = tuple((sidecar.name, content_key(sidecar)) for sidecar in find_sidecars(file))
        key = (content_key(file), sidecars, placement)
        return key, self._files.get((file.absolute(), key), lambda: Reference(file, *placement))

    def _backend(self, name: str) -> Backend:
        def build() -> Backend:
            if name in NETWORKS:
                return NetworkBackend(self._checkpoint(name), self.device)
            return MatchBackend(self._checkpoint(name), self._checkpoint("refiner"), self.device, self._outlines)

        return self._backends.get(name, build)

    def _checkpoint(self, name: str) -> Checkpoint:
        if self._given and self._given.spec.network == name:
            return self._given
        return load_checkpoint(bundled_checkpoint(name), self._overrides)


def _known(backend: str) -> str:
    if backend not in BACKENDS:
        raise InputError(f"There is no backend '{backend}'; choose from {', '.join(BACKENDS)}.")
    return backend


def _overrides(steps: int | None, sigma: float | None) -> dict[str, dict[str, Any]]:
    overrides: dict[str, dict[str, Any]] = {}
    if steps is not None:
        if not 1 <= steps <= MOST_STEPS:
            raise InputError(f"steps must be from 1 to {MOST_STEPS}, not {steps}.")
        overrides["recot"] = {"steps": steps}
    if sigma is not None:
        if not 0 < sigma <= 1:
            raise InputError(f"sigma is a share of the photo's diagonal, above 0 and at most 1, not {sigma}.")
        overrides["ocgnet"] = {"drone_sigma": sigma, "ground_sigma": sigma}
    return overrides
