"""One resumable loop for OCGNet, ReCOT and the matcher's two networks."""

import math
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from crosspin.data.scenes import CLICKS
from crosspin.errors import CheckpointError, InputError
from crosspin.files import replacing
from crosspin.nets.checkpoint import load_checkpoint, save_checkpoint
from crosspin.nets.descriptor import Descriptor, DescriptorConfig
from crosspin.nets.device import fast_dtype
from crosspin.nets.pickles import load_data_only
from crosspin.nets.spec import FROZEN, Network, Spec
from crosspin.training.objectives import score_batch
from crosspin.training.recipe import Recipe
from crosspin.training.samples import Samples

VALIDATE_EVERY = 250
WARM_UP = 0.05
WEIGHT_DECAY = 0.05
# A descriptor that is already trained moves more slowly than the new layers around it.
PRETRAINED_RATE = 0.3


class Trainer:
    """Keeps `<network>.safetensors`, the best so far, and `<network>.resume` in the folder `out`."""

    def __init__(self, name: str, recipe: Recipe, out: Path, device: torch.device, init: Path | None = None) -> None:
        self.recipe, self.device = recipe, device
        self.best_file, self._resume_file = out / f"{name}.safetensors", out / f"{name}.resume"
        self.spec = (
            Spec(name, "none") if name == "refiner" else Spec(name, FROZEN, recipe.config, asdict(DescriptorConfig()))
        )
        torch.manual_seed(0)
        self.network = self.spec.build().to(device)
        pretrained = set(self._start_from(init).parameters()) if init else set()
        groups = [
            {
                "params": [weight],
                "share": PRETRAINED_RATE if weight in pretrained else 1,
                "weight_decay": WEIGHT_DECAY * (weight.ndim > 1),
            }
            for weight in self.network.parameters()
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=device.type != "mps")
        self.step, self._best = 0, -math.inf
        if self._resume_file.exists():
            self._resume()
        elif self.best_file.exists():
            raise InputError(f"{self.best_file} exists and would be replaced; train into another folder.")

    def _start_from(self, init: Path) -> torch.nn.Module:
        source = load_checkpoint(init)
        if not self.spec.descriptor or source.spec.descriptor != self.spec.descriptor:
            raise CheckpointError(f"{init.name} and {self.spec.network} have no descriptor in common to start from.")
        _descriptor_of(self.network).load_state_dict(_descriptor_of(source.network).state_dict())
        return _descriptor_of(self.network)

    def _resume(self) -> None:
        state = load_data_only(self._resume_file)
        if state["recipe"] != asdict(self.recipe):
            raise InputError(f"{self._resume_file} is of a run with other settings; train into another folder.")
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        self.step, self._best = state["step"], state["best"]

    def run(self, training: Samples, validation: Samples) -> None:
        with tqdm(
            initial=self.step, total=self.recipe.steps, desc=f"Training {self.spec.network}", disable=None
        ) as bar:
            while self.step < self.recipe.steps:
                bar.set_postfix(loss=f"{self._train_step(training):.2f}", refresh=False)
                bar.update()
                if self.step % VALIDATE_EVERY == 0 or self.step == self.recipe.steps:
                    scores = self._validate(validation)
                    bar.write(
                        f"step {self.step}: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
                    )
                    self._save(scores, len(training))

    def _mixed_precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=fast_dtype(self.device) == torch.bfloat16)

    def _train_step(self, scenes: Samples) -> float:
        recipe, random = self.recipe, np.random.default_rng(self.step)  # So that a resumed run sees the same data.
        batch = scenes.batch(random.integers(len(scenes), size=recipe.scenes_per_step).tolist(), self.device)
        first = random.integers(CLICKS - recipe.clicks_per_view + 1)
        done = (self.step + 0.5) / recipe.steps
        for group in self._optimiser.param_groups:
            group["lr"] = recipe.rate * group["share"] * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        with self._mixed_precision():
            losses, _ = score_batch(self.network.train(), batch, slice(first, first + recipe.clicks_per_view))
        loss = torch.stack(list(losses.values())).sum()
        self._optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self._optimiser.step()
        self.step += 1
        return loss.item()

    @torch.no_grad()
    def _validate(self, scenes: Samples) -> dict[str, float]:
        measures: dict[str, list[float]] = defaultdict(list)
        for index in range(len(scenes)):
            with self._mixed_precision():
                _, scores = score_batch(self.network.eval(), scenes.batch([index], self.device), slice(2))
            for name, values in scores.items():
                measures[name] += values.tolist()
        return {name: round(float(np.mean(values)), 4) for name, values in measures.items() if values}

    def _save(self, scores: dict[str, float], scenes: int) -> None:
        if sum(scores.values()) > self._best:
            self._best = sum(scores.values())
            record = {"views": ["drone"], "scenes": scenes, "step": self.step, "validation": scores}
            save_checkpoint(self.best_file, replace(self.spec, training=record), self.network)
        state = {"network": self.network.state_dict(), "optimiser": self._optimiser.state_dict()}
        with replacing(self._resume_file) as scratch:
            torch.save(state | {"step": self.step, "best": self._best, "recipe": asdict(self.recipe)}, scratch)


def _descriptor_of(network: Network) -> Descriptor:
    return next(module for module in network.modules() if isinstance(module, Descriptor))
