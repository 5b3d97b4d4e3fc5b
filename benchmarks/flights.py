"""The matcher on rendered flights over the places that training leaves out, by kind of photo and of click.

python benchmarks/flights.py IMAGERY CACHE [REGIONS]
"""

import sys
import tempfile
from pathlib import Path

from crosspin import Locator
from crosspin.evaluation.metrics import summarise
from crosspin.evaluation.run import evaluate
from crosspin.support.bundled import CHECKPOINTS
from crosspin.training.data.flight_cases import render_flights
from crosspin.training.data.flights import KINDS
from crosspin.training.data.imagery import load_sources
from crosspin.training.data.labelling import label_sites

SEED = 2  # Calibration uses another.
CLICKS, TRAPS = ("ground", "vehicle", "roof", "tall", "wall"), ("absent", "inset", "edge", "lookalike", "twin")
MEASURES = ("cases", "within_5_m", "within_15_m", "within_radius", "verified", "verified_but_wrong")


def main(imagery: str, cache: str, regions: str = "10") -> None:
    sources = load_sources(Path(imagery), CHECKPOINTS / "sources.json")["validation"]
    locator = Locator("match", outlines=False)
    label_sites([site for source in sources for site in source.sites], Path(cache), locator.device)
    with tempfile.TemporaryDirectory() as folder:
        outcomes = evaluate(locator, render_flights(sources, int(regions), Path(folder), SEED))
    fair = [outcome for outcome in outcomes if not set(outcome.case.id.split("-")) & set(TRAPS)]
    groups = {"all but traps": fair}
    for kind in (*KINDS, *CLICKS, *TRAPS):
        groups[kind] = [one for one in (outcomes if kind in TRAPS else fair) if kind in one.case.id.split("-")]
    for kind, group in groups.items():
        summary = summarise(group)
        print(f"{kind:14}", ", ".join(f"{name} {summary[name]}" for name in MEASURES))


if __name__ == "__main__":
    main(*sys.argv[1:])
