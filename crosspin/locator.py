"""From a photo, a click and a reference to a `Location`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crosspin.backends.ground import GroundBackend
from crosspin.backends.inputs import Inputs
from crosspin.backends.match import MatchBackend
from crosspin.backends.network import NetworkBackend
from crosspin.backends.prior import gather_prior
from crosspin.backends.protocol import Backend
from crosspin.backends.report import report
from crosspin.backends.revise import intersect
from crosspin.backends.routing import Router
from crosspin.backends.window import Progress
from crosspin.errors import CheckpointError, InputError, shortened
from crosspin.hints import BACKENDS, NETWORKS, Hints
from crosspin.location import Location, Sources
from crosspin.nets.checkpoint import Checkpoint, bundled_checkpoint, load_checkpoint
from crosspin.nets.device import choose_device
from crosspin.nets.on_tokens import OnTokens
from crosspin.support.cache import Cache
from crosspin.support.files import as_text

CACHE_BYTES = 800 << 20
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
        its_backend = "auto" if self._given is None else self._given.spec.backend
        self.backend = _known(backend or its_backend)
        if self._given and self.backend not in ("auto", its_backend):
            raise CheckpointError(f"{self._given.path.name} is for {its_backend}, not for {self.backend}.")
        self._backends = Cache(CACHE_BYTES)
        self.inputs = Inputs()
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
        photo_key, picture = self.inputs.open_photo(photo)
        point = picture.check_click(click)
        raster = self.inputs.open_reference(reference, given)
        prior = gather_prior(picture, raster, given)
        files = picture, photo_key, raster
        answer = Router(*files, given, prior, self._backend, self._ground, self._stages, progress).answer(name, point)
        provenance: dict[str, Any] = {"photo": picture.name, "reference": raster.name, "backend": name}
        provenance["sources"] = Sources(Path(photo).absolute(), Path(reference).absolute(), given)
        provenance["checkpoint"] = as_text(self._weights_of(answer.source, answer.ground).path.name)
        return report(answer, raster, prior, point, provenance)

    def intersect(self, locations: Sequence[Location], reference: str | Path, **hints: Any) -> Location:
        """Where the bearings of one object cross, from its locations in two or more ground photos on this reference."""
        return intersect(locations, self.inputs.open_reference(reference, Hints(**hints)))

    def _weights_of(self, backend: str, ground: bool) -> Checkpoint:
        return (self._ground() if ground and backend == "match" else self._backend(backend)).checkpoint

    def _ground(self) -> GroundBackend:
        def build() -> GroundBackend:
            return GroundBackend(self._checkpoint("reader"), self._checkpoint("refiner"), self.device, self._outlines)

        return self._backends.get("ground", build)

    def describe(self, backend: str | None = None, view: str | None = None) -> str:
        """Which networks and weights a backend runs, in plain words."""
        name = _known(backend or self.backend)
        if name == "auto":
            return "; then ".join(map(self.describe, ("match", *NETWORKS)))
        return self._weights_of(name, view == "ground").description

    def _backend(self, name: str) -> Backend:
        def build() -> Backend:
            if name in NETWORKS:
                return NetworkBackend(self._checkpoint(name), self.device)
            proposer = load_checkpoint(bundled_checkpoint("ocgnet")).network if self._outlines else None
            extent = proposer.extent if isinstance(proposer, OnTokens) else None
            return MatchBackend(self._checkpoint(name), self._checkpoint("refiner"), self.device, extent)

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
            raise InputError(f"steps must be from 1 to {MOST_STEPS}, not {shortened(steps)}.")
        overrides["recot"] = {"steps": steps}
    if sigma is not None:
        if not 0 < sigma <= 1:
            raise InputError(
                f"sigma is a share of the photo's diagonal, above 0 and at most 1, not {shortened(sigma)}."
            )
        overrides["ocgnet"] = {"drone_sigma": sigma, "ground_sigma": sigma}
    return overrides
