"""Locating a list of cases. A bad row becomes an `error` row, and finished rows survive a kill."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from tqdm import tqdm

from crosspin.data.cases import Case
from crosspin.errors import InputError
from crosspin.export import export
from crosspin.location import Location
from crosspin.locator import Locator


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
        yield index, replace(location, id=case.id, evidence=None)


def run_batch(locator: Locator, cases: Sequence[Case], out: Path, settings: object) -> list[Location]:
    """Write the results to `out`. Until then they go to a journal, from which a run with equal `settings` goes on."""
    journal = out.with_name(f"{out.name}.partial")
    keys = [_row_key(case, settings) for case in cases]
    finished = _read_journal(journal)
    waiting = [index for index, key in enumerate(keys) if key not in finished]
    try:
        journal.parent.mkdir(parents=True, exist_ok=True)
        file = journal.open("a", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write beside {out}: {error.strerror}.") from error
    with file:
        for position, location in locate_cases(locator, [cases[index] for index in waiting]):
            key = keys[waiting[position]]
            finished[key] = location
            if location.status != "error":  # Its cause may be mended before the next run.
                print("\n" + json.dumps([key, location.to_dict()]), end="", file=file, flush=True)
    results = [finished[key] for key in keys]
    export(results, out)
    journal.unlink()
    return results


def _row_key(case: Case, settings: object) -> str:
    stamps = []
    for path in (case.photo, case.reference):
        with suppress(OSError, ValueError):
            stamps.append((path.stat().st_size, path.stat().st_mtime_ns))
    return hashlib.sha256(repr((case, stamps, settings)).encode()).hexdigest()


def _read_journal(journal: Path) -> dict[str, Location]:
    finished = {}
    for line in journal.read_bytes().splitlines() if journal.is_file() else ():
        with suppress(ValueError, TypeError):  # The line that a kill cut short.
            key, row = json.loads(line)
            finished[key] = Location(**row)
    return finished
