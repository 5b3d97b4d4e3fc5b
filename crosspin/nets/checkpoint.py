"""Checkpoint files: safetensors, with the network's description and a format version inside."""

import json
import os
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from crosspin.errors import CheckpointError
from crosspin.hints import NETWORKS
from crosspin.nets.calibration import Calibration
from crosspin.nets.official import read_official
from crosspin.nets.spec import BACKBONE_TITLES, FROZEN, Network, Spec
from crosspin.support.bundled import CHECKPOINTS
from crosspin.support.files import Utf8Alias, as_text, write_whole

FORMAT_VERSION = 3
TITLES = {"ocgnet": "OCGNet", "recot": "ReCOT", "match": "The geometric matcher", "reader": "The ground matcher"}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    spec: Spec
    network: Network

    @property
    def name(self) -> str:
        return as_text(self.path.name)

    @property
    def description(self) -> str:
        """Which network, configuration and weights these are, in plain words."""
        spec = self.spec
        is_detgeo = all(spec.config.get(part) is False for part in ("gkt", "mhca", "le"))
        if self.path.resolve().parent == CHECKPOINTS:
            weights = "Crosspin's own weights, not the papers'"
        else:
            weights = f"weights from {self.name}" + (", in the authors' layout" if spec.origin == "official" else "")
        configuration = "bundled" if spec.backbone == FROZEN else "paper"
        title = "DetGeo" if is_detgeo else TITLES.get(spec.network, spec.network)
        return f"{title}, {configuration} configuration ({BACKBONE_TITLES[spec.backbone]}), with {weights}"


def bundled_checkpoint(network: str) -> Path:
    return CHECKPOINTS / f"{network}.safetensors"


def save_checkpoint(path: Path, spec: Spec, network: Network) -> None:
    """Matrices are stored in half precision, which halves the file; statistics and biases keep theirs."""
    state = {
        name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    header = json.dumps({"format_version": FORMAT_VERSION, **asdict(spec)})
    write_whole(path, save(state, {"crosspin": header}))


def load_checkpoint(path: Path, overrides: dict[str, dict[str, Any]] | None = None) -> Checkpoint:
    """The network, to evaluate on the CPU, with every weight from the file. `overrides` changes configs, by network."""
    if not os.path.isfile(path):
        raise CheckpointError(f"The checkpoint {path} does not exist.")
    spec, weights = _read_ours(path) if path.suffix.lower() == ".safetensors" else read_official(path)
    try:
        spec = replace(spec, config=spec.config | (overrides or {}).get(spec.network, {}))
        network = spec.build()
    except (TypeError, ValueError) as error:
        raise CheckpointError(f"{path.name} does not describe a network that can be built: {error}.") from error
    _check_fit(path, network.state_dict(), weights)
    network.load_state_dict(weights)
    return Checkpoint(path, spec, network.eval().requires_grad_(False))


def _read_ours(path: Path) -> tuple[Spec, dict[str, Tensor]]:
    alias = Utf8Alias(path)
    try:
        with safe_open(alias.path, "pt") as file:
            header = json.loads(file.metadata()["crosspin"])
            if (version := header.pop("format_version")) > FORMAT_VERSION:
                raise CheckpointError(f"{path.name} has format version {version}; update Crosspin to open it.")
            header["calibration"] = Calibration(**header.get("calibration", {}))
            spec, weights = Spec(**header), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if version < 2:
                weights = _from_version_1(spec, weights)
            return (_scores_for_merits(spec), with_current_names(weights)) if version < 3 else (spec, weights)
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise CheckpointError(f"{path.name} is damaged, or is not a Crosspin checkpoint.") from error


def _from_version_1(spec: Spec, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """In those files, a bundled network holds the descriptor as its backbone's encoder."""
    if spec.backbone != FROZEN or spec.network not in NETWORKS:
        return weights
    return {f"core.{name}".replace("core.backbone.encoder.", "descriptor."): value for name, value in weights.items()}


def with_current_names(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Up to version 2, the box head was `extent`."""
    return {re.sub(r"^extent\.", "box_head.", name): value for name, value in weights.items()}


def _scores_for_merits(spec: Spec) -> Spec:
    """Up to version 2, the matcher's score was `merit`."""
    claims = {
        claim: {name.replace("merit", "score"): weight for name, weight in weights.items()}
        for claim, weights in spec.calibration.claims.items()
    }
    return replace(spec, calibration=replace(spec.calibration, claims=claims))


def _check_fit(path: Path, wanted: dict[str, Tensor], found: dict[str, Tensor]) -> None:
    problems = [f"lacks {name}" for name in wanted if name not in found and not name.endswith("num_batches_tracked")]
    for name, value in found.items():
        if name not in wanted:
            problems.append(f"has an unknown {name}")
        elif not isinstance(value, Tensor) or value.shape != wanted[name].shape:
            problems.append(f"has the wrong shape for {name}")
        elif not torch.isfinite(value).all():
            problems.append(f"has numbers that are not finite in {name}")
    if problems:
        others = f", with {len(problems) - 1} more mismatches" if len(problems) > 1 else ""
        raise CheckpointError(f"{path.name} does not fit its network: it {problems[0]}{others}.")
