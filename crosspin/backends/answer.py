"""What a backend returns. Positions are in the reference's plane (see `Reference`)."""

from dataclasses import dataclass, field

import numpy as np

from crosspin.location import Status


@dataclass(frozen=True)
class Layer:
    """A heat map from 0 to 1, or an RGBA picture, that lies on the reference."""

    name: str
    values: np.ndarray
    to_plane: np.ndarray
    box: np.ndarray | None = None  # ReCOT's box at this step, and its score.
    score: float | None = None


@dataclass(frozen=True)
class Evidence:
    """Why the answer is what it is."""

    to_file: np.ndarray  # From the plane to the reference file's pixels.
    searched: np.ndarray  # (x1, y1, x2, y2)
    layers: tuple[Layer, ...] = ()
    photo_maps: dict[str, np.ndarray] = field(default_factory=dict)  # Each covers the whole photo.
    footprint: np.ndarray | None = None  # The photo's four corners.
    matches: np.ndarray | None = None  # (count, 2, 2): a photo pixel, and its place.

    @property
    def main_layer(self) -> Layer:
        """The heat map behind the answer: ReCOT's last step, or else the first."""
        return self.layers[-1 if self.layers[0].score is not None else 0]

    def without_pose(self) -> "Evidence":
        return Evidence(self.to_file, self.searched, self.layers[:1])


@dataclass(frozen=True)
class Viewpoint:
    """A ground camera and its line of sight. Angles are clockwise from the plane's up; errors are deviations."""

    position: np.ndarray
    heading_deg: float
    bearing_deg: float
    fov_deg: float
    position_error: float
    bearing_error_deg: float


@dataclass(frozen=True)
class Answer:
    status: Status
    source: str  # The backend that found it.
    point: np.ndarray | None = None
    box: np.ndarray | None = None
    outline: np.ndarray | None = None
    radius: float | None = None
    confidence: float | None = None
    notes: tuple[str, ...] = ()
    evidence: Evidence | None = None
    viewpoint: Viewpoint | None = None
    ground: bool = False  # The photo was taken to be from the ground.
    runners_up: tuple["Answer", ...] = ()
    registered: bool = False  # The photo as a whole was found, whatever became of the click.
    ambiguous: bool = False  # It would register, but for an equally good place elsewhere.
    plausible: bool = True  # It stands out from what a wrong map would give.
    measures: dict[str, float] = field(default_factory=dict)  # What the confidence is calibrated from.
