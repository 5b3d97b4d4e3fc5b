"""Locating a list of cases. A bad row becomes an `error` row, and finished rows survive a kill."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from tqdm import tqdm

from crosspin.errors import InputError
from crosspin.evaluation.cases import Case
from crosspin.exports import export
from crosspin.location import Location
from crosspin.locator import Locator
from crosspin.support import processes


def locate_cases(locator: Locator, cases: Sequence[Case]) -> Iterator[tuple[int, Location]]:
    """Each case's index and result, grouped so that every map and every pair is prepared once."""
    order = sorted(range(len(cases)), key=lambda index: (cases[index].reference, cases[index].photo))
    for index in tqdm(order, desc="Locating", unit="case", disable=None, leave=False):
        case = cases[index]
        try:
            if case.error:
                raise InputError(case.error)
            location = locator.locate(case.photo, case.click, case.reference, **asdict(case.hints))
        except InputError as error:
            names = {"photo": case.photo.name or None, "reference": case.reference.name or None}
            location = Location(status="error", backend=locator.backend, message=str(error), **names)  # type: ignore[arg-type]
        yield index, replace(location, id=case.id, evidence=None, runners_up=())


def run_batch(locator: Locator, cases: Sequence[Case], out: Path, settings: object) -> list[Location] | None:
    """Write the results to `out`. Until then they go to journals, from which a run with equal `settings` goes on.

    Under `torchrun`, each process takes a share of the photos; the first writes the file, and the others return None.
    """
    first_journal = out.with_name(f"{out.name}.partial")
    keys = [_row_key(case, settings) for case in cases]
    finished = {key: row for part in processes.gather(_read_journals(first_journal)) for key, row in part.items()}
    waiting = _my_share(cases, [index for index, key in enumerate(keys) if key not in finished])
    journal = out.with_name(f"{first_journal.name}{processes.rank() or ''}")
    try:
        journal.parent.mkdir(parents=True, exist_ok=True)
        file = journal.open("a", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write beside {out}: {error.strerror}.") from error
    mine = {}
    with file:
        for position, location in locate_cases(locator, [cases[index] for index in waiting]):
            mine[key := keys[waiting[position]]] = location
            if location.status != "error":  # Its cause may be mended before the next run.
                print("\n" + json.dumps([key, location.to_record()]), end="", file=file, flush=True)
    for part in processes.gather(mine):
        finished |= part
    results = [finished[key] for key in keys]
    if processes.rank() == 0:
        export(results, out)
    processes.wait()
    for journal in _journals(first_journal):
        journal.unlink(missing_ok=True)
    return results if processes.rank() == 0 else None


def _my_share(cases: Sequence[Case], indices: list[int]) -> list[int]:
    """A run of whole pairs, so that few maps and no pair are prepared twice."""
    pairs = sorted({(cases[index].reference, cases[index].photo) for index in indices})
    start, stop = (len(pairs) * (processes.rank() + end) // processes.count() for end in (0, 1))
    taken = set(pairs[start:stop])
    return [index for index in indices if (cases[index].reference, cases[index].photo) in taken]


def _row_key(case: Case, settings: object) -> str:
    stamps = []
    for path in (case.photo, case.reference):
        with suppress(OSError, ValueError):
            stamps.append((path.stat().st_size, path.stat().st_mtime_ns))
    return hashlib.sha256(repr((case, stamps, settings)).encode()).hexdigest()


def _journals(first: Path) -> list[Path]:
    names = re.compile(re.escape(first.name) + r"\d*")
    return [path for path in first.parent.glob("*.partial*") if names.fullmatch(path.name) and path.is_file()]


def _read_journals(first: Path) -> dict[str, Location]:
    finished = {}
    for line in (line for journal in _journals(first) for line in journal.read_bytes().splitlines()):
        with suppress(ValueError, TypeError):  # The line that a kill cut short.
            key, row = json.loads(line)
            finished[key] = Location.from_record(row)
    return finished
