"""Each case's error under each backend, as a table."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite

from crosspin.evaluation.metrics import Outcome
from crosspin.exports.tables import csv_table

COLUMNS = (
    "id", "backend", "checkpoint", "guides", "status", "error_m", "iou", "point_in_box", "confidence", "radius_m",
    "x", "y", "x1", "y1", "x2", "y2", "message",
)  # fmt: skip


def errors_csv(outcomes: Mapping[str, Sequence[Outcome]]) -> bytes:
    return csv_table(COLUMNS, _rows(outcomes)).encode()


def _rows(outcomes: Mapping[str, Sequence[Outcome]]) -> Iterator[list[object]]:
    for backend, scored in outcomes.items():
        for outcome in scored:
            values, error = vars(outcome.location) | {"backend": backend}, outcome.error_m
            if error is not None and isfinite(error):
                values["error_m"] = round(error, 2)
            if outcome.case.true_box:
                values |= {"iou": round(outcome.iou, 4), "point_in_box": int(outcome.in_box)}
            yield [values.get(name) for name in COLUMNS]
