"""Why an answer is what it is. Positions are in the reference's plane (see `Reference`)."""

import io
from dataclasses import dataclass, field

import numpy as np

TEXT_PARTS = ("name", "key")


@dataclass(frozen=True)
class Layer:
    """A (rows, columns) heat map from 0 to 1, or a (rows, columns, 4) RGBA picture, that lies on the reference."""

    name: str
    values: np.ndarray
    to_plane: np.ndarray  # 3x3, from its own pixels.
    box: np.ndarray | None = None  # ReCOT's box at this step, and its score.
    score: float | None = None
    key: tuple[str, str] = ("unlikely", "likeliest")  # What a heat map's 0 and 1 stand for.


@dataclass(frozen=True)
class Evidence:
    to_file: np.ndarray  # 3x3, from the plane to the reference file's pixels.
    searched: np.ndarray  # (x1, y1, x2, y2)
    layers: tuple[Layer, ...] = ()
    photo_maps: dict[str, np.ndarray] = field(default_factory=dict)  # Each covers the whole photo.
    footprint: np.ndarray | None = None  # (4, 2): the photo's corners.
    matches: np.ndarray | None = None  # (count, 2, 2): a photo pixel, and its place.

    @property
    def main_layer(self) -> Layer:
        """The heat map behind the answer: ReCOT's last step, or else the first."""
        return [self.layers[0], *(layer for layer in self.layers if layer.score is not None)][-1]

    def without_pose(self) -> "Evidence":
        return Evidence(self.to_file, self.searched, self.layers[:1])

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything, under flat names such as `layers/Likelihood/values`."""
        named = {name: getattr(self, name) for name in ("to_file", "searched", "footprint", "matches")}
        for layer in self.layers:
            named |= {
                f"layers/{layer.name}/{part}": value for part, value in vars(layer).items() if part not in TEXT_PARTS
            }
        named |= {f"photo_maps/{name}": values for name, values in self.photo_maps.items()}
        return {name: np.asarray(values) for name, values in named.items() if values is not None}

    def to_npz(self) -> bytes:
        np.savez_compressed(content := io.BytesIO(), **self.arrays())  # type: ignore[arg-type]
        return content.getvalue()
