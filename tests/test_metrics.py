import math

import pytest

from crosspin import Location
from crosspin.evaluation.cases import Case
from crosspin.evaluation.metrics import Outcome, iou, summarise


def test_iou_depends_on_position():
    assert iou((0, 0, 10, 10), (5, 0, 15, 10)) == pytest.approx(1 / 3)
    assert iou((0, 0, 10, 10), (20, 20, 30, 30)) == 0


def test_no_answer_is_a_miss():
    case, nothing = Case("a", true_box=(0, 0, 10, 10)), Location(status="not_found", backend="auto")
    shifted = Location(status="verified", backend="auto", x=9, y=5, x1=5, y1=0, x2=15, y2=10, radius_m=5)
    absent = Case("b", absent=True)
    summary = summarise(
        [
            Outcome(case, shifted, 4),
            Outcome(case, nothing, math.inf),
            Outcome(absent, shifted, None),
            Outcome(absent, nothing, None),
        ]
    )
    halves = dict.fromkeys(["acc@0.25", "point_in_box", "within_5_m", "within_radius", "absent_not_found"], 0.5)
    assert (
        halves | {"acc@0.5": 0, "mean_iou": 0.1667, "median_error_m": None, "verified_but_wrong": 1}
    ).items() <= summary.items()
