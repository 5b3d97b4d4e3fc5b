"""How the bundled configurations are built and trained."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Recipe:
    steps: int
    rate: float
    scenes_per_step: int = 4
    clicks_per_view: int = 1
    config: dict[str, Any] = field(default_factory=dict)


SCENES = 4400
VALIDATION_SCENES = 100
# Nine shapes, as in the paper, but for a 448 px reference.
ANCHORS = ((190, 190), (120, 120), (100, 55), (55, 100), (70, 70), (46, 46), (40, 22), (22, 40), (20, 20))
RECIPES = {
    "match": Recipe(steps=6000, rate=3e-3),
    "refiner": Recipe(steps=6000, rate=4e-3, scenes_per_step=8),
    "ocgnet": Recipe(steps=2200, rate=2e-3, clicks_per_view=2, config={"width": 256, "anchors": ANCHORS}),
    "recot": Recipe(
        steps=2200, rate=1e-3, config={"width": 128, "heads": 4, "hidden": 256, "tokens": 8, "fine_readout": True}
    ),
}
