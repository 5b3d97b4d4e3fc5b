"""The names under which a user's checkpoints answer.

One alone takes its network's name, and the bundled weights stay as `bundled-NAME`. Of several, each OCGNet or ReCOT is
named by its file. A part of the matcher always takes the bundled part's place.
"""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crosspin.errors import CheckpointError
from crosspin.hints import BACKEND_TITLES, NETWORKS
from crosspin.nets.checkpoint import Checkpoint, load_checkpoint
from crosspin.support.files import as_text

BUNDLED = "bundled-"


def read_checkpoints(paths: Sequence[Path], overrides: dict[str, dict[str, Any]]) -> dict[str, Checkpoint]:
    """By name. `overrides` changes configs, by network."""
    given = [load_checkpoint(path, overrides) for path in paths]
    names = [
        file_name if len(given) > 1 and one.spec.network in NETWORKS else one.spec.network
        for one, file_name in zip(given, file_names(paths), strict=True)
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise CheckpointError(f"Two of the checkpoints are {repeated[0]}; give one of them.")
    return dict(zip(names, given, strict=True))


def file_names(paths: Sequence[Path]) -> list[str]:
    """With as many of their folders as tell them apart. A name without an ending could pass for a backend's own."""
    parts = [Path(os.path.abspath(path)).parts[1:] for path in paths]

    def shortest(own: tuple[str, ...]) -> str:
        lengths = range(1 if "." in own[-1] else 2, len(own))
        apart = (
            length for length in lengths if all(other == own or other[-length:] != own[-length:] for other in parts)
        )
        return as_text("/".join(own[-next(apart, len(own)) :]))

    return [shortest(own) for own in parts]


def backend_titles(given: dict[str, Checkpoint]) -> dict[str, str]:
    """Of every backend, by name."""
    titles = dict(BACKEND_TITLES)
    for name, checkpoint in given.items():
        if name in NETWORKS:
            titles |= {name: f"{titles[name]}, {checkpoint.name}", BUNDLED + name: f"{titles[name]}, bundled"}
        elif checkpoint.spec.network in NETWORKS:
            titles[name] = f"{BACKEND_TITLES[checkpoint.spec.network]}, {name}"
    return titles


def given_backends(given: dict[str, Checkpoint]) -> tuple[str, ...]:
    """The names of those that run the given weights."""
    return tuple(dict.fromkeys(name if one.spec.network in NETWORKS else "match" for name, one in given.items()))
