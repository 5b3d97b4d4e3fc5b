"""The backends by name, each built when it is first asked for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from crosspin.backends.auto import Auto
from crosspin.backends.ground import GroundMatcher
from crosspin.backends.match import AerialMatcher
from crosspin.backends.matcher import Matcher
from crosspin.backends.network import NetworkBackend
from crosspin.backends.protocol import Backend
from crosspin.errors import InputError, shortened
from crosspin.hints import BACKENDS, NETWORKS
from crosspin.nets.checkpoint import Checkpoint, bundled_checkpoint, load_checkpoint
from crosspin.support.cache import shared


def known_backend(name: str) -> str:
    if name not in BACKENDS:
        raise InputError(f"There is no backend {shortened(name)}; choose from {', '.join(BACKENDS)}.")
    return name


class Backends:
    """`given` takes the place of the bundled weights of its own network. `overrides` changes configs, by network."""

    def __init__(
        self, device: torch.device, given: Checkpoint | None, overrides: dict[str, dict[str, Any]], outlines: bool
    ) -> None:
        self._device, self._given, self._overrides, self._outlines = device, given, overrides, outlines
        self._part: Callable[[str], Any] = shared(self._build)

    def __getitem__(self, name: str) -> Backend:
        return self._part(known_backend(name))

    def _build(self, name: str) -> object:
        part, weights = self._part, self._weights
        match name:
            case "auto":
                return Auto(part("match"), lambda: [part(network) for network in NETWORKS])
            case "match":
                return Matcher(partial(part, "aerial"), partial(part, "ground"))
            case "aerial":
                return AerialMatcher(weights, self._device, self._outlines)
            case "ground":
                return GroundMatcher(weights("reader"), weights("refiner"), self._device, self._outlines)
            case _:
                return NetworkBackend(weights(name), self._device, part("match").looks_from_ground)

    def _weights(self, network: str) -> Checkpoint:
        if self._given and self._given.spec.network == network:
            return self._given
        return load_checkpoint(bundled_checkpoint(network), self._overrides)
