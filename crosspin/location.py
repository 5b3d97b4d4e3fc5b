"""The result of one click."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from crosspin.backends.answer import Evidence

Status = Literal["verified", "guess", "not_found", "error"]
Point = tuple[float, float]

FIELDS = (
    "id", "status", "x", "y", "x1", "y1", "x2", "y2", "lat", "lon", "radius_m", "confidence", "backend", "message",
    "photo", "reference", "click_x", "click_y", "found_by", "checkpoint",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Location:
    """Pixels are in the reference file's own grid, and degrees are WGS84. What is unknown is None."""

    id: str | None = None
    status: Status
    x: float | None = None
    y: float | None = None
    x1: float | None = None
    y1: float | None = None
    x2: float | None = None
    y2: float | None = None
    lat: float | None = None
    lon: float | None = None
    radius_m: float | None = None
    confidence: float | None = None
    backend: str
    message: str = ""
    photo: str | None = None
    reference: str | None = None
    click_x: float | None = None
    click_y: float | None = None
    found_by: str | None = None  # Which of its members `auto` took the answer from; otherwise the backend.
    checkpoint: str | None = None

    outline: tuple[Point, ...] = field(default=(), repr=False)
    runners_up: tuple[Location, ...] = field(default=(), repr=False)
    measures: dict[str, float] = field(default_factory=dict, repr=False, compare=False)  # Behind `confidence`.
    evidence: Evidence | None = field(default=None, repr=False, compare=False)

    @property
    def box(self) -> tuple[float, float, float, float] | None:
        if self.x1 is None or self.y1 is None or self.x2 is None or self.y2 is None:
            return None
        return self.x1, self.y1, self.x2, self.y2

    def to_dict(self) -> dict[str, Any]:
        """The fields of a CSV row and of JSON output."""
        return {name: getattr(self, name) for name in FIELDS}
