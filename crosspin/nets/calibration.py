"""What turns a backend's raw measures into probabilities and radii. `crosspin calibrate` fits it."""

import math
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Calibration:
    # For each claim, such as "the answer is right": a logistic model's `bias` and its weight for each measure.
    claims: dict[str, dict[str, float]] = field(default_factory=dict)
    floor: float = 0.0  # A guess that is less probable than this is no better than one on a wrong map.
    radius_per_spread: float | None = None

    def probability(self, claim: str, measures: dict[str, float]) -> float | None:
        return (1 + math.tanh(self.logit(claim, measures) / 2)) / 2 if claim in self.claims else None

    def logit(self, claim: str, measures: dict[str, float]) -> float:
        values = measures | {"bias": 1.0}
        return sum(weight * values[name] for name, weight in self.claims[claim].items())

    def radius(self, spread: float, measures: dict[str, float] | None = None) -> float | None:
        """Holds 90% of the errors. The claim `radius`, if there is one, is the logarithm of a further factor."""
        factor = math.exp(self.logit("radius", measures)) if measures and "radius" in self.claims else 1
        return self.radius_per_spread and self.radius_per_spread * factor * spread


def network_claim(ground: bool, usual: bool) -> str:
    """Of being right. A network whose guides are switched off is not as `usual`, and has claims of its own."""
    return ("ground" if ground else "answer") + ("" if usual else "_alone")
