"""Median times of `Locator.locate` with models loaded: a new photo and map, and a further click.

python benchmarks/speed.py CASES.csv
"""

import sys
import time
from pathlib import Path
from statistics import median

from crosspin import Locator
from crosspin.data.cases import read_cases

ROUNDS = 6


def main(listing: Path) -> None:
    cases = read_cases(listing)
    for backend in ("auto", "ocgnet", "recot"):
        times: dict[str, list[float]] = {"new pair": [], "next click": []}
        for number in range(ROUNDS + 1):
            case, locator = cases[number * len(cases) // (ROUNDS + 1)], Locator(backend)
            locator.describe()  # Loads its checkpoints; the first round, which is dropped, loads the rest.
            for nudge, spent in enumerate(times.values()):
                started = time.perf_counter()
                locator.locate(case.photo, (case.click[0] + nudge, case.click[1]), case.reference)
                spent.append(time.perf_counter() - started)
        print(backend, {name: f"{1000 * median(spent[1:]):.0f} ms" for name, spent in times.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
